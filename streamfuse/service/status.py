"""What the worker tells the outside. The HTTP thread reads it, so parts are replaced whole."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from streamfuse.core.histogram import Histogram
from streamfuse.service.roll import Silence
from streamfuse.streaming.patterns import ByStream

if TYPE_CHECKING:
    from streamfuse.service.live.sampler import Sampler

# By a gauge's name, then by its label values. Measured about once a second.
Gauges = dict[str, dict[tuple[str, ...], float]]
Role = Literal["fused", "muted", "shadow", "unused"]


class About(NamedTuple):
    """How a stream is fused. `model` is an id, or empty. `roles` go by source."""

    model: str = ""
    method: str = ""
    roles: tuple[Role, ...] = ()

    @property
    def labels(self) -> dict[str, str]:
        return {"model": self.model, "method": self.method}


class Failure(NamedTuple):
    """Why the last connection to Kafka ended. If it was `refused`, Kafka did answer."""

    reason: str
    refused: bool


@dataclass
class Status:
    """`counts` and `histograms` are keyed by a metric's name followed by its label values.

    Attributes:
        sampler: while somebody watches, it is shown each step that is published, and the engine.
        refused_change: the settings or the model on disk are not those in use.
        checkpointed: the time of the last checkpoint in milliseconds, and the topics' ids then.
        silences: the streams that are overdue, as last known. They stay while Kafka is away.
        dismissed: those that a viewer has dismissed, until the worker takes them.
        working: it is fetching, and not connecting, joining or restoring.
        answered: the Unix time of Kafka's last answer to that, or of the first try to connect.
        failure: set until there is a connection again.
    """

    counts: Counter[tuple[str, ...]] = field(default_factory=Counter)
    histograms: defaultdict[tuple[str, ...], Histogram] = field(
        default_factory=lambda: defaultdict(Histogram)
    )
    gauges: Gauges = field(default_factory=dict)
    about: ByStream[About] = field(default_factory=lambda: ByStream(About()))
    sampler: "Sampler | None" = None
    refused_change: bool = False
    checkpointed: tuple[int, Mapping[str, str]] = (0, {})
    silences: Mapping[str, Silence] = field(default_factory=dict)
    dismissed: set[str] = field(default_factory=set)
    working: bool = False
    answered: float = field(default_factory=time.time)
    failure: Failure | None = None
    joined: bool = False
    stopping: bool = False
    beat: float = field(default_factory=time.monotonic)

    @property
    def in_use(self) -> dict[str, object]:
        """For a log line: the usual model and method, and those of the patterns that differ."""
        usual, own = self.about.usual.labels, self.about.by_pattern.items()
        others = {pattern: its.labels for pattern, its in own if its.labels != usual}
        return {**usual, "streams": others} if others else {**usual}
