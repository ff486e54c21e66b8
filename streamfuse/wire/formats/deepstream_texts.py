"""The objects of DeepStream's minimal schema, a column at a time, which Python does far sooner."""

from collections.abc import Sequence
from itertools import repeat, zip_longest

import msgspec

from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.redaction import redacted_text

# Sections that end in a number which is not the confidence.
_VECTORS = "embedding|", "SV3DT|"
# A track's id, four edges and a label. What follows them is the object's sections.
_PARTS = 6
_COLUMNS = list[list[float]]


class Texts:
    """`bare` says that no object's sections have more than a confidence."""

    def __init__(self, texts: list[str]) -> None:
        rows = [text.split("|", _PARTS) for text in texts]
        columns: list[Sequence[str]] = [*zip_longest(*rows, fillvalue="")]
        columns += [[""] * len(rows)] * (_PARTS + 1 - len(columns))
        self.ids, *edges, self.labels, self.sections = columns
        try:
            if rows and min({*map(len, rows)}) < _PARTS:
                raise ValueError
            self.edges = _floats(edges)
        except ValueError:
            raise _refusal(texts) from None
        self.scores: Sequence[float | None]
        try:
            [self.scores] = _floats([[*map(str.lstrip, self.sections, repeat("#|"))]])
            self.bare = True
        except ValueError:
            self.scores = [*map(_confidence, self.sections)]
            self.bare = not any(self.sections)


def _floats(columns: list[Sequence[str]]) -> list[list[float]]:
    try:
        return msgspec.convert(columns, _COLUMNS, strict=False)
    except msgspec.ValidationError:
        # Half as fast, but it also takes numbers that JSON would not, such as .5.
        return [[*map(float, column)] for column in columns]


def _refusal(texts: list[str]) -> BadRecord:
    """It names the first object at fault."""
    for text in texts:
        try:
            _, left, top, right, bottom, _ = text.split("|", _PARTS - 1)
            float(left), float(top), float(right), float(bottom)
        except ValueError:
            break
    shown = redacted_text(text)[:80]
    return BadRecord("invalid", f"the object {shown!r} is not track|left|top|right|bottom|label")


def _confidence(sections: str) -> float | None:
    """It ends the attributes, or a pose that follows them."""
    # A bar comes before each #, except where SV3DT follows the confidence.
    for section in reversed(sections.split("#|")) if sections else ():
        if not section.startswith(_VECTORS):
            try:
                return float(section.removesuffix("|").rpartition("|")[2])
            except ValueError:
                continue
    return None
