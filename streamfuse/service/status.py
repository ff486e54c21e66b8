"""What the worker tells the outside. The HTTP thread reads it, so parts are replaced whole."""

import time
from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Gauges:
    """Measured about once a second. Dictionaries go by source."""

    shards: int = 0
    streams: int = 0
    quiet_streams: int = 0
    open_frames: int = 0
    corrupt_partitions: int = 0
    misplaced_sources: int = 0
    lag: dict[str, int] = field(default_factory=dict)
    least_weight: dict[str, float] = field(default_factory=dict)
    mean_weight: dict[str, float] = field(default_factory=dict)
    silent_streams: dict[str, int] = field(default_factory=dict)
    unmatched_streams: dict[str, int] = field(default_factory=dict)


@dataclass
class Status:
    """`counts` is keyed by a counter's name followed by its label values."""

    counts: Counter[tuple[str, ...]] = field(default_factory=Counter)
    gauges: Gauges = Gauges()
    joined: bool = False
    stopping: bool = False
    beat: float = field(default_factory=time.monotonic)
