"""Inputs in any mix of formats, read into one data set."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Table
from streamfuse.core.errors import InputError
from streamfuse.core.options import Source
from streamfuse.files import categories, recognition, sizes
from streamfuse.files.arrivals import arrivals_of
from streamfuse.files.contents import Image, Input, Progress, Request, Role
from streamfuse.files.corrections import corrected
from streamfuse.files.dataset import Dataset
from streamfuse.files.fractions import settle_fractions
from streamfuse.files.images import STILLS, as_frames, line_up
from streamfuse.files.naming import natural
from streamfuse.shapes.geometry import Geometry


def load(
    sources: Mapping[str, Path],
    *,
    truth: Path | None = None,
    frames: Path | None = None,
    aliases: Mapping[str, Mapping[str, str]] | None = None,
    names: Mapping[str, Sequence[str] | Mapping[int, str]] | None = None,
    geometry: Mapping[str, Callable[[str], Geometry]] | None = None,
    progress: Progress = lambda task, done, total: None,
) -> Dataset:
    """Read each source, and line them up by image and by label.

    Args:
        sources: each source's file or folder, by name.
        truth: the true boxes.
        frames: a COCO file whose `images` and `categories` say which frames there are. Without
            it the truth says so, and without either the frames are all that the sources have.
        aliases: by source, how its labels will be read. The tables keep their own labels: an
            id that has an alias stays an id, and the check that inputs share labels uses them.
        names: by source, what all of its ids will be read as. Likewise, the ids stay.
        geometry: by source, what its coordinates mean on a stream. A recording's are left alone.

    Raises:
        InputError: a file is unusable, or an input shares no image or no label with the truth.
    """
    listing = None if frames is None else _read("the frames", frames, "frames", Source(), progress)
    true = None if truth is None else _read("the truth", truth, "truth", Source(), progress)
    given = {}
    for name, path in sources.items():
        options = Source(aliases=(aliases or {}).get(name, {}), names=(names or {}).get(name, ()))
        read = _read(f'source "{name}"', path, "source", options, progress)
        given[name] = read._replace(geometry=(geometry or {}).get(name))
    # Among sources, the one that says most about the images leads, whatever order they came in.
    peers = [given[name] for name in sorted(given, key=lambda name: (_rank(given[name]), name))]
    inputs = [each for each in (listing, true, *peers) if each]
    if not inputs:
        raise InputError("nothing to read; give at least one source")
    warnings = [f"{each.title} {line}" for each in inputs for line in each.contents.warnings]
    warnings += [f"{each.title} has no boxes" for each in peers if not len(each.contents.table)]
    restarts = {video: s for each in inputs for video, s in each.contents.restarts.items()}
    if geometry:
        # Only lining up tells an image's stream, but correcting changes the sizes that it finds.
        images, positions = line_up(inputs, [])
        images, streams = sizes.settle(inputs, images, positions), _streams(images, restarts)
        inputs = [
            corrected(e, at, images, streams) for e, at in zip(inputs, positions, strict=True)
        ]
    images, positions = line_up(inputs, warnings)
    images = sizes.settle(inputs, images, positions)
    inputs = settle_fractions(inputs, images, positions, _streams(images, restarts), warnings)
    normalised = sizes.stay_fractions(inputs, images, positions)
    tables, times = {}, {}
    for each, position in zip(inputs, positions, strict=True):
        boxes = each.contents.table.boxes
        if not normalised:
            boxes = sizes.in_pixels(each, position, images, warnings)
        labels = categories.label_names(each, inputs)
        table = _table(each, position, boxes, labels, len(images))
        if true and true.contents.least_height and each.role == "source":
            table = table.select(
                ~(np.diff(table.boxes[:, 1::2])[:, 0] < true.contents.least_height)
            )
        tables[each.title] = table
        if each.contents.times is not None:
            times[each.title] = np.zeros((len(images), 2), np.int64)
            times[each.title][position[position >= 0]] = each.contents.times[position >= 0]
    standard = true or inputs[0]
    known = tables[standard.title].renamed(standard.options.aliases).names
    for each in peers:
        table = tables[each.title].renamed(each.options.aliases)
        used = [table.names[at] for at in np.flatnonzero(np.bincount(table.labels))]
        categories.compare(each, used, standard, known, warnings)
    ids = categories.reference(inputs)
    times = {name: times[each.title] for name, each in given.items() if each.title in times}
    listed = as_frames(images)
    for name, arrivals in arrivals_of(listed, times, warnings).items():
        tables[given[name].title].arrivals = arrivals
    return Dataset(
        frames=listed,
        sources={name: tables[each.title] for name, each in given.items()},
        truth=tables[true.title] if true else None,
        images=images,
        categories=ids.contents.categories if ids else categories.declared(peers),
        agreed_categories=bool(ids and ids.role != "source" and ids.contents.listed),
        normalised=normalised,
        formats=frozenset(each.contents.format for each in peers) - {""},
        inputs=tuple(each.path.resolve() for each in inputs),
        warnings=tuple(warnings),
        versions={n: each.contents.version for n, each in given.items() if each.contents.version},
        restarts=restarts,
        times=times,
    )


def _streams(images: Sequence[Image], restarts: Mapping[str, str]) -> list[str]:
    videos = (STILLS if image.stream is None else image.stream for image in images)
    return [restarts.get(video, video) for video in videos]


def _read(what: str, path: Path, role: Role, options: Source, progress: Progress) -> Input:
    report = partial(progress, f"Reading {what}")
    report(0, 1)
    contents = recognition.read(Request(Path(path), role, [Path(path)], report, options))
    report(1, 1)
    if role != "source" and not contents.images:
        raise InputError(f"{path}: {what} must have at least one image, and this has none")
    return Input(f"{what} ({path})", Path(path), role, contents, options)


def _rank(source: Input) -> tuple[bool, ...]:
    contents = source.contents
    return (
        not contents.images,
        not contents.listed,
        not contents.sequences,
        contents.format == "coco",
        not source.path.is_dir(),
    )


def _table(given: Input, position: I64, boxes: F64, labels: Sequence[str], count: int) -> Table:
    own, names = given.contents.table, sorted(set(labels), key=natural)
    index = {name: at for at, name in enumerate(names)}
    label = np.array([index[name] for name in labels], dtype=np.int32)[own.labels]
    scores = np.ones(len(own)) if given.role == "truth" else own.scores
    boxes, scores = np.ascontiguousarray(boxes), np.ascontiguousarray(scores)
    columns = own.columns | {"frame": (frames := position[own.frames])}
    if given.role != "truth":
        columns.pop("ignored", None)
    if "track_ids" in columns and columns["track_ids"].max(initial=-1) < 0:
        del columns["track_ids"]
    table = Table(boxes, scores, label, tuple(names), columns)
    if given.contents.format == "messages":
        # A recording has a line for an empty frame too.
        table.absent = np.setdiff1d(np.arange(count), position)
    if (np.diff(frames, prepend=0) >= 0).all():
        return table
    return table.select(np.argsort(frames, kind="stable")[np.count_nonzero(frames < 0) :])
