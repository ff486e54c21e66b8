"""Gathers what the sources saw in several frames into one batch, the input of fusion."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import I64, U16
from streamfuse.core.batch import ANYWHERE, Batch, Columns, Lists, Table
from streamfuse.core.details import KINDS, Details
from streamfuse.core.detections import Detections
from streamfuse.core.errors import InputError
from streamfuse.core.labels import Names, declare, intern, pack_labels
from streamfuse.core.pacing import in_order_of_arrival
from streamfuse.core.runs import ramps

# A label id that no list has, so its box is dropped.
PAST_NAMES = 0xFFFF


class SourceDetections(msgspec.Struct, array_like=True, gc=False):
    """What one source said about one frame, still packed: numpy is too slow a record at a time.

    `boxes` and `scores` are little-endian float32, `labels` uint16 positions in `names`.
    Whoever makes a report has checked that their lengths agree.
    """

    boxes: bytes
    scores: bytes
    labels: bytes
    names: Names
    time_ns: int | None = None
    width: int | None = None
    height: int | None = None
    version: str | None = None
    details: Details | None = None

    @classmethod
    def of(cls, detections: Detections) -> "SourceDetections":
        labels, names = pack_labels(detections.labels.tolist(), declare(detections.names))
        boxes, scores = detections.boxes.tobytes(), detections.scores.tobytes()
        return cls(boxes, scores, labels, names, details=detections.details)


def batch_of_frames(
    frames: Sequence[Sequence[SourceDetections | None]], width: int = 4, listed: Lists = ()
) -> Batch:
    """Each frame has an entry for every source: None if it is missing. `width` is the shape's.

    The batch's lists begin with those `listed`.
    """
    boxes, scores, labels, lists, offsets = [], [], [], [], [0]
    distinct = {pair: at for at, pair in enumerate(listed)} if listed else {}
    rows, detailed = 0, False
    for reports in frames:
        for source, report in enumerate(reports):
            if report is None:
                lists.append(-1)
            else:
                boxes.append(report.boxes)
                scores.append(report.scores)
                labels.append(report.labels)
                lists.append(distinct.setdefault((source, report.names), len(distinct)))
                rows += len(report.scores) >> 2
                if report.details is not None:
                    detailed = True
            offsets.append(rows)
    by_frame = {"list": np.array(lists, np.int32).reshape(len(frames), -1 if lists else 0)}
    # Writable buffers, or numba would compile each kernel again for read-only arrays.
    join = bytearray().join
    return Batch(
        np.ndarray((rows, width), np.float32, join(boxes)),
        np.frombuffer(join(scores), np.float32),
        np.frombuffer(join(labels), np.uint16),
        offsets=np.array(offsets, np.int64),
        by_frame=by_frame | {"details": _details_of_frames(frames)} if detailed else by_frame,
        lists=tuple(distinct),
    )


def _details_of_frames(frames: Sequence[Sequence[SourceDetections | None]]) -> NDArray[np.object_]:
    """Masks also take their image's size along, which a batch does not keep."""
    found = np.full((len(frames), len(frames[0])), None)
    for frame, reports in enumerate(frames):
        for source, report in enumerate(reports):
            details = report.details if report else None
            if details and details.masks:
                stated = [(r.width, r.height) for r in reports if r and r.width and r.height]
                details = msgspec.structs.replace(details, image=max(stated, default=details.image))
            found[frame, source] = details
    return found


def batch_with_late(
    reports: Mapping[str, SourceDetections | None],
    frame: int | None,
    late: Mapping[str, int],
    width: int,
) -> tuple[Batch, list[int]]:
    """One frame, after those of its `reports` that are of earlier ones. Also their frame ids."""
    if frame is None:
        raise InputError("`late` needs video: give each frame's number as `frame`")
    for name, number in late.items():
        if reports.get(name) is None:
            raise InputError(f"source {name!r} is named in `late`, but no detections are given")
        if number > frame:
            raise InputError(f"source {name!r} is late with frame {number}, which is after {frame}")
    ids = sorted({frame, *late.values()})
    own = [[r if late.get(n, frame) == at else None for n, r in reports.items()] for at in ids]
    batch = batch_of_frames(own, width)
    batch.by_frame["late"] = np.array(ids) < frame
    return batch, ids


def frames_of_batch(batch: Batch) -> list[list[SourceDetections | None]]:
    """The inverse of `batch_of_frames`."""
    boxes, scores, labels = batch.boxes.tobytes(), batch.scores.tobytes(), batch.labels.tobytes()
    size, lists = 4 * batch.boxes.shape[1], batch.by_frame["list"]
    reports = [
        SourceDetections(
            boxes[size * a : size * b],
            scores[4 * a : 4 * b],
            labels[2 * a : 2 * b],
            batch.lists[at][1],
        )
        if at >= 0
        else None
        for at, (a, b) in zip(lists.ravel().tolist(), pairwise(batch.offsets.tolist()), strict=True)
    ]
    if "details" in batch.by_frame:
        for report, details in zip(reports, batch.by_frame["details"].flat, strict=True):
            if report:
                report.details = details
    return [reports[at : at + lists.shape[1]] for at in range(0, len(reports), lists.shape[1])]


