"""The sliding window of `focus` and `shapley`, as buckets of sums so its length costs nothing."""

import numpy as np

from streamfuse.consensus.focus import judge_focus
from streamfuse.core.arrays import F64, I64
from streamfuse.jit.kernel import kernel

BUCKETS = 10


@kernel
def slide(tally: F64, slots: I64, windows: F64, seen: I64, current: F64, bucket_frames: int) -> F64:
    """Each frame's focus, from the frames before it. The three middle arrays are by stream."""
    frames, sources, kinds = tally.shape
    weights, sums = np.empty((frames, sources)), np.empty((sources, kinds))
    for frame in range(frames):
        slot = slots[frame]
        bucket, filled = seen[slot] // bucket_frames % BUCKETS, seen[slot] % bucket_frames
        for source in range(sources):
            weights[frame, source] = current[slot, source]
            for kind in range(kinds):
                kept = windows[slot, bucket, source, kind] if filled else 0.0
                windows[slot, bucket, source, kind] = kept + tally[frame, source, kind]
        seen[slot] += 1
        if filled + 1 < bucket_frames:
            continue
        for source in range(sources):
            for kind in range(kinds):
                sums[source, kind] = 0.0
                for bucket in range(BUCKETS):
                    sums[source, kind] += windows[slot, bucket, source, kind]
        judge_focus(sums, current[slot])
    return weights
