"""One size for each frame, and every input's boxes in it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Table
from streamfuse.core.errors import InputError
from streamfuse.files.contents import Image, Input, Numbering
from streamfuse.files.details import with_points_moved

_UNKNOWN = np.nan, np.nan


def settle(inputs: Sequence[Input], images: list[Image], positions: Sequence[I64]) -> list[Image]:
    """The frames, each with the size that the frames file or the truth states, or the largest."""
    if len({image.size for each in inputs for image in each.contents.images} - {None}) < 2:
        return images
    fixed: F64 = np.full((len(images), 2), np.nan)
    largest = fixed.copy()
    for each, position in zip(inputs, positions, strict=True):
        stated = np.full((len(images), 2), np.nan)
        stated[position[position >= 0]] = _of(each.contents.images)[position >= 0]
        if each.role == "source":
            # A frame with boxes and no size ends the last size; a missing one does not.
            drawn = position[np.unique(each.contents.table.frames)]
            stated[drawn[drawn >= 0]] = np.nan_to_num(stated[drawn[drawn >= 0]])
            stated = _throughout_videos(stated, images)
            # As in the service, the wider wins between equal areas.
            area, most = stated.prod(axis=1), np.nan_to_num(largest.prod(axis=1))
            larger = (area > most) | ((area == most) & (stated[:, 0] > largest[:, 0]))
            largest[larger] = stated[larger]
        else:
            fixed = np.where(np.isnan(fixed), _throughout_videos(stated, images), fixed)
    sizes = np.where(np.isnan(fixed), largest, fixed).tolist()
    return [
        image._replace(size=(width, height)) if width > 0 else image
        for image, (width, height) in zip(images, sizes, strict=True)
    ]


def sizes_throughout(images: Sequence[Image]) -> F64:
    """Each frame's size, or else the nearest in its video. NaN if there is none."""
    return _throughout_videos(_of(images), images)


def _of(images: Sequence[Image]) -> F64:
    return np.array([image.size or _UNKNOWN for image in images], np.float64).reshape(-1, 2)


def _throughout_videos(stated: F64, images: Sequence[Image]) -> F64:
    """A size holds until the next, so a video keeps its coordinates while a source is missing."""
    given = np.flatnonzero(~np.isnan(stated[:, 0]))
    if not len(given):
        return stated
    # Each still counts as a video of its own.
    video = Numbering[str | int]().of(
        at if image.stream is None else image.stream for at, image in enumerate(images)
    )
    following = np.searchsorted(given, np.arange(len(images)), side="right")
    before, after = given.take([following - 1, following], mode="clip")
    nearest = np.where(video[before] == video, before, after)
    return np.where((video[nearest] == video)[:, None], stated[nearest], np.nan)


def stay_fractions(
    inputs: Sequence[Input], images: Sequence[Image], positions: Sequence[I64]
) -> bool:
    """Whether there are fractions of the image that cannot become pixels, and nothing else."""
    pixels = [each for each in inputs if not each.contents.normalised and len(each.contents.table)]
    for each, position in zip(inputs, positions, strict=True):
        if not each.contents.normalised:
            continue
        frames = position[each.contents.table.frames]
        frames = frames[frames >= 0]
        if len(unknown := frames[np.isnan(_of(images)[frames, 0])]):
            if not pixels:
                return True
            raise InputError(
                f"{each.title} is in fractions of the image and {pixels[0].title} is in pixels, "
                f"but no input gives the size of image {images[unknown[0]].id!r}; "
                "give --frames a COCO file with each image's width and height"
            )
    return False


def in_pixels(given: Input, position: I64, images: Sequence[Image], warnings: list[str]) -> Table:
    """An input's boxes, in the sizes of the frames."""
    contents, table = given.contents, given.contents.table
    if not len(table):
        return table
    if contents.normalised:
        return scaled(table, _of(images)[position])
    pairs = zip(contents.images, position.tolist(), strict=True)
    unlike = [
        (at, own.size, size)
        for at, (own, frame) in enumerate(pairs)
        if own.size and frame >= 0 and (size := images[frame].size) and size != own.size
    ]
    if not unlike:
        return table
    which, stated, common = zip(*unlike, strict=True)
    ratios = np.ones((len(position), 2))
    ratios[list(which)] = np.divide(common, stated)
    old, new = ("{:g}x{:g}".format(*sizes[0]) for sizes in (stated, common))
    warnings.append(
        f"{given.title} states another size for {len(unlike):,} of its images, so their boxes "
        f"were scaled: {contents.images[which[0]].id!r} from {old} to {new}"
    )
    return scaled(table, ratios)


def scaled(table: Table, by_image: F64) -> Table:
    """By a factor for x and one for y. Its boxes are pairs of these: two corners, or all four."""
    factors = np.tile(by_image, table.boxes.shape[1] // 2).take(table.frames, axis=0)
    matrices = np.column_stack([by_image, np.ones(len(by_image))])[:, None] * np.eye(3)
    return with_points_moved(replace(table, boxes=table.boxes * factors), matrices)
