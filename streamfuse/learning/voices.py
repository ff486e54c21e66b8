"""Keeps a broken source from teaching the sound ones how to draw boxes.

The weights cannot do that, since a whole batch is learned from before it is weighed.
"""

from streamfuse.core.arrays import F64
from streamfuse.jit.kernel import step
from streamfuse.learning.ground import CONFIRMED

# A source is an outsider while it is confirmed less than this share as often as two others are.
SELDOM = 0.65
# The say of an outsider, which is less than any other fused source's, and more than a shadow's.
OUTSIDER = 0.1
# The rank of the source that the settings name as the reference, which nothing lowers.
REFERENCE = 3


@step
def rank(grounds: F64, say: F64, anchors: F64, voices: F64, claims: F64) -> None:
    """Give each source's `say` and `anchors` as they stand now, in `voices` and `claims`."""
    first = second = 0.0
    for source in range(len(say)):
        confirmed = say[source] * grounds[source, CONFIRMED]
        first, second = max(first, confirmed), max(second, min(first, confirmed))
    for source in range(len(say)):
        outside = grounds[source, CONFIRMED] < SELDOM * second and anchors[source] < REFERENCE
        share = OUTSIDER if outside else 1.0
        voices[source], claims[source] = share * say[source], share * anchors[source]
