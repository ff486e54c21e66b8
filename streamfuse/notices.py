"""Says, once a source, what fusion had to do to its input."""

import logging

import numpy as np

from streamfuse.arrays import I32, I64
from streamfuse.batches import Batch
from streamfuse.fusion.plan import Plan

log = logging.getLogger("streamfuse")


class Notices:
    def __init__(self, plan: Plan) -> None:
        self._names = list(plan.sources)
        self._said: set[tuple[str, int]] = set()
        self._unmodelled = [source for source, fit in enumerate(plan.modelled) if fit is None]
        if any(plan.modelled):
            for source in self._unmodelled:
                self._say(source, "is not in the model, so its scores are not calibrated")

    def look_at(self, batch: Batch, dropped: I32, squashed: I32, slots: I64) -> None:
        if np.count_nonzero(dropped):
            sent = np.diff(batch.offsets).reshape(dropped.shape)
            # Most boxes of a batch, and more than a stray one or two.
            mostly = dropped.sum(axis=0) > np.maximum(sent.sum(axis=0) / 2, 2)
            for source in np.flatnonzero(mostly).tolist():
                self._say(
                    source,
                    "sent mostly invalid boxes, which are dropped. "
                    "Boxes are x1, y1, x2, y2: is it sending x, y, width, height?",
                )
        if self._unmodelled and np.count_nonzero(flags := squashed.take(slots, axis=0)):
            for source in np.flatnonzero(flags.any(axis=0)).tolist():
                self._unmodelled = [other for other in self._unmodelled if other != source]
                self._say(
                    source,
                    "has scores outside 0..1, so they are squashed into that range. "
                    "Fit a model, or set the source's `scores`, to choose otherwise",
                )

    def _say(self, source: int, what: str) -> None:
        if (what, source) not in self._said:
            self._said.add((what, source))
            log.warning("source %r %s", self._names[source], what)
