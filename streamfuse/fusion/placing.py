"""Moves a fused box's edges by a linear model of its members, which `fit` has learned.

A mean by precision takes the sources to err independently, and alike whoever else saw the object.
"""

from collections.abc import Iterable

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.fusion.clusters import Clusters
from streamfuse.jit.kernel import step
from streamfuse.model.format import Placer
from streamfuse.shapes.shape import Shape, put

# A source's features for one edge: its weight if it is a member, that times how far its own edge
# lies from the fused one, and its weight if it is no member.
FEATURES = ("box", "edge", "silence")
BOX, EDGE, SILENCE = range(len(FEATURES))


def placing_names(sources: Iterable[str]) -> list[str]:
    return [f"{name} of {source}" for source in sources for name in FEATURES]


def placing_terms(placer: Placer, sources: Iterable[str], numbers: int) -> F64:
    """By source, feature and number of a box."""
    terms = [placer.get(name, (0,) * numbers) for name in placing_names(sources)]
    return np.array(terms, np.float64).reshape(-1, len(FEATURES), numbers)


@step
def place(shape: Shape, boxes: F64, trust: F64, terms: F64, found: Clusters, cluster: int) -> None:
    fused = shape.at(found.boxes, cluster)
    units = fused.units()
    for edge in range(len(fused)):
        for source in range(len(trust)):
            row, own = found.members[cluster, source], terms[source]
            move = own[SILENCE, edge] * units[edge]
            if row >= 0:
                move = own[BOX, edge] * units[edge]
                move += own[EDGE, edge] * (boxes[row, edge] - fused[edge])
            found.boxes[cluster, edge] += trust[source] * move
    if not shape.at(found.boxes, cluster).is_valid():
        put(found.boxes, cluster, fused)
