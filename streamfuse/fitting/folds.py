"""Cross-validation: each run of frames is fused with curves that were fitted on the others."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from streamfuse.detections import Frames, Table
from streamfuse.fitting.outcomes import Marked
from streamfuse.fitting.sources import fit_source
from streamfuse.fuser import Fuser
from streamfuse.model.format import MethodFit, Model, SourceModel
from streamfuse.offline import fuse_tables
from streamfuse.options import Source

FOLDS = 3
LARGEST_FOLD = 2 / 3


def spans(frames: Frames) -> list[tuple[int, int]]:
    """Whole streams if there are enough, or else blocks of time: near frames are near copies."""
    cuts = np.arange(1, FOLDS) * len(frames) // FOLDS
    changes = np.flatnonzero(np.diff(frames.stream)) + 1
    if len(changes) + 1 >= FOLDS:
        whole = changes[np.abs(changes - cuts[:, None]).argmin(axis=1)]
        # One stream that dwarfs the others would leave too little to fit on.
        if np.diff([0, *whole, len(frames)]).max() <= LARGEST_FOLD * len(frames):
            cuts = whole
    return list(pairwise(sorted({0, *cuts.tolist(), len(frames)})))


class Folds:
    """`whole` stands in for a source that has no box outside a fold."""

    def __init__(
        self,
        frames: Frames,
        marked: Mapping[str, Marked],
        truth: Table,
        whole: Mapping[str, SourceModel],
        options: Mapping[str, Source],
    ) -> None:
        self._frames, self._options = frames, options
        self._folds: list[tuple[dict[str, SourceModel], dict[str, Table]]] = []
        for start, stop in spans(frames):
            models, tables = {}, {}
            others = truth.select((truth.frames < start) | (truth.frames >= stop))
            for name, source in marked.items():
                inside = (source.table.frames >= start) & (source.table.frames < stop)
                models[name] = fit_source(source.select(~inside), others) or whole[name]
                tables[name] = source.table.select(inside)
            self._folds.append((models, tables))

    def fuse(self, method: str, fit: MethodFit) -> Table:
        parts = []
        for models, tables in self._folds:
            model = Model(format=1, method=method, sources=models, methods={method: fit})
            fuser = Fuser(model, sources=self._options, weights="fixed")
            parts.append(fuse_tables(fuser, self._frames, tables).table)
        return Table.join(parts)
