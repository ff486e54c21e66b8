"""The settings file. Environment variables such as STREAMFUSE_KAFKA__GROUP override it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from streamfuse.bus.settings import Sasl, SchemaRegistry, Section, Tls
from streamfuse.bus.topology import Topology
from streamfuse.core.errors import InputError
from streamfuse.core.options import Fusion, ShapeName
from streamfuse.model.format import Model
from streamfuse.service.settings.sources import SourceSettings, Topic
from streamfuse.service.settings.streams import Overrides, Score
from streamfuse.shapes.geometry import Floor
from streamfuse.streaming.patterns import ByStream
from streamfuse.streaming.timing import Duration, OpenLimits, StreamTiming, Timing
from streamfuse.wire.decoding import MessageLimits
from streamfuse.wire.passing import TRACE_HEADERS

Kind = Literal["attributes", "masks", "keypoints"]


def _servers(servers: str | list[str]) -> str:
    listed = servers.split(",") if isinstance(servers, str) else servers
    for server in (listed := [server.strip() for server in listed]) or [""]:
        host, _, port = server.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 1 << 16) or {*"/@ "} & {*host}:
            # Not quoted: a URL may hold a password.
            raise ValueError("give each server as host:port, such as localhost:9092")
    return ",".join(listed)


class Kafka(Section):
    """The cluster, and what a deployment keeps there.

    Attributes:
        bootstrap_servers: the brokers, as `host:port` or a list of such.
        group: names the deployment, its consumer group and its own topics.
        start: where a first run starts. Later runs go on from their checkpoints.
        shards: the partitions of a new state topic, and so the most replicas that get work.
        copartitioned: each replica reads only the partitions of its own shards.
        session_timeout: how long a dead replica keeps its shards.
        checkpoint_every: bounds the work that is redone after a crash. It stretches up to fourfold
            while checkpoints are slow.
        tls: `true` to trust the system's authorities, or a section.
        max_request_bytes: the largest request that is sent to a broker.
        max_idle: when an idle connection is closed. Keep it below any gateway's limit.
    """

    bootstrap_servers: Annotated[str | list[str], NoDecode, AfterValidator(_servers)]
    group: Topic = "streamfuse"
    start: Literal["latest", "earliest"] = "latest"
    shards: Annotated[int, Field(ge=1)] = 12
    copartitioned: bool = False
    session_timeout: Duration = 10.0
    checkpoint_every: Duration = 5.0
    tls: Tls | bool = False
    sasl: Sasl | None = None
    max_request_bytes: Annotated[int, Field(ge=1 << 16)] | None = None
    max_idle: Duration = 540.0
    schema_registry: SchemaRegistry | None = None

    @property
    def state_topic(self) -> str:
        return f"{self.group}.state"

    @property
    def dead_letter_topic(self) -> str:
        return f"{self.group}.dead-letters"


class Output(Section):
    """What is published.

    Attributes:
        topic: the topic of the fused frames.
        format: how they are encoded.
        min_score: boxes with a lower score are not published. Tracks and weights still see them.
        details: the details of a box that are fused and published.
        fields: a frame's own fields that are passed on, as shell patterns.
        headers: the Kafka headers that are passed on.
        offsets: `fields` also gives the `kafka` partition and offset of each source's record.
        redact: URLs lose their logins and tokens, and fields named like secrets are left out.
    """

    topic: Topic
    format: Literal["msgpack", "json"] = "msgpack"
    min_score: Score = 0.0
    details: tuple[Kind, ...] = get_args(Kind)
    fields: tuple[str, ...] = ("*",)
    headers: tuple[str, ...] = TRACE_HEADERS
    offsets: bool = False
    redact: bool = True


@dataclass(frozen=True, kw_only=True)
class Limits(MessageLimits, OpenLimits):
    """What one message may hold, and what one replica keeps."""


class Http(Section):
    """The service's web server.

    Attributes:
        host, port: where metrics and probes are served. Port 0 takes any free port.
        live: who may see the live page.
    """

    host: str = "0.0.0.0"
    port: Annotated[int, Field(ge=0, lt=1 << 16)] = 9464
    live: Literal["loopback", "open", "off"] = "loopback"


class Metrics(Section):
    """What the metrics say of single streams.

    Attributes:
        streams: the streams that get series of their own, as shell patterns.
        max_streams: the most such streams on a replica.
        transient: the streams that end on purpose, so that their silence is no fault.
    """

    streams: tuple[str, ...] = ()
    max_streams: Annotated[int, Field(ge=1)] = 100
    transient: tuple[str, ...] = ()


class Log(Section):
    """What goes to stderr.

    Attributes:
        level: the lowest level that is logged.
        format: `auto` is `text` on a terminal, and otherwise `json`.
    """

    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["auto", "json", "text"] = "auto"


class Settings(BaseSettings):
    """The settings of `streamfuse run`.

    Attributes:
        sources: the detectors, by name.
        model: a file from `streamfuse fit`.
        streams: what differs on some streams, by name or shell pattern.
    """

    model_config = SettingsConfigDict(
        env_prefix="STREAMFUSE_",
        env_nested_delimiter="__",
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        validate_default=False,
    )

    # Whether it must say all that reading the topics takes.
    complete: ClassVar[bool] = True

    kafka: Kafka
    sources: Annotated[dict[str, SourceSettings], Field(min_length=1)]
    output: Output
    model: Path | None = None
    fusion: Fusion = Fusion()
    alignment: Timing = Timing()
    streams: dict[str, Overrides] = {}
    floor: Floor | None = None
    limits: Limits = Limits()
    http: Http = Http()
    metrics: Metrics = Metrics()
    log: Log = Log()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @property
    def topics(self) -> dict[str, dict[int, str]]:
        """By input topic, its sources by number. They are numbered in the order of their names."""
        found: dict[str, dict[int, str]] = {}
        for number, name in enumerate(sorted(self.sources)):
            found.setdefault(self.sources[name].topic, {})[number] = name
        return found

    def source_from(self, topic: str) -> str | None:
        return next(each.source_from for each in self.sources.values() if each.topic == topic)

    def senders(self, topic: str) -> dict[str, dict[int, str]]:
        """A topic's sources, by the id in their records. That is "" without `source_from`."""
        found: dict[str, dict[int, str]] = {}
        for number, name in self.topics[topic].items():
            source = self.sources[name]
            id = (source.source_id or name) if source.source_from else ""
            found.setdefault(id, {})[number] = name
        return found

    def guesses_unit(self, stream: str, name: str) -> bool:
        """Whether it is left to the service to tell fractions of the image from pixels."""
        return not self.floor and self.sources[name].geometry_of(stream).leaves_unit_open

    @property
    def model_paths(self) -> list[Path]:
        paths = self.model, *(given.get("model") for given in self.streams.values())
        return [path for path in dict.fromkeys(paths) if path]

    @property
    def shape(self) -> ShapeName:
        """Only `with_shapes` makes it that of a model."""
        return "floor" if self.floor else self.fusion.shape or "box"

    def with_shapes(self, models: Mapping[Path | None, Model]) -> Self:
        """With `fusion.shape` set wherever a model's is not the upright box."""
        of_models = {path: model.shape for path, model in models.items()}
        if self.floor or self.fusion.shape or {*of_models.values()} <= {"box"}:
            return self
        streams = {}
        for pattern, given in self.streams.items():
            shape = of_models.get(given.get("model", self.model), "box")
            own = given.get("fusion", {})
            streams[pattern] = given | {"fusion": own | {"shape": own.get("shape") or shape}}
        fusion = replace(self.fusion, shape=of_models.get(self.model, "box"))
        return self.model_copy(update={"fusion": fusion, "streams": streams})

    @property
    def timing(self) -> StreamTiming:
        return StreamTiming([source for _, source in sorted(self.sources.items())], self.alignment)

    def by_stream(self) -> ByStream[Self]:
        """The whole settings that each stream has, with no `streams` of their own."""
        return ByStream(self._with({}), {key: self._with(its) for key, its in self.streams.items()})

    def _with(self, given: Overrides) -> Self:
        sources = dict(self.sources)
        for name, own in given.get("sources", {}).items():
            if name not in sources:
                raise InputError(f"sources.{name} is none of {', '.join(sources)}")
            # Muting a source is an operator's brake, so it holds everywhere.
            muted = sources[name].muted or own.get("muted", False)
            sources[name] = replace(sources[name], **own | {"muted": muted})
        update = {
            "model": given.get("model", self.model),
            "fusion": replace(self.fusion, **given.get("fusion", {})),
            "alignment": replace(self.alignment, **given.get("alignment", {})),
            "output": self.output.model_copy(update=given.get("output")),
        }
        return self.model_copy(update={**update, "sources": sources, "streams": {}})

    @property
    def topology(self) -> Topology:
        kafka, inputs = self.kafka, tuple(self.topics)
        own = self.output.topic, kafka.state_topic, kafka.dead_letter_topic
        return Topology(kafka.group, inputs, *own, None if kafka.copartitioned else kafka.shards)

    @model_validator(mode="after")
    def _topics_differ(self) -> Self:
        uses = {self.kafka.state_topic: "state", self.kafka.dead_letter_topic: "dead letters"}
        named = [(topic, f"sources.{min(names.values())}") for topic, names in self.topics.items()]
        for topic, use in [*named, (self.output.topic, "output")]:
            if uses.setdefault(topic, use) != use:
                raise ValueError(f"{uses[topic]} and {use} share the topic {topic!r}")
        return self

    @model_validator(mode="after")
    def _shared_topics_tell_their_sources(self) -> Self:
        for topic, names in self.topics.items():
            for one, other in combinations(names.values(), 2):
                a, b = self.sources[one], self.sources[other]
                both = f"sources.{one} and sources.{other} share the topic {topic!r}"
                if a.source_from != b.source_from:
                    raise ValueError(f"{both}, so they need the same `source_from`")
                if (a.source_from or "").startswith("field:") and a.avro_schema != b.avro_schema:
                    raise ValueError(f"{both} by a field, so they need the same `avro_schema`")
                if a.source_from and (a.source_id or one) != (b.source_id or other):
                    continue
                ours, theirs = a.stream_aliases.keys(), b.stream_aliases.keys()
                if not (ours and theirs) or ours & theirs or a.stream or b.stream:
                    raise ValueError(
                        f"{both}, so each needs `stream_aliases` for streams of its own, or "
                        + ("its own `source_id`" if a.source_from else "a `source_from`")
                    )
                if (a.format, a.stream_from) != (b.format, b.stream_from):
                    raise ValueError(f"{both}, so they need the same `format` and `stream_from`")
                if (a.paths, a.avro_schema) != (b.paths, b.avro_schema):
                    raise ValueError(f"{both}, so they need the same `paths` and `avro_schema`")
        return self

    @model_validator(mode="after")
    def _sources_are_complete(self) -> Self:
        self._check_fusable()
        for name, source in self.sources.items():
            if self.complete:
                _ = source.own_schema  # Read now, so that a change with a bad one is refused.
            if source.paths and source.format != "custom":
                raise ValueError(f"sources.{name}.paths needs `format: custom`")
            if self.complete and source.format == "custom" and not source.paths:
                raise ValueError(f"sources.{name} needs `paths`; `streamfuse doctor` proposes them")
            if self.complete and source.by_time(self.alignment) and self.alignment.fps is None:
                raise ValueError(f"sources.{name} is matched by time, which needs alignment.fps")
            calibrated = [each for each in source.geometries if each.matrix is not None]
            if self.floor and not (calibrated and all(each.size for each in calibrated)):
                raise ValueError(
                    f"sources.{name}.geometry: a floor needs `size`, and `homography` or `points`"
                )
        return self

    @model_validator(mode="after")
    def _every_pattern_can_be_used(self) -> Self:
        for pattern, given in self.streams.items():
            try:
                self._with(given)._check_fusable()
            except (InputError, ValueError) as error:
                raise ValueError(f"streams.{pattern}: {error}") from None
        for first, later in combinations(self.streams, 2):
            if "*" in later and not {*"?["} & {*first, *later} and fnmatchcase(later, first):
                raise ValueError(
                    f"streams.{later} is never used, since {first!r} comes first and fits all of "
                    "its streams; put the narrower pattern first"
                )
        return self

    def _check_fusable(self) -> None:
        if all(source.muted for source in self.sources.values()):
            raise ValueError("every source is muted, which leaves nothing to fuse")
        if self.fusion.shape == "floor" and not self.floor:
            raise ValueError("fusion.shape is floor, which needs `floor.radius`")
        if self.floor and self.fusion.shape not in (None, "box", "floor"):
            raise ValueError("a `floor` is made from upright boxes, so leave out fusion.shape")
