"""What the four numbers of a box may mean."""

from collections.abc import Iterable

import numpy as np

from streamfuse.core.arrays import F64

Form = tuple[str, ...]

CORNERS: Form = "left", "top", "right", "bottom"
SIZED: Form = "left", "top", "width", "height"
CENTRED: Form = "cx", "cy", "width", "height"
KINDS = CORNERS, SIZED, CENTRED
# Also with y before x, as TensorFlow has it, and with both x first, as Open Images has.
FORMS = (*KINDS, *((y, x, h, w) for x, y, w, h in KINDS), ("left", "right", "top", "bottom"))
QUADRILATERAL = tuple(f"{axis}{corner}" for corner in "1234" for axis in "xy")
# Where each of those is in CORNERS, for an upright box.
AROUND = [0, 1, 2, 1, 2, 3, 0, 3]

# Fewer boxes than this show no trend.
ENOUGH = 10


def kind_of(columns: Iterable[str]) -> Form | None:
    return next(filter({*columns}.issuperset, KINDS), None)


def corners(numbers: F64, form: Form) -> F64:
    """Left, top, right and bottom, along the last axis."""
    if form not in KINDS and (kind := kind_of(form)):
        return corners(numbers[..., [*map(form.index, kind)]], kind)
    boxes = np.array(numbers, order="C")
    with np.errstate(invalid="ignore", over="ignore"):
        for start, end in (0, 2), (1, 3):
            if form == CENTRED:
                boxes[..., end] /= 2
                boxes[..., start] -= boxes[..., end]
            if form != CORNERS:
                boxes[..., end] += numbers[..., start]
    return boxes


def as_written(boxes: F64, form: Form) -> F64:
    """The inverse of `corners`."""
    if form not in KINDS and (kind := kind_of(form)):
        return as_written(boxes, kind)[..., [*map(kind.index, form)]]
    if form == CORNERS:
        return boxes
    low, high = boxes[..., :2], boxes[..., 2:]
    with np.errstate(invalid="ignore", over="ignore"):
        return np.concatenate([(low + high) / 2 if form == CENTRED else low, high - low], axis=-1)


def upright(points: F64) -> F64:
    """The box around each row of x, y, x, y and so on. NaN pads the shorter rows."""
    axes = points[:, ::2], points[:, 1::2]
    return np.column_stack(
        [end.reduce(axis, axis=1) for end in (np.fmin, np.fmax) for axis in axes]
    )


def could_be_corners(numbers: F64) -> bool:
    return bool((numbers[:, 2:] >= numbers[:, :2]).all())


def must_be_corners(numbers: F64) -> bool:
    """Whether the last two numbers follow the first two across the image, as no size does."""
    if len(numbers) < ENOUGH or not could_be_corners(numbers):
        return False
    # Sizes that exceed their own box's left and top would exceed other boxes' as well.
    others = numbers[np.random.default_rng(0).permutation(len(numbers)), :2]
    return bool((numbers[:, 2:] < others).any(axis=1).mean() > 0.3)
