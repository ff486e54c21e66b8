"""Many frames as flat arrays with offsets: what the kernels read and write."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import msgspec
import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, U16, Bools
from streamfuse.core.detections import Detections, Table
from streamfuse.core.labels import Names, declare, intern, pack_labels

EVERYWHERE: F64 = np.empty((0, 0, 0, 3))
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

    @classmethod
    def of(cls, detections: Detections) -> "SourceDetections":
        labels, names = pack_labels(detections.labels.tolist(), declare(detections.names))
        return cls(detections.boxes.tobytes(), detections.scores.tobytes(), labels, names)


@dataclass(slots=True)
class Batch:
    """The reports of several frames. Report `frame * sources + source` has a range of rows.

    Attributes:
        offsets: shape (reports + 1,): where each report's rows start.
        lists: shape (reports,): a position in `names`, or -1 where the source is missing.
        names: the distinct pairs of a source and a list that its label ids index.
        views: by frame and source: lines (a, b, c), such that it sees where all ax + by + c >= 0.
        keep_names: the result must list all of `names`, as the other batches of its data set do.
    """

    boxes: F32
    scores: F32
    labels: U16
    offsets: I64
    lists: I32
    names: tuple[tuple[int, Names], ...]
    views: F64 = field(default_factory=lambda: EVERYWHERE)
    keep_names: bool = False

    @classmethod
    def of_reports(cls, frames: Sequence[Sequence[SourceDetections | None]]) -> "Batch":
        boxes, scores, labels, lists, offsets = [], [], [], [], [0]
        distinct: dict[tuple[int, Names], int] = {}
        rows = 0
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
                offsets.append(rows)
        # Writable buffers, or numba would compile each kernel again for read-only arrays.
        join = bytearray().join
        return cls(
            np.frombuffer(join(boxes), np.float32).reshape(rows, 4),
            np.frombuffer(join(scores), np.float32),
            np.frombuffer(join(labels), np.uint16),
            np.array(offsets, np.int64),
            np.array(lists, np.int32),
            tuple(distinct),
        )

    @classmethod
    def of_tables(cls, tables: Sequence[Table | None], start: int, stop: int) -> "Batch":
        """Frames `start` to `stop` of a data set, from a table a source (None if missing)."""
        given = [(source, table) for source, table in enumerate(tables) if table is not None]
        edges, counts = np.arange(start, stop + 1), np.zeros((stop - start, len(tables)), np.int64)
        lists, firsts = np.full(counts.shape, -1, np.int32), []
        for number, (source, table) in enumerate(given):
            firsts.append(np.searchsorted(table.frames, edges))
            counts[:, source], lists[:, source] = np.diff(firsts[-1]), number
            absent = table.absent[slice(*np.searchsorted(table.absent, (start, stop)))]
            lists[absent - start, source] = -1
        offsets = np.concatenate([[0], counts.cumsum()])
        boxes, scores = np.empty((offsets[-1], 4), np.float32), np.empty(offsets[-1], np.float32)
        labels = np.empty(offsets[-1], np.uint16)
        for (source, table), first in zip(given, firsts, strict=True):
            moves = offsets[source : -1 : len(tables)] - first[:-1]
            rows = slice(first[0], first[-1])
            to = np.arange(rows.start, rows.stop) + np.repeat(moves, counts[:, source])
            with np.errstate(over="ignore"):
                narrowed = np.ascontiguousarray(table.boxes[rows], np.float32)
                scores[to], labels[to] = table.scores[rows], table.labels[rows]
            # As one item a box, numpy moves them several times faster.
            boxes.view(np.complex128)[:, 0][to] = narrowed.view(np.complex128)[:, 0]
        names = tuple((source, intern(table.names, True)) for source, table in given)
        return cls(boxes, scores, labels, offsets, lists.ravel(), names, keep_names=True)

    def narrowed(self) -> "tuple[U16, list[list[str]]]":
        """By list, only the labels that its rows have; and each row's position among those."""
        lists = self.lists.astype(np.int64).repeat(self.offsets[1:] - self.offsets[:-1])
        keys, rows = np.unique(lists << 16 | self.labels, return_inverse=True)
        starts = keys.searchsorted(np.arange(len(self.names) + 1) << 16).tolist()
        ids, used, places = (keys & PAST_NAMES).tolist(), [], []
        for (_, names), (start, stop) in zip(self.names, pairwise(starts), strict=True):
            named = bisect_left(ids, len(names.labels), start, stop)
            used.append([names.labels[at] for at in ids[start:named]])
            places += [*range(named - start), *[PAST_NAMES] * (stop - named)]
        return np.array(places, np.uint16)[rows], used


@dataclass(slots=True)
class FusedBatch:
    """The fused boxes of several frames, best first within each.

    Attributes:
        labels: positions in `names`, which is sorted.
        members: shape (rows, sources): the index of each source's supporting box, or -1.
        offsets: shape (frames + 1,): where each frame's rows start.
        weights: shape (frames, sources): the weights used.
        dropped: shape (frames, sources): input boxes left out as invalid.
        quality: what ranks best, if the method tells that from the score.
        carried: which boxes come from memory alone, if such are published.
        member_boxes: on a floor, shape (rows, sources, 4): each member in its image, or NaN.
    """

    boxes: F32
    scores: F32
    labels: I32
    members: I32
    offsets: I64
    weights: F64
    dropped: I32
    names: tuple[str, ...]
    quality: F32 | None = None
    carried: Bools | None = None
    member_boxes: F32 | None = None
