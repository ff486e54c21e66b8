"""The settings of geometry."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from annotated_types import Interval

from streamfuse.core.arrays import F64
from streamfuse.core.errors import InputError
from streamfuse.shapes.planes import fit_homography, polygon_sides

Side = Annotated[int, Interval(ge=1, le=1 << 24)]
Real = Annotated[float, Interval(ge=-1e15, le=1e15)]
Row = tuple[Real, Real, Real]


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """What a source's coordinates mean.

    Attributes:
        boxes: two corners (`xyxy`, the default), a corner and sides (`xywh`), or the centre and
            sides (`cxcywh`).
        size: the image's width and height, where a message states none. A homography is for this
            size.
        normalised: whether coordinates are fractions of the image or letterbox. Unset, it is
            guessed.
        letterbox: the size of the detector's padded input, if coordinates refer to that.
        padding: whether the image lies in the letterbox's `centre` (the default) or top left
            `corner`.
        homography: a 3 by 3 matrix from its image to the fused image, or to the floor.
        points: in place of a homography, four or more rows of x and y in its image, then where they
            belong.
        area: the corners of the convex part of the fused image or floor that it can see.
    """

    boxes: Literal["xyxy", "xywh", "cxcywh"] | None = None
    size: tuple[Side, Side] | None = None
    normalised: bool | None = None
    letterbox: tuple[Side, Side] | None = None
    padding: Literal["centre", "corner"] | None = None
    homography: tuple[Row, Row, Row] | None = None
    points: tuple[tuple[Real, Real, Real, Real], ...] | None = None
    area: tuple[tuple[Real, Real], ...] | None = None

    def __post_init__(self) -> None:
        if self.homography and self.points is not None:
            raise InputError("give `homography` or `points`, not both")
        if self.matrix is not None and np.linalg.matrix_rank(self.matrix) < 3:
            raise InputError("homography flattens the image to a line; check its numbers")
        if self.area is not None:
            polygon_sides(self.area)

    @cached_property
    def matrix(self) -> F64 | None:
        if self.points is not None:
            return fit_homography(self.points)
        return np.array(self.homography, np.float64) if self.homography else None

    @property
    def leaves_unit_open(self) -> bool:
        """Whether nothing here says if coordinates are pixels or fractions of the image."""
        return self.normalised is None and self.letterbox is None and self.matrix is None

    def over(self, base: "Geometry") -> "Geometry":
        """`base`, with what this one sets in place of its own."""
        given = {
            f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None
        }
        if self.matrix is not None:
            base = replace(base, homography=None, points=None)
        return replace(base, **given)


@dataclass(frozen=True, kw_only=True)
class Floor:
    """Fuse foot points on a floor.

    Attributes:
        radius: fuses cameras on a floor, where points this close can be one object.
    """

    radius: Annotated[float, Interval(gt=0, le=1e15)]
