"""How often each source of a command on files runs, and how late its reports arrive."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from streamfuse.cli.progress import warn
from streamfuse.cli.sources import SourceFiles
from streamfuse.core.arrays import I64, Bools
from streamfuse.core.errors import InputError
from streamfuse.core.pacing import LONGEST_DELAY, paced
from streamfuse.files import Dataset
from streamfuse.files.formats import messages

LONGEST_STRIDE = 10**9
# Chance makes so many gaps between boxes all even about once in a million times.
EVIDENT_GAPS = 20


class Pacing:
    """The values of `--stride` and `--delay`, over what the files and the settings say."""

    def __init__(
        self, sources: Collection[str], stride: Sequence[str] | None, delay: Sequence[str] | None
    ) -> None:
        self._strides = _parse("--stride", stride, sources, 1, LONGEST_STRIDE)
        self._delays = _parse("--delay", delay, sources, 0, LONGEST_DELAY)

    def apply(self, given: SourceFiles, dataset: Dataset, warning: str = "") -> Dataset:
        """What it assumes is printed after the text `warning`, and joins the other warnings."""
        lines: list[str] = []
        for name, path in given.paths.items():
            # Messages say for themselves which frames their source ran on.
            if self._strides.get(name) != 1 and path.suffix.lower() not in messages.SUFFIXES:
                configured = {} if name in self._strides else _configured(given, dataset, name)
                skipped, notes = _skipped(dataset, name, configured)
                dataset, lines = dataset.without(name, skipped), lines + notes
            dataset = self._slowed(dataset, name)
        warn(warning + line for line in lines)
        return replace(dataset, warnings=(*dataset.warnings, *lines))

    def _slowed(self, dataset: Dataset, name: str) -> Dataset:
        stride, delay = self._strides.get(name, 1), self._delays.get(name, 0)
        if stride == 1 and not delay:
            return dataset
        if not all(dataset.frames.video):
            option = "--stride" if stride > 1 else "--delay"
            which = "some of these" if any(dataset.frames.video) else "these"
            raise InputError(f"{option} is for video, and {which} frames are stills")
        table = paced(dataset.frames, dataset.sources[name], stride, delay)
        if len(dataset.sources[name]) and not len(table):
            raise InputError(
                f"--stride {name}={stride} leaves none of its boxes: it counts from each stream's "
                "first frame. A source that ran on only some frames needs no --stride"
            )
        return replace(dataset, sources=dataset.sources | {name: table})


def _parse(
    option: str, values: Sequence[str] | None, sources: Collection[str], least: int, most: int
) -> dict[str, int]:
    numbers = {}
    for value in values or ():
        name, _, text = value.partition("=")
        if name not in sources:
            known = ", ".join(sources)
            raise InputError(f"{option} {value!r} must start with a source's name and '=': {known}")
        if name in numbers:
            raise InputError(f"{option} is given twice for {name!r}")
        try:
            numbers[name] = int(text)
        except ValueError:
            cause = "not a whole number of frames"
            raise InputError(f"{option} of {name!r} is {text!r}, {cause}") from None
        if not least <= numbers[name] <= most:
            raise InputError(f"{option} of {name!r} is {text}; give {least} to {most:,} frames")
    return numbers


def _configured(given: SourceFiles, dataset: Dataset, name: str) -> dict[int, float]:
    """The source's `stride` in the settings, by stream."""
    return {
        stream: settings.sources[name].stride
        for frames, settings in given.parts(dataset)
        if settings and name in settings.sources
        for stream in np.unique(dataset.frames.stream[frames]).tolist()
    }


def _skipped(dataset: Dataset, name: str, configured: dict[int, float]) -> tuple[Bools, list[str]]:
    """By frame: whether the source did not run on it. Then a line for each reason."""
    frames, table = dataset.frames, dataset.sources[name]
    has_boxes = np.bincount(table.frames, minlength=len(frames)) > 0
    bounds = frames.stream.searchsorted(np.arange(len(frames.streams) + 1))
    videos = {at: slice(*bounds[at : at + 2]) for at in np.flatnonzero(frames.video).tolist()}
    gaps = {stream: np.diff(np.flatnonzero(has_boxes[span])) for stream, span in videos.items()}
    # A short video alone is no evidence, but it can agree with the others.
    shared = _evident_stride(np.concatenate([np.zeros(0, np.int64), *gaps.values()]))
    skipped, notes = np.zeros(len(frames), np.bool_), []
    for stream, span in videos.items():
        seen = has_boxes[span]
        if seen.any() and (stride := max(_evident_stride(gaps[stream]), shared)) > 1:
            skipped[span] = (np.arange(len(seen)) - seen.argmax()) % stride > 0
            notes.append(
                f"source {name!r} has boxes in only one frame in {stride}, so it is missing in "
                f"between; if it ran on every frame, give --stride {name}=1"
            )
        elif (every := configured.get(stream, 1)) > 1:
            skipped[span] = ~_due(frames.ids[span], seen, every)
            notes.append(
                f"source {name!r} has a `stride` of {every:g} in the settings, so it is missing "
                f"in between; to use every frame, give --stride {name}=1"
            )
    return skipped, list(dict.fromkeys(notes))


def _evident_stride(gaps: I64) -> int:
    """The step that divides all gaps between frames with boxes, and that half of them are; or 1."""
    step = int(np.gcd.reduce(gaps))
    return step if len(gaps) >= EVIDENT_GAPS and np.mean(gaps == step) >= 0.5 else 1


def _due(ids: I64, seen: Bools, stride: float) -> Bools:
    """The frames of a `stride` that counts frame ids, and may be a fraction, as in the service."""
    gaps = np.diff(ids[seen])
    # Boxes that are this far apart already were made at that stride, in whichever phase.
    if len(gaps) and gaps.min() >= int(stride) and gaps.sum() >= int(stride * len(gaps)):
        return seen
    due: Bools = np.diff((ids - ids[0]) // stride, prepend=-1) > 0
    return due
