"""The 3D box, which may be turned about the vertical."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64
from streamfuse.shapes.box import Box
from streamfuse.shapes.oriented import Oriented
from streamfuse.shapes.rectangles import turned, wrapped
from streamfuse.shapes.shape import compiled_methods, number

# A person's footprint is smaller than a step, so a box is tracked with this share of its height
# added on every side.
MARGIN = 0.5


@compiled_methods
class Box3D(NamedTuple):
    """A `Shape` of a centre, three sides, and a heading in radians from x towards y. z is up."""

    x: Any
    y: Any
    z: Any
    length: Any
    width: Any
    height: Any
    yaw: Any

    def at(self, rows: NDArray[Any], row: int) -> "Box3D":
        x, y, z = number(rows, row, 0), number(rows, row, 1), number(rows, row, 2)
        length, width, height = number(rows, row, 3), number(rows, row, 4), number(rows, row, 5)
        return Box3D(x, y, z, length, width, height, number(rows, row, 6))

    def footprint(self) -> Oriented:
        return Oriented(self.x, self.y, self.length, self.width, self.yaw)

    def is_valid(self) -> Any:
        stands = (abs(self.z) < np.inf) & (self.height > 0) & (self.height < np.inf)
        return stands & self.footprint().is_valid()

    def canonical(self) -> "Box3D":
        x, y, z, length, width, height, yaw = self
        return Box3D(x, y, z, length, width, height, wrapped(yaw, 2 * np.pi))

    def envelope(self) -> Box:
        return self.footprint().envelope()

    def envelope_iou(self, similarity: float) -> float:
        return 0.0

    def area(self) -> Any:
        return self.length * self.width * self.height

    def intersection(self, other: "Box3D") -> Any:
        reach = 0.5 * self.height + 0.5 * other.height - abs(self.z - other.z)
        height = max(min(reach, self.height, other.height), 0.0)
        return height * self.footprint().intersection(other.footprint())

    def similarity(self, other: "Box3D") -> Any:
        shared = self.intersection(other)
        return min(shared / (self.area() + other.area() - shared), 1.0)

    def looseness(self) -> float:
        return 3.5

    def written_like(self, other: "Box3D") -> "Box3D":
        """This forgets which way it heads, so that a flipped heading is not averaged in."""
        length, width, yaw = turned(self.length, self.width, self.yaw, other.yaw)
        return Box3D(self.x, self.y, self.z, length, width, self.height, yaw)

    def units(self) -> tuple[Any, ...]:
        x, y, length, width, turn = self.footprint().units()
        return x, y, self.height, length, width, self.height, turn

    def growth(self) -> tuple[float, ...]:
        return 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.0

    def usual_offset(self) -> tuple[float, ...]:
        """Some detectors give the z of a box's bottom."""
        return 0.0, 0.0, -1.0, 1.0, 1.0, 1.0, 0.0

    def tracked(self) -> Box:
        (x1, y1, x2, y2), margin = self.envelope(), MARGIN * self.height
        return Box(x1 - margin, y1 - margin, x2 + margin, y2 + margin)

    def moved(self, rows: NDArray[Any], row: int, tracked: Box) -> "Box3D":
        (x, y), (_, _, z, length, width, height, yaw) = tracked.centre(), self.at(rows, row)
        return Box3D(x, y, z, length, width, height, yaw)

    def transformed(self, matrix: F64) -> "Box3D":
        """The homography is of the ground. Heights change with its scale."""
        x, y, length, width, yaw = self.footprint().transformed(matrix)
        scale = np.sqrt(length * width / self.footprint().area())
        return Box3D(x, y, scale * self.z, length, width, scale * self.height, yaw)


BOX3D = Box3D(0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.0)
