"""Takes details out of a fused message that is too large for its topic."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from streamfuse.core.details import KINDS
from streamfuse.wire.fused import FusedMessage

# A detail of more bytes, such as an embedding or a mask, goes before any plate's text does.
BULKY = 128
# Room for `omitted` itself, and what the null or the brackets left in a detail's place take.
NOTE_BYTES, LEFT_BYTES = 128, 4


class _Detail(NamedTuple):
    """They sort in the order in which they go: the bulky first, and from the worst box upward."""

    small: bool
    rank: int
    saved: int
    kind: str
    name: str


def shed(message: FusedMessage, most: int, encode: Callable[[Any], bytes]) -> bytes:
    """Encoded in `most` bytes, or else without any details. `omitted` counts what it lost."""
    if len(value := encode(message)) <= most:
        return value
    excess, omitted = len(value) + NOTE_BYTES - most, Counter[str]()
    # They are shared with the records and with the frames that follow.
    message.attributes = message.attributes and [*map(dict, message.attributes)]
    for detail in sorted(_details(message, encode)):
        if excess <= 0:
            break
        column = getattr(message, detail.kind)
        if detail.kind == "attributes":
            del column[-detail.rank][detail.name]
        else:
            column[-detail.rank] = None
        excess -= detail.saved
        omitted[detail.kind] += 1
    for kind in KINDS:
        if not any(getattr(message, kind) or ()):
            setattr(message, kind, None)
    message.omitted = dict(omitted) or None
    if len(value := encode(message)) > most and message.fields:
        omitted["fields"] = sum(map(len, message.fields.values()))
        message.fields, message.omitted = None, dict(omitted)
        return encode(message)
    return value


def _details(message: FusedMessage, encode: Callable[[Any], bytes]) -> Iterator[_Detail]:
    for kind in KINDS:
        for row, entry in enumerate(getattr(message, kind) or ()):
            parts = {"": entry} if entry else {}
            if kind == "attributes":
                parts = {name: {name: its} for name, its in entry.items()}
            for name, part in parts.items():
                size = len(encode(part))
                yield _Detail(size <= BULKY, -row, size - LEFT_BYTES, kind, name)
