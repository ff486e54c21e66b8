"""The one container of detections: what fusion takes and gives, and what a data set holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64, I32, I64, Bools
from streamfuse.core.details import KINDS, blank_column
from streamfuse.core.labels import Names, folded

Columns = dict[str, NDArray[Any]]
# The distinct pairs of a source and a list of names that its label ids index.
Lists = tuple[tuple[int, Names], ...]

# A side of a view that leaves nothing out.
ANYWHERE = (0.0, 0.0, 1.0)
_NONE: I64 = np.zeros(0, np.int64)


@dataclass(slots=True)
class Batch:
    """Detections as flat arrays, a row each. Any further column goes wherever its rows go.

    | as | rows are cut by | `columns` | `by_frame`, each with a value for every source |
    |---|---|---|---|
    | input | frame and source | | `list`: a position in `lists`, or -1 if missing; `view` |
    | output | frame | `members`, `quality`, `carried` | `weights`, `dropped` |
    | a table | its column `frame` | `frame`; in the truth, `ignored` | |

    An input's `by_frame` may also have `late`: whether an entry is no new frame, but holds reports
    on one that has been fused. An output also has the columns `track_ids` and `velocities`.

    Only if some source sent details, an input's `by_frame` has each report's `details`, or None,
    and an output or a table has the object columns `attributes`, `masks` or `keypoints`.

    Attributes:
        boxes: shape (rows, k): the numbers of the batch's shape, such as x1, y1, x2, y2.
        labels: positions in `names`; in an input, in its own one of the `lists`.
        offsets: where each run of rows starts, and the last ends.
        absent: in a table: the positions, in order, of the frames in which its source is missing.
        arrivals: in a table, unless all came on time: by frame, the position of the frame by which
            its report had come, or the number of frames if it never did.
        views: in a table, unless its source sees everything: by frame, as in `shapes.views`.
    """

    boxes: NDArray[Any]
    scores: NDArray[Any]
    labels: NDArray[Any]
    names: tuple[str, ...] = ()
    columns: Columns = field(default_factory=dict)
    offsets: I64 = field(default_factory=lambda: _NONE)
    by_frame: Columns = field(default_factory=dict)
    lists: Lists = ()
    absent: I64 = field(default_factory=lambda: _NONE)
    arrivals: I64 = field(default_factory=lambda: _NONE)
    views: F64 | None = None

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def frames(self) -> I64:
        """In a table: each row's position in the data set's list of frames. They never fall."""
        return self.columns["frame"]

    @property
    def ignored(self) -> Bools:
        """In the truth: the regions in which a detection is neither right nor wrong."""
        found = self.columns.get("ignored")
        return np.zeros(len(self), np.bool_) if found is None else found

    def with_columns(self, **columns: NDArray[Any]) -> "Batch":
        return replace(self, columns=self.columns | columns)

    def select(self, rows: Bools | I64 | slice) -> "Batch":
        """Those rows of a table."""
        picked = {name: column[rows] for name, column in self.columns.items()}
        boxes, scores, labels = self.boxes[rows], self.scores[rows], self.labels[rows]
        of_source = self.absent, self.arrivals, self.views
        return Batch(boxes, scores, labels, self.names, picked, _NONE, {}, (), *of_source)

    def first(self, frame: int, count: int) -> "Batch":
        """The first rows of one frame of an output."""
        one = self.select(slice(self.offsets[frame], self.offsets[frame] + count))
        one.offsets = np.array([0, count])
        one.by_frame = {name: values[frame : frame + 1] for name, values in self.by_frame.items()}
        return one

    def spaced_out(self, blank: Bools) -> "Batch":
        """An output with a frame of no boxes added at each place that is `blank`."""
        by_frame = {
            n: np.zeros((len(blank), *v.shape[1:]), v.dtype) for n, v in self.by_frame.items()
        }
        for name, values in self.by_frame.items():
            by_frame[name][~blank] = values
        offsets = self.offsets[np.concatenate([[0], np.cumsum(~blank)])]
        return replace(self, offsets=offsets, by_frame=by_frame)

    def renamed(self, aliases: Mapping[str, str]) -> "Batch":
        """The same rows, with each label that has an alias, in any spelling, replaced by it."""
        alike = {folded(label): meant for label, meant in aliases.items()}
        meant = [aliases.get(name) or alike.get(folded(name), name) for name in self.names]
        number = {name: index for index, name in enumerate(dict.fromkeys(meant))}
        labels = np.array([number[name] for name in meant], np.int32)[self.labels]
        return replace(self, labels=labels, names=tuple(number))

    @staticmethod
    def join(parts: Sequence["Batch"]) -> "Batch":
        """Tables that have the same `names` as one: the columns that all have, and any details."""
        if not parts:
            return table_of(_NONE, np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int32), ())
        rows = ((part.boxes, part.scores, part.labels) for part in parts)
        boxes, scores, labels = map(np.concatenate, zip(*rows, strict=True))
        shared = [name for name in parts[0].columns if all(name in p.columns for p in parts)]
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in shared}
        for kind in KINDS:
            if kind not in shared and any(kind in part.columns for part in parts):
                each = [part.columns.get(kind, blank_column(kind, len(part))) for part in parts]
                columns[kind] = np.concatenate(each)
        return Batch(boxes, scores, labels, parts[0].names, columns)


# One source's boxes, the truth or the fused boxes, over a whole data set.
Table = Batch


def table_of(
    frames: I64, boxes: F64, scores: F64, labels: I32 | I64, names: tuple[str, ...], **columns: Any
) -> Table:
    """`names` is every label that its source knows."""
    return Batch(boxes, scores, labels, names, {"frame": frames, **columns})


@dataclass(frozen=True)
class Frames:
    """A data set's frames in the order in which they are fused: by stream, then by id.

    Attributes:
        streams: the names of the streams. All stills together are one stream.
        video: for each stream, whether its frames follow each other in time.
        stream: shape (frames,): positions in `streams`.
        ids: shape (frames,): frame ids, rising within a stream. Stills are numbered from 0.
    """

    streams: tuple[str, ...]
    video: tuple[bool, ...]
    stream: I64
    ids: I64

    def __len__(self) -> int:
        return len(self.ids)
