"""Many frames as flat arrays with offsets: what the kernels read and write."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from streamfuse.arrays import F32, F64, I32, I64, U16, Bools
from streamfuse.detections import Detections, Table
from streamfuse.labels import Names, intern, pack_labels

EVERYWHERE: F64 = np.empty((0, 0, 0, 3))


class Report(msgspec.Struct, array_like=True, gc=False):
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
    def of(cls, detections: Detections) -> "Report":
        labels, names = pack_labels(detections.labels.tolist(), intern(detections.names, True))
        return cls(detections.boxes.tobytes(), detections.scores.tobytes(), labels, names)


@dataclass(slots=True)
class Batch:
    """The reports of several frames. Report `frame * sources + source` has a range of rows.

    Attributes:
        offsets: shape (reports + 1,): where each report's rows start.
        lists: shape (reports,): a position in `names`, or -1 where the source is missing.
        names: the distinct pairs of a source and a list that its label ids index.
        views: by frame and source: lines (a, b, c), such that it sees where all ax + by + c >= 0.
    """

    boxes: F32
    scores: F32
    labels: U16
    offsets: I64
    lists: I32
    names: tuple[tuple[int, Names], ...]
    views: F64 = field(default_factory=lambda: EVERYWHERE)

    @classmethod
    def of_reports(cls, frames: Sequence[Sequence[Report | None]]) -> "Batch":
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
        parts = [t.select(np.arange(*np.searchsorted(t.frames, (start, stop)))) for _, t in given]
        lists = np.full((stop - start, len(tables)), -1, np.int32)
        for number, (source, table) in enumerate(given):
            lists[:, source] = number
            absent = table.absent[slice(*np.searchsorted(table.absent, (start, stop)))]
            lists[absent - start, source] = -1
        report = np.concatenate(
            [(p.frames - start) * len(tables) + s for (s, _), p in zip(given, parts, strict=True)]
        )
        order = np.argsort(report, kind="stable")
        with np.errstate(over="ignore"):
            boxes = np.concatenate([p.boxes for p in parts], dtype=np.float32).take(order, axis=0)
            scores = np.concatenate([p.scores for p in parts], dtype=np.float32)[order]
        return cls(
            boxes,
            scores,
            np.concatenate([p.labels for p in parts]).astype(np.uint16)[order],
            np.searchsorted(report[order], np.arange(lists.size + 1)),
            lists.ravel(),
            tuple((source, intern(table.names, True)) for source, table in given),
        )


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
