"""Each stream's sliding window, kept as buckets of sums so that its length costs nothing."""

import numpy as np

from streamfuse.arrays import F64, I64
from streamfuse.consensus.agreement import judge_agreement, tally_agreement
from streamfuse.consensus.focus import judge_focus, leave_one_out, shapley, tally_focus
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.plan import Plan
from streamfuse.kernel import kernel
from streamfuse.streams import Streams

BUCKETS = 10
# The most that a `consensus` weight moves in one update.
STEP = 0.34
# A source is never quite left out, so that a frame which only it reported keeps its boxes.
FLOOR = 0.01


@kernel
def _slide(
    tally: F64,
    slots: I64,
    windows: F64,
    seen: I64,
    current: F64,
    bucket_frames: int,
    by_agreement: bool,
    usual: F64,
    prior: F64,
) -> F64:
    frames, sources, kinds = tally.shape
    weights, sums, target = (
        np.empty((frames, sources)),
        np.empty((sources, kinds)),
        np.empty(sources),
    )
    for frame in range(frames):
        slot = slots[frame]
        bucket, filled = seen[slot] // bucket_frames % BUCKETS, seen[slot] % bucket_frames
        for source in range(sources):
            weights[frame, source] = current[slot, source] * prior[source]
            for kind in range(kinds):
                kept = windows[slot, bucket, source, kind] if filled else 0.0
                windows[slot, bucket, source, kind] = kept + tally[frame, source, kind]
        seen[slot] += 1
        if filled + 1 < bucket_frames:
            continue
        for source in range(sources):
            target[source] = current[slot, source]
            for kind in range(kinds):
                sums[source, kind] = 0.0
                for bucket in range(BUCKETS):
                    sums[source, kind] += windows[slot, bucket, source, kind]
        if by_agreement:
            judge_agreement(sums, usual, target)
        else:
            judge_focus(sums, target)
        for source in range(sources):
            now, wanted = current[slot, source], target[source]
            if by_agreement:
                wanted = min(max(wanted, now - STEP, FLOOR), now + STEP)
            current[slot, source] = wanted
    return weights


class Weigher:
    """Gives each frame its sources' weights, from the frames before it in its stream."""

    def __init__(self, plan: Plan) -> None:
        self._rule = plan.fusion.weights
        self._bucket_frames = plan.fusion.window // BUCKETS
        count = len(plan.sources)
        prior = np.array([source.weight for source in plan.sources.values()], np.float64)
        self.prior = prior / (prior.max(initial=0) or 1)
        self._usual = np.array([(fit and fit.agreement) or 1.0 for fit in plan.modelled])
        self._subsets = (shapley if self._rule == "shapley" else leave_one_out)(count)
        self.fresh = {
            "window": np.zeros((BUCKETS, count, 2)),
            "seen": np.zeros((), np.int64),
            "weights": np.ones(count),
        }

    def weigh(self, groups: Groups, slots: I64, streams: Streams) -> F64:
        """Shape (frames, sources), none above 1."""
        if self._rule == "fixed":
            return np.repeat(self.prior[None], len(slots), axis=0)
        by_agreement = self._rule == "consensus"
        tally = tally_agreement(groups) if by_agreement else tally_focus(groups, *self._subsets)
        state = streams["window"], streams["seen"], streams["weights"]
        return _slide(
            tally, slots, *state, self._bucket_frames, by_agreement, self._usual, self.prior
        )
