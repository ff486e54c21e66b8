"""What the worker tells the outside. The HTTP thread reads it, so parts are replaced whole."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from streamfuse.core.histogram import Histogram

if TYPE_CHECKING:
    from streamfuse.streaming.engine import Step

# By a gauge's name, then by its label values. Measured about once a second.
Gauges = dict[str, dict[tuple[str, ...], float]]


@dataclass
class Status:
    """`counts` and `histograms` are keyed by a metric's name followed by its label values.

    Attributes:
        about: the model's id and the method.
        sampler: while somebody watches, it is shown each step that is published.
        refused_change: the settings or the model on disk are not those in use.
        checkpointed: the time of the last checkpoint in milliseconds, and the topics' ids then.
    """

    counts: Counter[tuple[str, ...]] = field(default_factory=Counter)
    histograms: defaultdict[tuple[str, ...], Histogram] = field(
        default_factory=lambda: defaultdict(Histogram)
    )
    gauges: Gauges = field(default_factory=dict)
    about: Mapping[str, str] = field(default_factory=dict)
    sampler: Callable[["Step"], None] | None = None
    refused_change: bool = False
    checkpointed: tuple[int, Mapping[str, str]] = (0, {})
    joined: bool = False
    stopping: bool = False
    beat: float = field(default_factory=time.monotonic)
