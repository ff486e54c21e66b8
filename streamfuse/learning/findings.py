"""Tells in plain words what a stream has learned that its users would not expect."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from streamfuse.learning.frames import REVIEW
from streamfuse.learning.profiles import Profiles

log = logging.getLogger("streamfuse")

# Boxes whose sides are further than this share from the right ones have a convention of their own.
OTHER_CONVENTION = 0.15
MOST_SAID, MOST_LISTED = 200, 5


def findings(profiles: Profiles, sources: Sequence[str]) -> Iterator[tuple[int, str, str, str]]:
    """A level for the log, a source, what the finding is about, and the rest of its sentence."""
    for source, label, meant in (each for stream in profiles.synonyms for each in stream):
        advice = f"If they mean the same, set its `aliases` to {{{label!r}: {meant!r}}}"
        text = f"says {label!r} where other sources say {meant!r}. {advice}"
        yield logging.WARNING, source, f"synonym {label}", text
    differences = np.dstack([profiles.box_scale - 1, profiles.box_shift])
    for stream, at in np.argwhere((abs(differences) > OTHER_CONVENTION).any(axis=-1)):
        (wide, tall), (right, down) = profiles.box_scale[stream, at], profiles.box_shift[stream, at]
        text = (
            f"draws boxes {wide:.2f} times as wide and {tall:.2f} times as tall as those taken to "
            f"be right, and {right:+z.0%} of a side across and {down:+z.0%} down from them. "
            "`evidence` corrects that. If one source is known to be right, set its `reference`"
        )
        yield logging.WARNING, sources[at], "convention", text
    # At first, a label may simply not have come up for the others yet.
    settled = (profiles.frames[:, None] > REVIEW) & (len(sources) > 1)
    for stream, at in np.argwhere(profiles.own_label_count * settled):
        others = np.delete(profiles.labels[stream], at)
        own = sorted(set(profiles.labels[stream, at]).difference(*others))
        listed = ", ".join(map(repr, own[:MOST_LISTED])) + ", ..." * (len(own) > MOST_LISTED)
        yield logging.INFO, sources[at], "labels", f"is the only one to report {listed}"


class Findings:
    """Logs each finding once, for the first stream that shows it, unless it is `muted`."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._sources, self._said, self.muted = sources, set[tuple[str, str]](), False

    def tell(self, profiles: Profiles, stream: str) -> None:
        for level, source, about, text in () if self.muted else findings(profiles, self._sources):
            if (source, about) not in self._said and len(self._said) < MOST_SAID:
                self._said.add((source, about))
                log.log(level, "source %r %s", source, text, extra={"stream": stream})