def batch_of_tables(tables: Sequence[Table | None], start: int, stop: int) -> Batch:
    """Frames `start` to `stop` of a data set, from a table a source (None if missing).

    Each report is in its own frame, however late it arrived.
    """
    return _gathered(tables, np.repeat(np.arange(start, stop)[:, None], len(tables), axis=1))


def batch_as_arrived(tables: Sequence[Table | None], start: int, stop: int) -> tuple[I64, Batch]:
    """The same with late reports in entries of their own. First comes each entry's frame."""
    frames, late = in_order_of_arrival(tables, start, stop)
    batch = _gathered(tables, frames)
    if not late.any():
        return np.arange(start, stop), batch
    batch.by_frame["late"], positions = late, frames.max(axis=1)
    positions[~late] = np.arange(start, stop)
    return positions, batch


def _gathered(tables: Sequence[Table | None], frames: I64) -> Batch:
    """`frames` has a position in the data set, or -1, for each entry and source."""
    given = [(source, table) for source, table in enumerate(tables) if table is not None]
    counts, lists, firsts = (
        np.zeros(frames.shape, np.int64),
        np.full(frames.shape, -1, np.int32),
        [],
    )
    for number, (source, table) in enumerate(given):
        own = frames[:, source]
        firsts.append(table.frames.searchsorted(own))
        counts[:, source] = table.frames.searchsorted(own, side="right") - firsts[-1]
        lists[(own >= 0) & ~np.isin(own, table.absent), source] = number
    offsets = np.concatenate([[0], counts.cumsum()])
    width = given[0][1].boxes.shape[1] if given else 4
    whole = np.dtype((np.void, 4 * width))
    boxes, scores = np.empty((offsets[-1], width), np.float32), np.empty(offsets[-1], np.float32)
    labels = np.empty(offsets[-1], np.uint16)
    by_frame: Columns = {"list": lists}
    for (source, table), first in zip(given, firsts, strict=True):
        starts, own = offsets[source : -1 : len(tables)], counts[:, source]
        to = ramps(starts, own)
        in_turn = len(first) and (first[1:] == first[:-1] + own[:-1]).all()
        rows = slice(first[0], first[0] + len(to)) if in_turn else ramps(first, own)
        with np.errstate(over="ignore"):
            narrowed = np.ascontiguousarray(table.boxes[rows], np.float32)
            scores[to], labels[to] = table.scores[rows], table.labels[rows]
        # As one item a box, numpy moves them several times faster.
        boxes.view(whole)[:, 0][to] = narrowed.view(whole)[:, 0]
        if table.columns.keys() & KINDS:
            details = by_frame.setdefault("details", np.full(frames.shape, None))
            for entry, (at, count) in enumerate(zip(first.tolist(), own.tolist(), strict=True)):
                details[entry, source] = Details.of_rows(table.columns, slice(at, at + count))
    if seeing := [(source, table.views) for source, table in given if table.views is not None]:
        sides = max(views.shape[1] for _, views in seeing)
        by_frame["view"] = np.tile(ANYWHERE, (*frames.shape, sides, 1))
        for source, views in seeing:
            by_frame["view"][:, source, : views.shape[1]] = views[frames.max(axis=1)]
    names = tuple((source, intern(table.names, True)) for source, table in given)
    return Batch(boxes, scores, labels, offsets=offsets, by_frame=by_frame, lists=names)


def narrowed(batch: Batch) -> tuple[U16, list[list[str]]]:
    """By list, only the labels that its rows have; and each row's position among those."""
    lists = (
        batch.by_frame["list"]
        .ravel()
        .astype(np.int64)
        .repeat(batch.offsets[1:] - batch.offsets[:-1])
    )
    keys, rows = np.unique(lists << 16 | batch.labels, return_inverse=True)
    starts = keys.searchsorted(np.arange(len(batch.lists) + 1) << 16).tolist()
    ids, used, places = (keys & PAST_NAMES).tolist(), [], []
    for (_, names), (start, stop) in zip(batch.lists, pairwise(starts), strict=True):
        named = bisect_left(ids, len(names.labels), start, stop)
        used.append([names.labels[at] for at in ids[start:named]])
        places += [*range(named - start), *[PAST_NAMES] * (stop - named)]
    return np.array(places, np.uint16)[rows], used
