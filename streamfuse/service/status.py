"""What the worker tells the outside. The HTTP thread reads it, so parts are replaced whole."""

import time
from collections import Counter
from dataclasses import dataclass, field

# By a gauge's name, then by its label values. Measured about once a second.
Gauges = dict[str, dict[tuple[str, ...], float]]


@dataclass
class Status:
    """`counts` is keyed by a counter's name followed by its label values."""

    counts: Counter[tuple[str, ...]] = field(default_factory=Counter)
    gauges: Gauges = field(default_factory=dict)
    joined: bool = False
    stopping: bool = False
    beat: float = field(default_factory=time.monotonic)
