"""The settings file. Environment variables such as STREAMFUSE_KAFKA__GROUP override it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from streamfuse.alignment.rules import Duration, Habits, OpenLimits, Timing
from streamfuse.options import Fusion, Source
from streamfuse.wire.decoding import MessageLimits


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,230}", name):
        raise ValueError(f"{name!r} is no Kafka name: use letters, digits, '.', '_' and '-'")
    return name


def _servers(servers: str | list[str]) -> str:
    listed = servers.split(",") if isinstance(servers, str) else servers
    for server in (listed := [server.strip() for server in listed]) or [""]:
        host, _, port = server.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 1 << 16) or {*"/@ "} & {*host}:
            # Not quoted: a URL may hold a password.
            raise ValueError("give each server as host:port, such as localhost:9092")
    return ",".join(listed)


Topic = Annotated[str, AfterValidator(_topic)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )


class Tls(Section):
    """Without `ca_file` the system's authorities are trusted. `cert_file` is for mutual TLS."""

    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = None
    key_password_file: Path | None = None


class Sasl(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
    username: str
    password: SecretStr | None = None
    password_file: Path | None = None

    @model_validator(mode="after")
    def _one_password(self) -> Self:
        if (self.password is None) == (self.password_file is None):
            raise ValueError("give one of `password` and `password_file`")
        return self


class Kafka(Section):
    bootstrap_servers: Annotated[str | list[str], NoDecode, AfterValidator(_servers)]
    group: Topic = "streamfuse"
    start: Literal["latest", "earliest"] = "latest"
    shards: Annotated[int, Field(ge=1)] = 12
    copartitioned: bool = False
    session_timeout: Duration = 10.0
    checkpoint_every: Duration = 5.0
    tls: Tls | bool = False
    sasl: Sasl | None = None

    @property
    def state_topic(self) -> str:
        return f"{self.group}.state"

    @property
    def dead_letter_topic(self) -> str:
        return f"{self.group}.dead-letters"


@dataclass(frozen=True, kw_only=True)
class SourceSettings(Source, Habits):
    """One detector: its topic, how it sends, and how it is fused."""

    topic: Topic


class Output(Section):
    topic: Topic
    format: Literal["msgpack", "json"] = "msgpack"


@dataclass(frozen=True, kw_only=True)
class Limits(MessageLimits, OpenLimits):
    """What one message may hold, and what one replica keeps."""


class Http(Section):
    host: str = "0.0.0.0"
    port: Annotated[int, Field(ge=0, lt=1 << 16)] = 9464


class Log(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["auto", "json", "text"] = "auto"


class Settings(BaseSettings):
    """The settings of `streamfuse run`."""

    model_config = SettingsConfigDict(
        env_prefix="STREAMFUSE_",
        env_nested_delimiter="__",
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        validate_default=False,
    )

    kafka: Kafka
    sources: Annotated[dict[str, SourceSettings], Field(min_length=1)]
    output: Output
    model: Path | None = None
    fusion: Fusion = Fusion()
    alignment: Timing = Timing()
    limits: Limits = Limits()
    http: Http = Http()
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

    @model_validator(mode="after")
    def _topics_differ(self) -> Self:
        uses = {self.kafka.state_topic: "state", self.kafka.dead_letter_topic: "dead letters"}
        named = [(source.topic, f"sources.{name}") for name, source in self.sources.items()]
        for topic, use in [*named, (self.output.topic, "output")]:
            if uses.setdefault(topic, use) != use:
                raise ValueError(f"{uses[topic]} and {use} share the topic {topic!r}")
        return self
