"""The objects of DeepStream's minimal schema, with their numbers read a column at a time."""

from streamfuse.wire.decoding import BadRecord, converter
from streamfuse.wire.redaction import redacted_text

# Sections that end in a number which is not the confidence.
_VECTORS = "embedding|", "SV3DT|"
# A track's id, four edges and a label. What follows them is the object's sections.
_PARTS = 6
_as_floats = converter(list[float])


class Texts:
    """`edges` go box by box. `bare` says that no object's sections have more than a confidence."""

    __slots__ = "bare", "edges", "ids", "labels", "scores", "sections"

    def __init__(self, texts: list[str], unscored: float) -> None:
        ids, labels, rests = [], [], []
        edges: list[str] = []
        try:
            for text in texts:
                if len(parts := text.split("|", _PARTS)) == _PARTS:
                    parts.append("")
                id, left, top, right, bottom, label, sections = parts
                edges += left, top, right, bottom
                ids.append(id)
                labels.append(label)
                rests.append(sections)
            self.edges = _floats(edges)
        except ValueError:
            raise _refusal(texts) from None
        self.ids, self.labels, self.sections = ids, labels, rests
        if not any(rests):
            self.scores, self.bare = [unscored] * len(rests), True
            return
        try:
            self.scores, self.bare = _floats([rest.lstrip("#|") for rest in rests]), True
        except ValueError:
            self.scores, self.bare = [_confidence(rest, unscored) for rest in rests], False


def _floats(texts: list[str]) -> list[float]:
    try:
        numbers: list[float] = _as_floats(texts, "its numbers")
    except BadRecord:
        # Half as fast, but it also takes numbers that JSON would not, such as .5.
        return [*map(float, texts)]
    return numbers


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


def _confidence(sections: str, unscored: float) -> float:
    """It ends the attributes, or a pose that follows them."""
    # A bar comes before each #, except where SV3DT follows the confidence.
    for section in reversed(sections.split("#|")) if sections else ():
        if not section.startswith(_VECTORS):
            try:
                return float(section.removesuffix("|").rpartition("|")[2])
            except ValueError:
                continue
    return unscored
