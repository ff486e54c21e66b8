"""Our own message."""

from typing import Any, cast

import msgspec

from streamfuse.wire.decoding import BadRecord, Parser
from streamfuse.wire.formats.interface import (
    Parse,
    Said,
    Struct,
    Surplus,
    SurplusParser,
    Translated,
    format_of,
)
from streamfuse.wire.fused import FusedMessage
from streamfuse.wire.messages import ROW_LENGTHS, Message, Number, WholeMessage
from streamfuse.wire.surplus import declared, others

# The rest of a fused message, or of a recording's line, is about another run, and not the frame.
_KNOWN = declared(WholeMessage) | declared(FusedMessage) | {"arrival_ns"}
_FURTHER = declared(WholeMessage) - declared(Message)


class _Shaped(Message, kw_only=True):
    """One whose `boxes` are of another shape, or absent beside such."""

    boxes: list[list[Number]] | None = None  # type: ignore[assignment]
    oriented_boxes: msgspec.Raw = cast(msgspec.Raw, b"")
    boxes_3d: msgspec.Raw = cast(msgspec.Raw, b"")

    @property
    def is_shaped(self) -> bool:
        if self.boxes is None:
            return bool(self.oriented_boxes or self.boxes_3d)
        return any({*map(len, self.boxes)} == {length} for length in ROW_LENGTHS)


class _Ours(Struct):
    message: Message

    @property
    def stream(self) -> str | int | None:
        return self.message.stream

    def translate(self, unscored: float) -> Translated:
        return self.message, None, None

    def describe(self, document: Any) -> Said:
        fields = others(document, _KNOWN)
        said: Said = {
            "fields": fields,
            "boxes": None if self.message.boxes else document.get("boxes"),
        }
        for name in sorted(document.keys() & _FURTHER):
            if name == "fields" and isinstance(its := document[name], dict):
                fields |= others(its, ())
            elif name != "fields" and isinstance(document[name], list | bytes):
                said[name] = document[name]
            elif document[name] is not None:
                # What is no list does not go by box, so it is the frame's own.
                fields[name] = document[name]
        return said


_parse_upright, _parse_shaped = Parser(Message).parse, Parser(_Shaped).parse


def _parse_open(value: bytes | None) -> Message:
    try:
        return _parse_upright(value)
    except BadRecord as error:
        try:
            shaped = _parse_shaped(value)
        except BadRecord:
            raise error from None
        if not shaped.is_shaped:
            raise
    shaped.boxes = []
    return shaped


def _parser() -> Parse:
    return SurplusParser(
        Message, parse_open=_parse_open, surplus=lambda its, whole: Surplus(_Ours(its), whole)
    ).parse


FORMAT = format_of(_parser)
