"""The oriented box."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64
from streamfuse.jit.kernel import step
from streamfuse.shapes.box import Box, mapped
from streamfuse.shapes.rectangles import QUARTER, shared_area, turned, wrapped
from streamfuse.shapes.shape import compiled_methods, number


@compiled_methods
class Oriented(NamedTuple):
    """A `Shape` of a centre, two sides, and the angle of the first, in radians from x towards y."""

    x: Any
    y: Any
    width: Any
    height: Any
    angle: Any

    def at(self, rows: NDArray[Any], row: int) -> "Oriented":
        x, y = number(rows, row, 0), number(rows, row, 1)
        return Oriented(x, y, number(rows, row, 2), number(rows, row, 3), number(rows, row, 4))

    def is_valid(self) -> Any:
        finite = (abs(self.x) < np.inf) & (abs(self.y) < np.inf) & (abs(self.angle) < np.inf)
        sized = (self.width > 0) & (self.height > 0)
        return finite & sized & (self.width < np.inf) & (self.height < np.inf)

    def canonical(self) -> "Oriented":
        """The longer side comes first, and the angle is as near to 0 as it can be."""
        upright, square = self.width < self.height, self.width == self.height
        angle = wrapped(self.angle + QUARTER * upright, np.pi - QUARTER * square)
        long, short = np.maximum(self.width, self.height), np.minimum(self.width, self.height)
        return Oriented(self.x, self.y, long, short, angle)

    def envelope(self) -> Box:
        cos, sin = 0.5 * abs(np.cos(self.angle)), 0.5 * abs(np.sin(self.angle))
        across, down = cos * self.width + sin * self.height, sin * self.width + cos * self.height
        return Box(self.x - across, self.y - down, self.x + across, self.y + down)

    def envelope_iou(self, similarity: float) -> float:
        return 0.0

    def area(self) -> Any:
        return self.width * self.height

    def intersection(self, other: "Oriented") -> Any:
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        x, y = other.x - self.x, other.y - self.y
        along, across, angle = cos * x + sin * y, cos * y - sin * x, other.angle - self.angle
        ours, theirs = (self.width, self.height), (other.width, other.height)
        return shared_area(along, across, angle, ours, theirs)

    def similarity(self, other: "Oriented") -> Any:
        shared = self.intersection(other)
        return min(shared / (self.area() + other.area() - shared), 1.0)

    def looseness(self) -> float:
        return 1.5

    def written_like(self, other: "Oriented") -> "Oriented":
        width, height, angle = turned(self.width, self.height, self.angle, other.angle)
        return Oriented(self.x, self.y, width, height, angle)

    def units(self) -> tuple[Any, ...]:
        side = np.sqrt(self.width * self.height)
        # A turn moves the ends of a long box further than those of a square.
        turn = 2 * side * side / (self.width * self.width + self.height * self.height)
        return side, side, self.width, self.height, turn

    def growth(self) -> tuple[float, ...]:
        return 0.0, 0.0, 1.0, 1.0, 0.0

    def usual_offset(self) -> tuple[float, ...]:
        return self.growth()

    def tracked(self) -> Box:
        return self.envelope()

    def moved(self, rows: NDArray[Any], row: int, tracked: Box) -> "Oriented":
        (x, y), before = tracked.centre(), self.at(rows, row)
        return Oriented(x, y, before.width, before.height, before.angle)

    def transformed(self, matrix: F64) -> "Oriented":
        centre, half = complex(self.x, self.y), np.exp(1j * self.angle) / 2
        along, across = half * self.width, 1j * half * self.height
        front, back = _mapped(matrix, centre + along), _mapped(matrix, centre - along)
        left, right = _mapped(matrix, centre + across), _mapped(matrix, centre - across)
        return spanned((front + back + left + right) / 4, front - back, left - right)


ORIENTED = Oriented(0.0, 0.0, 1.0, 1.0, 0.0)


@step
def spanned(centre: Any, one: Any, other: Any) -> Oriented:
    """The box that fits a parallelogram and has its area. Points and sides are complex numbers."""
    area, first = abs(one.real * other.imag - one.imag * other.real), np.angle(one)
    # Squared, a side has no sign, and one that lies across is the opposite of one along.
    angle = first + wrapped(np.angle(one * one - other * other) / 2 - first, np.pi)
    width = np.sqrt(area * abs(one) / abs(other))
    return Oriented(centre.real, centre.imag, width, area / width, angle)


@step
def _mapped(matrix: F64, point: complex) -> complex:
    x, y = mapped(matrix, point.real, point.imag)
    return np.complex128(complex(x, y))
