"""The truth as `fit` uses it: its streams count equally, however long or crowded they are."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Table
from streamfuse.evaluation import ClassScores, Scores, cap_for, evaluate
from streamfuse.evaluation.spelling import spelt_alike
from streamfuse.fitting.outcomes import count_objects

# A stream with so many objects has half the say of a full one.
HALF_SAY = 100


class Truth:
    """`stream` is each frame's. Other tables must spell their labels as this `table` does.

    Attributes:
        objects: their number, for each label that has any.
        distinct: how many there are if all the boxes of one track count as one.
    """

    def __init__(self, table: Table, stream: I64) -> None:
        [table] = spelt_alike(table)
        self.table, self.stream, self.objects = table, stream, count_objects(table)
        self._cap = cap_for(table)
        true = table.select(~table.ignored)
        ids = true.columns.get("track_ids", np.full(len(true), -1))
        tracks = np.unique(np.c_[stream[true.frames], ids][ids >= 0], axis=0)
        self.distinct = len(tracks) + int((ids < 0).sum())
        # The last column is for the labels that it lacks.
        counts = np.zeros((stream.max(initial=0) + 1, len(table.names) + 1))
        np.add.at(counts, (stream[true.frames], true.labels), 1)
        self._by_stream, self._by_label = _evening(counts.sum(axis=1)), _evening(counts)

    def outside(self, start: int, stop: int) -> "Truth":
        frames = self.table.frames
        return Truth(self.table.select((frames < start) | (frames >= stop)), self.stream)

    def weights(self, table: Table) -> F64:
        """By row: how much it counts in what is learned."""
        return self._by_stream[self.stream[table.frames]]

    def score(self, table: Table, folds: Sequence[int] = ()) -> Scores:
        """AP in which, for each label, the streams that have it count equally.

        `folds` are the frames at which another model takes over. Where a stream starts too, the
        two sides are ranked apart: a model that has not seen an easy stream rates its boxes too
        low beside the others', which would count against all learning.
        """
        cuts = [at for at in folds if at and self.stream[at] != self.stream[at - 1]]
        found: dict[str, list[tuple[float, ...]]] = {}
        for span in pairwise([0, *cuts, len(self.stream)]):
            true, part = (
                t.select(slice(*np.searchsorted(t.frames, span))) for t in (self.table, table)
            )
            weights = self._label_weights(true), self._label_weights(part)
            say = np.bincount(true.labels, weights[0] * ~true.ignored, len(true.names))
            by_label = dict(zip(true.names, say, strict=True))
            scores = evaluate(true, part, max_detections=self._cap, weights=weights)
            for label, each in scores.classes.items():
                found.setdefault(label, []).append((each.ap, each.ap50, each.ap75, by_label[label]))
        classes = {}
        for label, rows in found.items():
            ap, ap50, ap75 = np.average(np.array(rows)[:, :3], 0, np.array(rows)[:, 3]).tolist()
            classes[label] = ClassScores(ap, ap50, ap75, self.objects[label])
        return Scores.of(classes)

    def _label_weights(self, table: Table) -> F64:
        place = {name: at for at, name in enumerate(self.table.names)}
        labels = np.array([place.get(name, -1) for name in table.names], np.int64)
        return np.asarray(self._by_label[self.stream[table.frames], labels[table.labels]])


def _evening(counts: F64) -> F64:
    """From the objects by stream, the weight of one. It is 1 on average."""
    padded = counts + HALF_SAY
    return np.asarray(padded.sum(axis=0) / len(counts) / padded)
