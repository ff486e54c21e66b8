"""NVIDIA DeepStream's minimal schema, as nvmsgconv writes it."""

from msgspec import field

from streamfuse.core.labels import DEFAULT_LABEL
from streamfuse.wire.decoding import BadRecord, Parser, float32
from streamfuse.wire.formats.interface import Format, Struct, Translated, nanoseconds
from streamfuse.wire.messages import MAX_TEXT, Message, Text, Whole
from streamfuse.wire.redaction import redacted_text

# Sections that end in a number which is not the confidence.
_VECTORS = "embedding|", "SV3DT|"
# The confidence of a box that only the tracker holds.
_TRACKED = -0.1


class DeepStream(Struct):
    objects: list[str]
    stream: Text | Whole | None = field(default=None, name="sensorId")
    id: Whole | None = None
    timestamp: str | None = field(default=None, name="@timestamp")

    def translate(self, unscored: float) -> Translated:
        boxes: list[float] = []
        scores, labels = [], []
        # An object of a type that nvmsgconv does not know is an empty string.
        for text in filter(None, self.objects):
            try:
                _, left, top, right, bottom, rest = text.split("|", 5)
                boxes += float(left), float(top), float(right), float(bottom)
            except ValueError:
                shown = redacted_text(text)[:80]
                cause = f"the object {shown!r} is not track|left|top|right|bottom|label"
                raise BadRecord("invalid", cause) from None
            label, _, sections = rest.partition("|")
            labels.append(label[:MAX_TEXT] or DEFAULT_LABEL)
            scores.append(_confidence(sections, unscored))
        message = Message(
            frame=self.id,
            time_ns=nanoseconds(self.timestamp),
            boxes=float32(boxes),
            scores=float32(scores),
            labels=[*labels],
        )
        if len(scores) == len(self.objects):
            return message, None, None
        return message, None, [at for at, text in enumerate(self.objects) if text]


def _confidence(sections: str, unscored: float) -> float:
    """It ends the attributes, or a pose that follows them."""
    for section in reversed(f"|{sections}".split("|#|")):
        if not section.startswith(_VECTORS):
            try:
                confidence = float(section.rpartition("|")[2])
            except ValueError:
                continue
            return unscored if abs(confidence - _TRACKED) < 1e-7 else confidence
    return unscored


FORMAT = Format(Parser(DeepStream).parse, sends_empty_frames=False)
