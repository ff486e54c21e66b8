"""Inputs in any mix of formats, read into one data set."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from streamfuse.core.arrays import I64
from streamfuse.core.batch import Frames, Table
from streamfuse.core.details import KINDS
from streamfuse.core.errors import InputError
from streamfuse.core.options import Fusion, ShapeName, Source
from streamfuse.files import agreement, categories, recognition, shaping, sizes
from streamfuse.files.arrivals import arrivals_of
from streamfuse.files.contents import Image, Input, Progress, Request, Role, examples
from streamfuse.files.corrections import corrected
from streamfuse.files.dataset import Dataset
from streamfuse.files.details import drawn, with_track_ids
from streamfuse.files.fractions import settle_fractions
from streamfuse.files.images import STILLS, as_frames, line_up
from streamfuse.files.naming import natural
from streamfuse.shapes.geometry import Geometry

# What options call the truth.
TRUTH = "truth"


def load(
    sources: Mapping[str, Path],
    *,
    truth: Path | None = None,
    frames: Path | None = None,
    aliases: Mapping[str, Mapping[str, str]] | None = None,
    names: Mapping[str, Sequence[str] | Mapping[int, str]] | None = None,
    geometry: Mapping[str, Callable[[str], Geometry]] | None = None,
    formats: Mapping[str, str] | None = None,
    shape: ShapeName | None = None,
    floor: shaping.Site | None = None,
    details: Collection[str] = KINDS,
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
        formats: by source, or for "truth", what its files hold where they do not show it.
        shape: what the tables' boxes are to be. Without it they are upright, and a warning says
            if the files have more.
        floor: for the shape `floor`. The sources that have a `geometry` are its cameras, and any
            other input holds positions.
        details: which of the columns `attributes`, `masks` and `keypoints` a source's table is to
            have, if its files do. The truth's are never read.

    Raises:
        InputError: a file is unusable or ambiguous, an input shares no image or no label with
            the truth, or its boxes would fit another's far better if it were read otherwise.
    """

    wanted = Fusion(shape=shape).shape or "box"
    if (wanted == "floor") != (floor is not None):
        raise InputError("the shape `floor` and the settings' `floor` go only with each other")

    def read(name: str, path: Path, role: Role, options: Source) -> Input:
        format = "" if role == "frames" else (formats or {}).get(name, "")
        what = f'source "{name}"' if role == "source" else f"the {role}"
        report = partial(progress, f"Reading {what}")
        report(0, 1)
        own = "box" if floor and role == "source" and name in (geometry or {}) else wanted
        request = Request(name, path, role, [path], report, options, format, shape=own)
        contents = recognition.read(replace(request, details=details if role == "source" else ()))
        report(1, 1)
        if role != "source" and not contents.images:
            raise InputError(f"{path}: {what} must have at least one image, and this has none")
        return Input(name, f"{what} ({path})", path, role, contents, options, format=format)

    listing = None if frames is None else read("frames", Path(frames), "frames", Source())
    true = None if truth is None else read(TRUTH, Path(truth), "truth", Source())
    given = {}
    for name, path in sources.items():
        options = Source(aliases=(aliases or {}).get(name, {}), names=(names or {}).get(name, ()))
        source = read(name, Path(path), "source", options)
        given[name] = source._replace(geometry=(geometry or {}).get(name))
    # Among sources, the one that says most about the images leads, whatever order they came in.
    peers = [given[name] for name in sorted(given, key=lambda name: (_rank(given[name]), name))]
    inputs = [each for each in (listing, true, *peers) if each]
    if not inputs:
        raise InputError("nothing to read; give at least one source")
    warnings = [f"{each.title} {line}" for each in inputs for line in each.contents.warnings]
    warnings += [f"{each.title} has no boxes" for each in peers if not len(each.contents.table)]
    warnings += [] if shape else shaping.unused(peers)
    restarts = {video: s for each in inputs for video, s in each.contents.restarts.items()}
    if geometry:
        # Only lining up tells an image's stream, but correcting changes the sizes that it finds.
        images, positions = line_up(inputs, [])
        images, streams = sizes.settle(inputs, images, positions), _streams(images, restarts)
        inputs = [
            corrected(e, at, images, streams, floor is not None)
            for e, at in zip(inputs, positions, strict=True)
        ]
    images, positions = line_up(inputs, warnings)
    images = sizes.settle(inputs, images, positions)
    if in_image := wanted in shaping.IN_IMAGE:
        inputs = settle_fractions(inputs, images, positions, _streams(images, restarts), warnings)
    normalised, proportions = in_image and sizes.stay_fractions(inputs, images, positions), None
    if normalised and wanted == "oriented":
        proportions = shaping.proportions(inputs, images, positions)
        images = [
            x._replace(canvas=(*s,)) for x, s in zip(images, proportions.tolist(), strict=True)
        ]
    placed, times, timeline = [], {}, as_frames(images)
    for each, position in zip(inputs, positions, strict=True):
        table = each.contents.table
        if proportions is not None:
            table = sizes.scaled(table, proportions[position])
        elif in_image and not normalised:
            table = sizes.in_pixels(each, position, images, warnings)
        table = _placed(each, position, table, timeline, warnings)
        if floor:
            named = tuple(restarts.get(video, video) for video in timeline.streams)
            table = floor.table(each, table, replace(timeline, streams=named))
        table = replace(table, boxes=shaping.shaped(table.boxes, wanted))
        if true and true.contents.least_height and each.role == "source":
            table = table.select(
                ~(table.boxes[:, 3] - table.boxes[:, 1] < true.contents.least_height)
            )
        placed.append(table)
        if each.contents.times is not None:
            times[each.title] = np.zeros((len(images), 2), np.int64)
            times[each.title][position[position >= 0]] = each.contents.times[position >= 0]
    labels = categories.label_names(inputs, placed)
    sides = [
        agreement.Side(e, _named(t, n)) for e, t, n in zip(inputs, placed, labels, strict=True)
    ]
    agreement.check(sides, images, timeline, warnings)
    tables, images = drawn({side.given.title: side.table for side in sides}, images, normalised)
    if "attributes" in details:
        tables |= {each.title: with_track_ids(tables[each.title]) for each in peers}
    ids = categories.reference(inputs)
    times = {name: times[each.title] for name, each in given.items() if each.title in times}
    for name, arrivals in arrivals_of(timeline, times, warnings).items():
        tables[given[name].title].arrivals = arrivals
    return Dataset(
        frames=timeline,
        sources={name: tables[each.title] for name, each in given.items()},
        truth=tables[true.title] if true else None,
        images=images,
        categories=ids.contents.categories if ids else categories.declared(peers),
        agreed_categories=bool(ids and ids.role != "source" and ids.contents.listed),
        normalised=normalised,
        shape=wanted,
        formats=frozenset(each.contents.format for each in peers) - {""},
        inputs=tuple(each.path.resolve() for each in inputs),
        warnings=tuple(warnings),
        versions={n: each.contents.version for n, each in given.items() if each.contents.version},
        restarts=restarts,
        times=times,
        aliases={
            each.name: {str(own): name}
            for each, spelt in zip(inputs, labels, strict=True)
            for own, name in zip(each.contents.labels, spelt, strict=False)
            if each.contents.unlabelled and own != name
        },
    )


