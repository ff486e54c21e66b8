"""Attributes, masks and key points: their forms, how they move, and how they merge."""

from streamfuse.core.masks import (
    bitmap_of_mask,
    checked_mask,
    checked_masks,
    mask_of_bitmap,
    mask_of_polygons,
    polygons_of_mask,
)
from streamfuse.details.moving import moved

__all__ = [
    "bitmap_of_mask",
    "checked_mask",
    "checked_masks",
    "mask_of_bitmap",
    "mask_of_polygons",
    "moved",
    "polygons_of_mask",
]
