"""The attributes, key points and masks of a frame's best boxes, cut down to what a glance takes."""

from itertools import islice
from typing import Any

import msgspec
import numpy as np

from streamfuse.core.arrays import I64
from streamfuse.core.batch import Columns
from streamfuse.core.details import KINDS, SOURCE_TRACK_IDS, Mask
from streamfuse.details import polygons_of_mask

MOST_BOXES, MOST_ATTRIBUTES, MOST_ITEMS, LONGEST_TEXT = 20, 6, 4, 40
MOST_POINTS, MOST_POLYGONS, MOST_CORNERS = 150, 4, 60
# Tracing a mask takes time by its runs, which the worker would lose. A frame gets so many bytes.
TRACED = 20_000


class Detail(msgspec.Struct):
    """`box` is a position in its layer. `attributes` are pairs of a name and a text."""

    box: int
    attributes: list[tuple[str, str]]
    keypoints: list[tuple[float, float]]
    polygons: list[list[list[float]]]


def details_of(
    columns: Columns, rows: I64, size: tuple[int, int] | None, in_image: bool
) -> list[Detail]:
    """Key points and masks are of the image, so elsewhere they are left out."""
    if not any(kind in columns for kind in KINDS):
        return []

    def of(kind: str, row: int) -> Any:
        return (
            columns[kind][row] if kind in columns and (in_image or kind == "attributes") else None
        )

    found, budget = [], TRACED
    for box, row in enumerate(rows.tolist()):
        attributes, mask, points = of("attributes", row), of("masks", row), of("keypoints", row)
        budget -= len(mask.counts) if mask else 0
        named = (each for each in (attributes or {}).items() if each[0] != SOURCE_TRACK_IDS)
        detail = Detail(
            box,
            [(_cut(name), brief(value)) for name, value in islice(named, MOST_ATTRIBUTES)],
            [(x, y) for x, y, confidence in (points or ())[:MOST_POINTS] if confidence],
            _outlines(mask, size) if mask and budget >= 0 else [],
        )
        if detail.attributes or detail.keypoints or detail.polygons:
            found.append(detail)
        if len(found) == MOST_BOXES:
            break
    return found


def brief(value: Any, nested: bool = False) -> str:
    """A few words, however large the value is."""
    match value:
        case str():
            return _cut(value)
        case float():
            return f"{value:.6g}"
        case bytes():
            return f"{len(value):,} bytes"
        case list() | tuple() if nested or len(value) > MOST_ITEMS:
            return f"{len(value):,} values"
        case list() | tuple():
            return f"[{', '.join(brief(each, True) for each in value)}]"
        case dict() if nested or len(value) > MOST_ITEMS:
            return f"{len(value):,} fields"
        case dict():
            fields = (f"{brief(name, True)}: {brief(each, True)}" for name, each in value.items())
            return f"{{{', '.join(fields)}}}"
    return _cut(msgspec.json.encode(value, enc_hook=str).decode())


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 1]}…"


def _outlines(mask: Mask, size: tuple[int, int] | None) -> list[list[list[float]]]:
    scale = np.divide(size, mask.size[::-1]) if size else 1
    longest = sorted(polygons_of_mask(mask), key=len, reverse=True)[:MOST_POLYGONS]
    polygons = (np.reshape(each, (-1, 2)) * scale for each in longest)
    return [each[:: 1 + len(each) // MOST_CORNERS].tolist() for each in polygons]
