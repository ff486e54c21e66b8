"""A cache that is bounded in bytes, for values as large as a message makes them."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

# An entry counts as at least this, which also bounds their number.
ENTRY_BYTES = 16 << 10


class Cache(dict[Key, Value]):
    """Emptied when it is full, so that a hit costs no more than a dictionary's."""

    def __init__(self, most_bytes: int = 16 << 20) -> None:
        self._most, self._used = most_bytes, 0

    def put(self, key: Key, value: Value, size: int = 0) -> Value:
        size = max(size, ENTRY_BYTES)
        if self._used + size > self._most:
            self.clear()
            self._used = 0
        self[key] = value
        self._used += size
        return value
