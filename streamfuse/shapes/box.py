"""The upright box."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from streamfuse.core.arrays import F64
from streamfuse.jit.kernel import step, unsigned
from streamfuse.shapes.shape import compiled_methods


@compiled_methods
class Box(NamedTuple):
    """A `Shape` of left, top, right and bottom edges.

    In Python the edges may be arrays: `Box(*rows.T).is_valid()` has an answer for each row.
    """

    x1: Any
    y1: Any
    x2: Any
    y2: Any

    def at(self, rows: NDArray[Any], row: int) -> "Box":
        at = unsigned(row)
        return Box(rows[at, 0], rows[at, 1], rows[at, 2], rows[at, 3])

    def is_valid(self) -> Any:
        x1, y1, x2, y2 = self
        finite = (x1 > -np.inf) & (y1 > -np.inf) & (x2 < np.inf) & (y2 < np.inf)
        return finite & (x1 < x2) & (y1 < y2)

    def canonical(self) -> "Box":
        return self

    def envelope(self) -> "Box":
        return self

    def envelope_iou(self, similarity: float) -> float:
        return similarity

    def similarity(self, other: "Box") -> Any:
        """The IoU. No constant appears in it, so edges in float32 stay in float32."""
        shared = self.intersection(other)
        return shared / (self.area() + other.area() - shared)

    def looseness(self) -> float:
        return 1.0

    def written_like(self, other: "Box") -> "Box":
        return self

    def units(self) -> tuple[float, float, float, float]:
        width, height = self.x2 - self.x1, self.y2 - self.y1
        return width, height, width, height

    def growth(self) -> tuple[float, ...]:
        return -1.0, -1.0, 1.0, 1.0

    def usual_offset(self) -> tuple[float, ...]:
        return self.growth()

    def tracked(self) -> "Box":
        return self

    def moved(self, rows: NDArray[Any], row: int, tracked: "Box") -> "Box":
        return tracked

    def transformed(self, matrix: F64) -> "Box":
        """Through the midpoints of the edges: a box around the corners would grow in a turn."""
        x, y = self.centre()
        (ax, ay), (bx, by) = mapped(matrix, self.x1, y), mapped(matrix, self.x2, y)
        (cx, cy), (dx, dy) = mapped(matrix, x, self.y1), mapped(matrix, x, self.y2)
        across, down = (ax, bx, cx, dx), (ay, by, cy, dy)
        return Box(min(across), min(down), max(across), max(down))

    def centre(self) -> tuple[Any, Any]:
        return 0.5 * self.x1 + 0.5 * self.x2, 0.5 * self.y1 + 0.5 * self.y2

    def area(self) -> Any:
        return (self.x2 - self.x1) * (self.y2 - self.y1)

    def intersection(self, other: "Box") -> Any:
        left, top = _larger(self.x1, other.x1), _larger(self.y1, other.y1)
        right, bottom = _smaller(self.x2, other.x2), _smaller(self.y2, other.y2)
        return (_larger(right, left) - left) * (_larger(bottom, top) - top)


BOX = Box(0.0, 0.0, 1.0, 1.0)


@step
def mapped(matrix: F64, x: float, y: float) -> tuple[float, float]:
    """Where a homography puts a point."""
    w = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
    across = matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2]
    return across / w, (matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2]) / w


def _larger_number(a: Any, b: Any) -> Any:
    return b if b > a else a


def _smaller_number(a: Any, b: Any) -> Any:
    return b if b < a else a


def _larger(a: Any, b: Any) -> Any:
    return np.maximum(a, b) if type(beyond := b > a) is np.ndarray else b if beyond else a


def _smaller(a: Any, b: Any) -> Any:
    return np.minimum(a, b) if type(beyond := b < a) is np.ndarray else b if beyond else a


# In a kernel they are one instruction each, which numpy's care for NaN would not be. Two lambdas
# would share a name, by which code that different processes compiled is linked.
overload(_larger, strict=False)(lambda *_: _larger_number)
overload(_smaller, strict=False)(lambda *_: _smaller_number)
