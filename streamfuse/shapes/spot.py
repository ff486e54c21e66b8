"""A position on a floor."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64
from streamfuse.shapes.box import Box, mapped
from streamfuse.shapes.shape import compiled_methods, number

# In radii: the distance at which two have nothing in common, and the side of an envelope.
REACH, SIDE = 3.0, 31 / 9
# The similarity of two that are a radius apart.
AT_RADIUS = (REACH - 1) / (REACH + 1)


@compiled_methods
class Spot(NamedTuple):
    """A `Shape` of a position, and the radius within which another can be the same object."""

    x: Any
    y: Any
    radius: Any

    def at(self, rows: NDArray[Any], row: int) -> "Spot":
        return Spot(number(rows, row, 0), number(rows, row, 1), number(rows, row, 2))

    def is_valid(self) -> Any:
        finite = (abs(self.x) < np.inf) & (abs(self.y) < np.inf) & (self.radius < np.inf)
        return finite & (self.radius > 0)

    def canonical(self) -> "Spot":
        return self

    def envelope(self) -> Box:
        half = SIDE / 2 * self.radius
        return Box(self.x - half, self.y - half, self.x + half, self.y + half)

    def envelope_iou(self, similarity: float) -> float:
        return 0.0

    def area(self) -> Any:
        return REACH * self.radius

    def intersection(self, other: "Spot") -> Any:
        """As of two stretches of the line through both, so that every direction counts alike."""
        apart = np.sqrt((self.x - other.x) ** 2 + (self.y - other.y) ** 2)
        return max(min((self.area() + other.area()) / 2 - apart, self.area(), other.area()), 0.0)

    def similarity(self, other: "Spot") -> Any:
        shared = self.intersection(other)
        return shared / (self.area() + other.area() - shared)

    def looseness(self) -> float:
        return 1.0

    def written_like(self, other: "Spot") -> "Spot":
        return self

    def units(self) -> tuple[Any, ...]:
        return self.area(), self.area(), self.area()

    def growth(self) -> tuple[float, ...]:
        return 0.0, 0.0, 0.0

    def usual_offset(self) -> tuple[float, ...]:
        return self.growth()

    def tracked(self) -> Box:
        return self.envelope()

    def moved(self, rows: NDArray[Any], row: int, tracked: Box) -> "Spot":
        x, y = tracked.centre()
        return Spot(x, y, self.at(rows, row).radius)

    def transformed(self, matrix: F64) -> "Spot":
        x, y = mapped(matrix, self.x, self.y)
        return Spot(x, y, self.radius)


SPOT = Spot(0.0, 0.0, 1.0)
