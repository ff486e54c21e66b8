"""Brings the scores of a source that has no confidence model into 0..1."""

from typing import Any

from streamfuse.core.arrays import F32, I32, I64
from streamfuse.jit.kernel import step

AUTO, UNIT, PERCENT, UNBOUNDED = range(4)
SCALES = {"auto": AUTO, "unit": UNIT, "percent": PERCENT, "unbounded": UNBOUNDED}

# Under `auto`, a score outside 0..1 has its source squashed for this many of its reports: long
# enough to span an empty scene, yet one wild record does not change a stream for good.
SQUASHED_REPORTS = 3000


@step
def out_of_range(score: Any) -> Any:
    # The slack is for probabilities that were rounded past their ends.
    return (score < -1e-3) | (score > 1 + 1e-3)


@step
def choose_scale(scores: F32, rows: I64, squashed: I32, slot: int, source: int) -> int:
    """The scale of one report's valid `rows` under AUTO. Counts the source's `squashed` down."""
    wild = False
    for row in rows:
        wild |= out_of_range(scores[row])
    squashed[slot, source] = SQUASHED_REPORTS if wild else max(squashed[slot, source] - 1, 0)
    return UNBOUNDED if squashed[slot, source] else UNIT


@step
def to_unit(score: float, scale: int) -> float:
    if scale == UNBOUNDED:
        # Unlike a sigmoid, this keeps large scores apart in float32.
        return 0.5 + 0.5 * score / (1 + abs(score))
    return min(max(score / 100 if scale == PERCENT else score, 0.0), 1.0)