def _streams(images: Sequence[Image], restarts: Mapping[str, str]) -> list[str]:
    videos = (STILLS if image.stream is None else image.stream for image in images)
    return [restarts.get(video, video) for video in videos]


def _rank(source: Input) -> tuple[bool, ...]:
    contents = source.contents
    return (
        not contents.images,
        not contents.listed,
        not contents.sequences,
        contents.format == "coco",
        not source.path.is_dir(),
    )


def _named(table: Table, labels: Sequence[str]) -> Table:
    names = sorted(set(labels), key=natural)
    index = {name: at for at, name in enumerate(names)}
    label = np.array([index[name] for name in labels], dtype=np.int32)[table.labels]
    return replace(table, labels=label, names=tuple(names))


def _placed(
    given: Input, position: I64, own: Table, timeline: Frames, warnings: list[str]
) -> Table:
    """An input's table on the frames of the data set."""
    count = len(timeline)
    scores = np.ones(len(own)) if given.role == "truth" else own.scores
    boxes, scores = np.ascontiguousarray(own.boxes), np.ascontiguousarray(scores)
    columns = own.columns | {"frame": (frames := position[own.frames])}
    if given.role != "truth":
        columns.pop("ignored", None)
    if "track_ids" in columns and columns["track_ids"].max(initial=-1) < 0:
        del columns["track_ids"]
    table = Table(boxes, scores, own.labels, (), columns)
    if given.contents.format == "messages":
        # A recording has a line for an empty frame too.
        table.absent = np.setdiff1d(np.arange(count), position)
    elif given.contents.sequences and given.role == "source":
        # An empty file says that nothing was seen. No file says nothing.
        lacking = np.setdiff1d(
            np.flatnonzero(timeline.video), timeline.stream[position[position >= 0]]
        )
        if len(lacking):
            table.absent = np.flatnonzero(np.isin(timeline.stream, lacking))
            some = examples(timeline.streams[at] for at in lacking.tolist())
            warnings.append(f"{given.title} has no file for {some}, so it is missing there")
    if (np.diff(frames, prepend=0) >= 0).all():
        return table
    return table.select(np.argsort(frames, kind="stable")[np.count_nonzero(frames < 0) :])
