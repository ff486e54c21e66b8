"""Inputs in any mix of formats, read into one data set."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from streamfuse.arrays import F64, I64
from streamfuse.detections import Table
from streamfuse.errors import InputError
from streamfuse.files import categories, formats, messages
from streamfuse.files.contents import Image, Input, Progress, Role, no_progress
from streamfuse.files.dataset import Dataset
from streamfuse.files.images import as_frames, line_up
from streamfuse.files.naming import natural


def load(
    sources: Mapping[str, Path],
    *,
    truth: Path | None = None,
    frames: Path | None = None,
    aliases: Mapping[str, Mapping[str, str]] | None = None,
    progress: Progress = no_progress,
) -> Dataset:
    """Read each source, and line them up by image and by label.

    Args:
        sources: each source's file or folder, by name.
        truth: the true boxes.
        frames: a COCO file whose `images` and `categories` say which frames there are. Without
            it the truth says so, and without either the frames are all that the sources have.
        aliases: by source, how its labels will be read. They only inform the check that inputs
            share labels: the tables keep their own.

    Raises:
        InputError: a file is unusable, or an input shares no image or no label with the truth.
    """
    listing = None if frames is None else _read("the frames", frames, "frames", progress)
    true = None if truth is None else _read("the truth", truth, "truth", progress)
    given = {
        name: _read(f'source "{name}"', path, "source", progress) for name, path in sources.items()
    }
    # Among sources, the one that says most about the images leads, whatever order they came in.
    peers = [given[name] for name in sorted(given, key=lambda name: (_rank(given[name]), name))]
    inputs = [each for each in (listing, true, *peers) if each]
    if not inputs:
        raise InputError("nothing to read; give at least one source")
    warnings = [f"{each.title} {line}" for each in inputs for line in each.contents.warnings]
    warnings += [f"{each.title} has no boxes" for each in peers if not len(each.contents.image)]
    images, positions = line_up(inputs, warnings)
    sizes = _sizes(inputs, images, positions)
    tables = {
        each.title: _table(each, position, categories.label_names(each, inputs), sizes, images)
        for each, position in zip(inputs, positions, strict=True)
    }
    standard = true or inputs[0]
    meant = {each.title: (aliases or {}).get(name, {}) for name, each in given.items()}
    known = tables[standard.title].renamed(meant.get(standard.title, {})).names
    for each in peers:
        table = tables[each.title].renamed(meant[each.title])
        used = [table.names[at] for at in np.flatnonzero(np.bincount(table.labels))]
        categories.compare(each, used, standard, known, warnings)
    lender = categories.lender(inputs)
    return Dataset(
        frames=as_frames(images),
        sources={name: tables[each.title] for name, each in given.items()},
        truth=tables[true.title] if true else None,
        images=images,
        categories=lender.contents.categories if lender else {},
        agreed_categories=bool(lender and lender.role != "source" and lender.contents.listed),
        normalised=sizes is None and any(each.contents.normalised for each in inputs),
        formats=frozenset(each.contents.format for each in peers) - {""},
        inputs=tuple(each.path.resolve() for each in inputs),
        warnings=tuple(warnings),
        versions={n: each.contents.version for n, each in given.items() if each.contents.version},
    )


def _read(what: str, path: Path, role: Role, progress: Progress) -> Input:
    report = partial(progress, f"Reading {what}")
    report(0, 1)
    contents = formats.read(Path(path), role, report)
    report(1, 1)
    if role != "source" and not contents.images:
        raise InputError(f"{path}: {what} must have at least one image, and this has none")
    return Input(f"{what} ({path})", Path(path), role, contents)


def _rank(source: Input) -> tuple[bool, ...]:
    contents = source.contents
    return (
        not contents.images,
        not contents.listed,
        contents.format != "mot",
        contents.format == "coco",
        not source.path.is_dir(),
    )


def _sizes(
    inputs: Sequence[Input], images: Sequence[Image], positions: Sequence[I64]
) -> F64 | None:
    """Each frame's width and height, if there are fractions and all can become pixels."""
    if not any(each.contents.normalised for each in inputs):
        return None
    sizes = np.array([image.size or (np.nan, np.nan) for image in images]).reshape(-1, 2)
    pixels = [each for each in inputs if not each.contents.normalised and len(each.contents.image)]
    for each, position in zip(inputs, positions, strict=True):
        frames = position[each.contents.image] if each.contents.normalised else position[:0]
        frames = frames[frames >= 0]
        if len(unknown := frames[np.isnan(sizes[frames, 0])]):
            if not pixels:
                return None
            raise InputError(
                f"{each.title} is in fractions of the image and {pixels[0].title} is in pixels, "
                f"but no input gives the size of image {images[unknown[0]].id!r}; "
                "give --frames a COCO file with each image's width and height"
            )
    return sizes


def _table(
    given: Input, position: I64, labels: Sequence[str], sizes: F64 | None, images: Sequence[Image]
) -> Table:
    contents = given.contents
    names = sorted(set(labels), key=natural)
    index = {name: at for at, name in enumerate(names)}
    label = np.array([index[name] for name in labels], dtype=np.int32)[contents.label]
    frames, boxes = position[contents.image], contents.boxes
    if contents.normalised and sizes is not None:
        boxes = boxes * np.tile(sizes, 2)[frames]
    absent = position[:0]
    if contents.format == messages.FORMAT:
        # A recording has a line for an empty frame too, and says what size it measures in.
        absent = np.setdiff1d(np.arange(len(images)), position)
        pairs = zip(contents.images, position.tolist(), strict=True)
        both = [
            (*(images[at].size or (1, 1)), *own.size) if own.size else (1,) * 4 for own, at in pairs
        ]
        ratios = np.divide(*np.hsplit(np.array(both, np.float64).reshape(-1, 4), 2))
        boxes = boxes * np.tile(ratios, 2)[contents.image]
    scores, ignored = contents.scores, np.zeros(0, dtype=np.bool_)
    if given.role == "truth":
        scores = np.ones(len(frames))
        ignored = np.zeros(len(frames), np.bool_) if contents.ignored is None else contents.ignored
    boxes, scores = np.ascontiguousarray(boxes), np.ascontiguousarray(scores)
    table = Table(frames, boxes, scores, label, tuple(names), ignored, absent)
    if (np.diff(frames, prepend=0) >= 0).all():
        return table
    return table.select(np.argsort(frames, kind="stable")[np.count_nonzero(frames < 0) :])
