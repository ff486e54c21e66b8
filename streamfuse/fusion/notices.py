"""Says, once a source, what fusion had to do to its input."""

import logging
from itertools import count

import numpy as np

from streamfuse.core.arrays import I32, I64
from streamfuse.core.batch import Batch
from streamfuse.fusion.plan import Plan

log = logging.getLogger("streamfuse")

STRAY_BOXES = 2
# Turned boxes' numbers are looked at in one batch of so many.
NOW_AND_THEN = 32
# No detector's radians pass two turns. A rounding of more than this share of a side costs AP.
WIDEST_ANGLE, COARSE = 4 * np.pi, 0.05
# By shape: the columns of a box's centre, and of its sides. The angle is the last.
_TURNED = {"oriented": (slice(2), slice(2, 4)), "box3d": (slice(3), slice(3, 6))}


class Notices:
    def __init__(self, plan: Plan) -> None:
        self._names = list(plan.sources)
        self._said: set[tuple[str, int]] = set()
        # By how many a source's recent invalid boxes outnumber its valid ones.
        self._excess = np.zeros(len(self._names), np.int64)
        self._suspicious = False
        self._turned, self._batches = _TURNED.get(plan.shape_name), count()
        self._unmodelled = [source for source, fit in enumerate(plan.modelled) if fit is None]
        if plan.unfitted:
            log.warning(
                "the model has no fit for %s, so its scores are not calibrated: use `fit --try %s`",
                *[plan.method_name] * 2,
            )
        if plan.fusion.carry and not plan.carries:
            log.warning("`carry` adds nothing: it needs the method `evidence`, fitted on video")
        if any(plan.modelled):
            for source in self._unmodelled:
                self._say(source, "is not in the model, so its scores are not calibrated")

    def look_at(self, batch: Batch, dropped: I32, squashed: I32, slots: I64) -> None:
        if self._turned and len(batch) and not next(self._batches) % NOW_AND_THEN:
            self._look_at_numbers(batch, *self._turned)
        if self._suspicious or np.count_nonzero(dropped):
            sent = np.diff(batch.offsets).reshape(dropped.shape)
            self._excess = np.maximum(self._excess + (2 * dropped - sent).sum(axis=0), 0)
            self._suspicious = bool(self._excess.any())
            for source in np.flatnonzero(self._excess > STRAY_BOXES).tolist():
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
                    "has scores outside 0..1, so they are squashed into that range, or read as "
                    "percentages. Fit a model, or set the source's `scores`, to choose otherwise",
                )

    @np.errstate(all="ignore")
    def _look_at_numbers(self, batch: Batch, centre: slice, sides: slice) -> None:
        boxes, sent = batch.boxes, np.diff(batch.offsets)
        source = (np.arange(len(sent)) % len(self._names)).repeat(sent)
        rounding = np.spacing(abs(boxes[:, centre]).max(axis=1))
        least = boxes[:, sides].min(axis=1)
        signs = {
            "seems to send angles in degrees; they must be in radians": (
                abs(boxes[:, -1]) > WIDEST_ANGLE
            ),
            "sends boxes so far from the origin that float32 rounds their places visibly. "
            "Subtract a nearby origin from every source": (rounding > COARSE * least) & (least > 0),
        }
        for what, shown in signs.items():
            often = np.bincount(source, shown - 0.25) > 0  # in over a quarter of its boxes
            for each in np.flatnonzero(often).tolist():
                self._say(each, what)

    def _say(self, source: int, what: str) -> None:
        if (what, source) not in self._said:
            self._said.add((what, source))
            log.warning("source %r %s", self._names[source], what)
