"""Settings that go by a stream's name, or by a shell pattern."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Generic, TypeVar

from streamfuse.wire.urls import without_query

Value = TypeVar("Value")
Other = TypeVar("Other")


def for_stream(by_pattern: Mapping[str, Value], stream: str) -> Value | None:
    """The value for a stream's own name, or else for the first shell pattern that fits it."""
    fitting = (value for pattern, value in by_pattern.items() if fnmatchcase(stream, pattern))
    return by_pattern[stream] if stream in by_pattern else next(fitting, None)


@dataclass(frozen=True)
class ByStream(Generic[Value]):
    """A value for each pattern, and the `usual` one for the streams that none fits."""

    usual: Value
    by_pattern: Mapping[str, Value] = field(default_factory=dict)

    @cached_property
    def pattern_of(self) -> Callable[[str], str | None]:
        """As `for_stream` chooses. A URL without a query stands for all of its queries."""
        own = {pattern: pattern for pattern in self.by_pattern}
        return lru_cache(maxsize=1 << 15)(
            lambda stream: for_stream(own, stream) or for_stream(own, without_query(stream))
        )

    def at(self, pattern: str | None) -> Value:
        return self.usual if pattern is None else self.by_pattern[pattern]

    def of(self, stream: str) -> Value:
        return self.at(self.pattern_of(stream)) if self.by_pattern else self.usual

    def values(self) -> list[Value]:
        return [self.usual, *self.by_pattern.values()]

    def map(self, change: Callable[[Value], Other]) -> "ByStream[Other]":
        usual = change(self.usual)
        return ByStream(usual, {pattern: change(v) for pattern, v in self.by_pattern.items()})
