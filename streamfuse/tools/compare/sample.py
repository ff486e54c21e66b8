"""What the labelled frames cannot show: they may be too few, repeated, or lack some classes."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from streamfuse.core.batch import Table
from streamfuse.core.labels import folded
from streamfuse.core.options import Source
from streamfuse.fitting.outcomes import is_labelled
from streamfuse.fitting.search import noise
from streamfuse.tools.compare.entries import Labelled

# So many frames of a video are near copies, and tell about as much as one still.
MOMENT = 10
# A sample is small with fewer stills or moments than the first, or objects in them than the second.
LEAST_MOMENTS, LEAST_OBJECTS = 20, 100
_MOST_NAMED = 8


class Sample:
    """Attributes:
    chance: the difference in AP that luck alone may make on the test frames.
    repeated: how many of the test frames are among the fitting frames too.
    untested: for each source, the labels of its boxes that no object of the test frames has.
    """

    def __init__(self, fit: Labelled, test: Labelled, options: Mapping[str, Source]) -> None:
        self._parts = {"fitting": fit, "test": test}
        self.chance = noise(max(_independent(test)[1], 1))
        self.repeated = _repeated(fit, test)
        self.untested = {
            name: {
                label
                for part in (fit, test)
                for label in _untested(test, part.dataset.sources[name].renamed(source.aliases))
            }
            for name, source in options.items()
        }

    def only_from(self, source: str) -> set[str]:
        """The untested labels that would be lost with a source."""
        others = {folded(x) for name, own in self.untested.items() if name != source for x in own}
        return {label for label in self.untested[source] if folded(label) not in others}

    def warnings(self) -> Iterator[str]:
        if self.repeated:
            yield (
                f"{self.repeated:,} of the test frames are copies of fitting frames, "
                "which flatters fusion"
            )
        for which, part in self._parts.items():
            moments, objects = _independent(part)
            if moments < LEAST_MOMENTS or objects < LEAST_OBJECTS:
                yield (
                    f"the {which} frames are too few to rely on: label at least {LEAST_OBJECTS} "
                    f"objects in {LEAST_MOMENTS} stills, or {MOMENT} times as many of both in video"
                )
        if labels := set().union(*self.untested.values()):
            yield f"no figure covers {listed(labels)}: the test frames have no such object"


def listed(labels: set[str]) -> str:
    named, more = sorted(labels)[:_MOST_NAMED], len(labels) - _MOST_NAMED
    return ", ".join(map(repr, named)) + f" and {more:,} more" * (more > 0)


def _untested(test: Labelled, table: Table) -> list[str]:
    return [table.names[at] for at in np.unique(table.labels[~is_labelled(test.truth, table)])]


def _independent(part: Labelled) -> tuple[int, int]:
    """The numbers of frames and of objects, with each moment of a video counted once."""
    frames = part.dataset.frames
    video = np.array(frames.video, np.bool_)[frames.stream]
    moment = np.where(video, frames.ids // MOMENT, np.arange(len(frames)))
    moments = len(np.unique(np.column_stack([frames.stream, moment]), axis=0))
    return moments, part.objects * moments // len(frames)


def _repeated(fit: Labelled, test: Labelled) -> int:
    """By content, since names and ids differ in a copy, and often coincide where there is none."""
    truths = [_contents(part, part.truth) for part in (fit, test)]
    if sorted(truths[0]) == sorted(truths[1]):
        return len(truths[1])
    # Parked cars have the same truth in many frames, so a source must say the same too.
    copies = set()
    for name in test.dataset.sources:
        before, now = (_contents(part, part.dataset.sources[name]) for part in (fit, test))
        seen = {(true, found) for true, found in zip(truths[0], before, strict=True) if found}
        copies |= {at for at, pair in enumerate(zip(truths[1], now, strict=True)) if pair in seen}
    return len(copies)


def _contents(part: Labelled, table: Table) -> list[bytes]:
    """By frame: its boxes and scores, in whatever order they were written."""
    with np.errstate(over="ignore"):
        rows = np.column_stack([table.boxes, table.scores]).astype(np.float32)
    rows = rows[np.lexsort([*rows.T, table.frames])]
    starts = np.searchsorted(table.frames, np.arange(len(part.dataset.frames) + 1))
    return [rows[start:stop].tobytes() for start, stop in pairwise(starts)]
