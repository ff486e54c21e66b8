"""The tensors of a DL Streamer region: key points, a mask, and others such as an embedding."""

from itertools import repeat
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from streamfuse.core.masks import mask_of_bitmap, polygons_of_mask
from streamfuse.wire.decoding import BadRecord, converted
from streamfuse.wire.formats.interface import Struct


class _Tensor(Struct):
    name: str = ""
    layer_name: str = ""
    format: str = ""
    dims: tuple[Annotated[int, Meta(ge=0)], ...] = ()
    data: list[float] | None = None
    label: str | int = ""
    confidence: list[float] | float | None = None


def take_tensors(
    given: Any, box: list[float], attributes: dict[str, Any]
) -> tuple[list[Any] | None, list[Any] | None]:
    """Its mask and key points, both of which are sent relative to the box. Adds the rest."""
    mask = points = None
    corner, sides = np.array(box[:2]), np.subtract(box[2:], box[:2])
    for tensor in converted(given, list[_Tensor], "`tensors`"):
        name = tensor.name or tensor.layer_name or "tensor"
        if tensor.data and tensor.format == "segmentation_mask":
            # Its `dims` are the columns and then the rows, though its data goes row by row.
            outlines = polygons_of_mask(mask_of_bitmap(_grid(tensor.data, tensor.dims[::-1])))
            mask = [corner + np.reshape(each, (-1, 2)) / tensor.dims * sides for each in outlines]
        elif tensor.data and tensor.format == "keypoints" and tensor.dims[1:] == (2,):
            sure = tensor.confidence if isinstance(tensor.confidence, list) else repeat(1.0)
            places = (corner + _grid(tensor.data, tensor.dims) * sides).tolist()
            points = [(*place, its) for place, its in zip(places, sure, strict=False)]
        elif name != "detection" and tensor.label:
            attributes.setdefault(name, {"label": tensor.label, "confidence": tensor.confidence})
        elif name != "detection" and tensor.data:
            attributes.setdefault(name, tensor.data)
    return mask, points


def _grid(data: list[float], dims: tuple[int, ...]) -> Any:
    if len(dims) != 2 or dims[0] * dims[1] != len(data):
        raise BadRecord("invalid", "a tensor's `data` does not fit its `dims`")
    return np.reshape(data, dims)
