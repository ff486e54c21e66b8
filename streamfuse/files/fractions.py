"""Finds boxes that are fractions of the image in a format that should hold pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamfuse.core.arrays import I64, Bools
from streamfuse.core.errors import InputError
from streamfuse.files.contents import Image, Input, Numbering
from streamfuse.files.shaping import envelopes
from streamfuse.files.sizes import scaled, sizes_throughout
from streamfuse.shapes.units import REACH, fraction_votes

# So many times as many of a stream's boxes must look like fractions as like pixels.
MAJORITY = 9


def settle_fractions(
    inputs: Sequence[Input],
    frames: Sequence[Image],
    positions: Sequence[I64],
    streams: Sequence[str],
    warnings: list[str],
) -> list[Input]:
    """The inputs, with fractions made pixels on each stream on which another input has pixels."""
    # One edge settles the usual case, in which all are pixels.
    if not any(
        (e.contents.table.boxes[:, 2] < REACH).any() for e in inputs if not e.contents.normalised
    ):
        return list(inputs)
    numbers: Numbering[str] = Numbering()
    # The last number is for the images that are no frame.
    stream = np.append(numbers.of(streams), len(numbers))
    units = [_units(e, stream[at], [*numbers]) for e, at in zip(inputs, positions, strict=True)]
    if not any(fractions.any() for fractions, _ in units):
        return list(inputs)
    sizes = np.vstack([sizes_throughout(frames), [np.nan, np.nan]])
    mixed, settled = np.any([pixels for _, pixels in units], axis=0), []
    declared = any(each.contents.normalised and len(each.contents.table) for each in inputs)
    for each, position, (fractions, _) in zip(inputs, positions, units, strict=True):
        contents, table = each.contents, each.contents.table
        if not fractions.any():
            settled.append(each)
            continue
        if declared and not mixed.any():
            settled.append(each._replace(contents=replace(contents, normalised=True)))
            continue
        scales = (fractions & mixed)[stream[position]]
        factors = np.where(scales[:, None], sizes[position], 1)
        if len(unknown := table.frames[(~(factors.prod(axis=1) > 1) & scales)[table.frames]]):
            at = stream[position[unknown[0]]]
            other = next(i for i, (_, pixels) in zip(inputs, units, strict=True) if pixels[at])
            raise InputError(
                f"{each.title} is in fractions of the image and {other.title} is in pixels, but no "
                f"input gives the size of image {contents.images[unknown[0]].id!r}; give --frames "
                "a COCO file with each image's width and height, or --config with `geometry.size`"
            )
        if scales.any():
            warnings.append(f"{each.title} is in fractions of the image, so its boxes were scaled")
        # Fractions fit an image of any size, so the one that it states must not scale them again.
        unsized = zip(contents.images, fractions[stream[position]], strict=True)
        images = [image._replace(size=None) if is_so else image for image, is_so in unsized]
        table = scaled(table, factors)
        settled.append(each._replace(contents=replace(contents, images=images, table=table)))
    return settled


def _units(given: Input, stream: I64, names: Sequence[str]) -> tuple[Bools, Bools]:
    """By stream: whether its boxes are taken for fractions, and whether they are pixels."""
    table, count = given.contents.table, len(names) + 1
    if given.contents.normalised or not len(table):
        return np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    of_row, votes = stream[table.frames], fraction_votes(envelopes(table.boxes))
    small, large = (np.bincount(of_row[v], minlength=count) for v in votes)
    small[-1] = large[-1] = 0
    fractions = small > MAJORITY * large
    pixels = (large > 0) & ~fractions
    for at in np.flatnonzero(fractions).tolist() if given.geometry else ():
        fractions[at] = given.geometry and given.geometry(names[at]).leaves_unit_open
    return fractions, pixels
