"""What alignment knows of one stream.

A frame's *key* is `epoch * SPAN + id`, so one comparison orders frames across restarts.
"""

from math import inf

import msgspec

from streamfuse.records import Record

SPAN = 1 << 64
NOTHING = -1


class OpenFrame(msgspec.Struct, gc=False):
    """`opened` (a time) and `turn` (a count) never fall from one frame to the next in a stream."""

    records: list[Record | None]
    awaited: int
    opened: float
    turn: int


class Voice:
    """One source on one stream.

    Attributes:
        shown: by partition, the highest key read there.
        heard: when it last spoke, in time or not.
        owing_since: when a frame first timed out on it; void once it has been heard since.
        silenced: when it was found silent; void likewise.
        began: its first key, or its first after a far jump.
        matched: the last partial frame that it shared with another source.
        alone: its records since `began` that were late or met no other source's.
    """

    __slots__ = (
        "alone",
        "began",
        "covers",
        "heard",
        "keyed",
        "matched",
        "owing_since",
        "shown",
        "silenced",
        "time_ns",
    )

    def __init__(self, covers: bool) -> None:
        self.covers = covers
        self.shown: dict[int, int] = {}
        self.keyed = True
        self.heard = self.owing_since = self.silenced = -inf
        self.time_ns: int | None = None
        self.began = self.matched = NOTHING
        self.alone = 0

    @property
    def latest(self) -> int:
        return max(self.shown.values(), default=NOTHING)

    @property
    def silent(self) -> bool:
        return self.silenced > self.heard


class Stream:
    """Attributes:
    base: the key of id 0 in the newest epoch.
    front: the highest key so far; `former_front` is the highest of the epoch before.
    closed: the key of the last frame closed; `whole` is the last that every source was in.
    keys: those of the open frames, in order.
    suspects: (source, record) for ids that jumped, until more records tell what to make of it.
    phases: for matching by time, by block of frames: the phase, and how many records set it.
    firsts: by key, when the first record of some recent frames came.
    wake: no mark before this time can close its first open frame.
    """

    __slots__ = (
        "base",
        "closed",
        "covered",
        "first_base",
        "firsts",
        "former_front",
        "frames",
        "front",
        "keys",
        "name",
        "phases",
        "shard",
        "stamp",
        "suspects",
        "voices",
        "wake",
        "whole",
    )

    def __init__(self, name: str, shard: int, epoch: int, voices: list[Voice]) -> None:
        self.name, self.shard, self.voices = name, shard, voices
        self.covered = sum(voice.covers for voice in voices)
        self.base = self.first_base = epoch * SPAN
        self.front = self.former_front = self.closed = self.whole = NOTHING
        self.keys: list[int] = []
        self.frames: dict[int, OpenFrame] = {}
        self.suspects: list[tuple[int, Record]] = []
        self.phases: dict[int, tuple[float, int]] = {}
        self.firsts: dict[int, float] = {}
        self.stamp = 0
        self.wake = -inf

    @property
    def heard(self) -> float:
        return max(voice.heard for voice in self.voices)

    @property
    def oldest_base(self) -> int:
        """The base of the oldest epoch that can still take a frame."""
        return max(self.first_base, base_of(self.closed))

    def has_matched(self, voice: Voice) -> bool:
        return max(voice.matched, self.whole) >= voice.began


def base_of(key: int) -> int:
    return key - key % SPAN
