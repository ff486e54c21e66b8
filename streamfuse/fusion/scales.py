"""Brings the scores of a source that has no confidence model into 0..1."""

from typing import Any

import numpy as np

from streamfuse.core.arrays import F32, I32, I64
from streamfuse.jit.kernel import step

AUTO, UNIT, PERCENT, UNBOUNDED = range(4)
SCALES = {"auto": AUTO, "unit": UNIT, "percent": PERCENT, "unbounded": UNBOUNDED}

# Under `auto` a stream keeps these sums over about so many of a source's latest boxes.
BOXES, WILD, LARGE = range(SCORE_SUMS := 3)
LATEST_BOXES, PRIOR_BOXES = 200.0, 10.0
# A score is wild from the first distance beyond 0..1, and fully so from the second. A report is
# wild if it has such a score, and so has this share of the latest: a few strays are only clipped.
SLACK, FAR, WILD_SHARE = 0.05, 0.55, 0.04
# Each wild report squashes so many more, up to a limit that is long enough to span a dull scene.
SQUASHED_REPORTS, MOST_SQUASHED = 100, 3000
# Logits hardly pass the first. Scores are percentages if this share of them lie between the two.
PERCENTAGES, LARGE_SHARE = (25.0, 100.0), 0.1


@step
def out_of_range(score: Any) -> Any:
    return (score < -SLACK) | (score > 1 + SLACK)


@step
def choose_scale(scores: F32, rows: I64, squashed: I32, sums: F32, slot: int, source: int) -> int:
    """The scale of one report's valid `rows` under AUTO. Counts the source's `squashed` down."""
    wild = large = 0.0
    for row in rows:
        score = np.float64(scores[row])
        if out_of_range(score):
            wild += min((max(-score, score - 1) - SLACK) / (FAR - SLACK), 1.0)
            large += PERCENTAGES[0] <= score <= PERCENTAGES[1]
    own, kept = sums[slot, source], LATEST_BOXES / (LATEST_BOXES + len(rows))
    own[BOXES] = kept * (np.float64(own[BOXES]) + len(rows))
    own[WILD] = kept * (np.float64(own[WILD]) + wild)
    own[LARGE] = kept * (np.float64(own[LARGE]) + large)
    left = squashed[slot, source]
    if wild and np.float64(own[WILD]) > WILD_SHARE * (np.float64(own[BOXES]) + PRIOR_BOXES):
        squashed[slot, source] = min(left + SQUASHED_REPORTS, MOST_SQUASHED)
    else:
        squashed[slot, source] = max(left - 1, 0)
    return int(learned_scale(squashed[slot, source], own))


@step
def learned_scale(squashed: Any, sums: F32) -> Any:
    """In Python also of many sources, with the `sums` along the first axis."""
    percent = sums[LARGE] > np.float32(LARGE_SHARE) * sums[WILD]
    return UNIT + (squashed > 0) * (UNBOUNDED - UNIT + percent * (PERCENT - UNBOUNDED))


@step
def to_unit(score: float, scale: int) -> float:
    if scale == UNBOUNDED:
        # Unlike a sigmoid, this keeps large scores apart in float32.
        return 0.5 + 0.5 * score / (1 + abs(score))
    return min(max(score / 100 if scale == PERCENT else score, 0.0), 1.0)
