"""What fusion needs to know of a kind of geometry.

A shape is a NamedTuple class of floats whose methods are those of `Shape`, and each detection is
one such tuple. Arrays hold a detection a row, so their width is the tuple's length. A kernel gets
the class's example, of size 1, as its `shape`, and is compiled for that class when first used.

In Python the numbers may be arrays, for the methods that take no branch: see `catalog.together`.
"""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

import numpy as np
from numba import types
from numba.extending import overload_method
from numpy.typing import NDArray

from streamfuse.core.arrays import F64
from streamfuse.jit.kernel import STEP, step, unsigned

if TYPE_CHECKING:
    from streamfuse.shapes.box import Box

Class = TypeVar("Class", bound=type)
_dispatched: set[str] = set()


class Shape(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, number: int, /) -> float: ...

    def at(self, rows: NDArray[Any], row: int) -> Self:
        """The detection in that row."""

    def is_valid(self) -> Any:
        """Whether it has a size, and only finite numbers."""

    def canonical(self) -> Self:
        """The one way of writing it that fusion works on, whichever a source chose."""

    def envelope(self) -> "Box":
        """The upright box around it, by which it is indexed and placed in a view."""

    def envelope_iou(self, similarity: float) -> float:
        """The least IoU of the envelopes of two that are so similar. 0 is always safe."""

    def area(self) -> Any:
        """Or its volume."""

    def intersection(self, other: Self) -> Any:
        """As much of that as they share."""

    def similarity(self, other: Self) -> float:
        """In 0..1, such as the IoU."""

    def looseness(self) -> float:
        """A threshold that suits the IoU of upright boxes suits its similarity at this power.

        The more numbers can be wrong, the less two views of one object overlap. And distinct
        objects overlap in an image, but hardly from above, and never in space.
        """

    def written_like(self, other: Self) -> Self:
        """The same geometry in the numbers nearest to `other`'s, such as an angle a turn less.

        Detections that are written alike merge by a weighted mean of each number.
        """

    def units(self) -> tuple[float, ...]:
        """For each number, the length as a share of which its error is measured."""

    def growth(self) -> tuple[float, ...]:
        """For each number: 1 if it rises as the detection grows in place, -1 if it falls, or 0."""

    def usual_offset(self) -> tuple[float, ...]:
        """For each number, the way in which a source's convention most often errs."""

    def tracked(self) -> "Box":
        """The upright box around its centre that the tracker follows."""

    def moved(self, rows: NDArray[Any], row: int, tracked: "Box") -> Self:
        """The detection in that row, once its track has come to have this box."""

    def transformed(self, matrix: F64) -> Self:
        """Where a homography puts it."""


def compiled_methods(shape: Class) -> Class:
    """Let kernels call the methods of a NamedTuple class. Python calls them as they are."""
    for name, member in vars(shape).items():
        if isfunction(member) and not name.startswith("_") and name not in _dispatched:
            _dispatch(name, member)
    return shape


def _dispatch(name: str, example: Callable[..., Any]) -> None:
    """Every shape's method of one name has the same parameters as the `example`."""

    @wraps(example)
    def method_of(value: Any, *_: Any) -> Callable[..., Any] | None:
        return getattr(value.instance_class, name, None)

    overload_method(types.BaseNamedTuple, name, jit_options=STEP, strict=False)(method_of)
    _dispatched.add(name)


@step
def number(rows: NDArray[Any], row: int, column: int) -> float:
    """In float64, whatever the rows are: a tuple's numbers must all have one type."""
    return np.float64(rows[unsigned(row), column])


@step
def put(rows: NDArray[Any], row: int, numbers: Shape | tuple[float, ...]) -> None:
    """Write the numbers at the start of a row."""
    for at in range(len(numbers)):
        rows[unsigned(row), at] = numbers[at]
