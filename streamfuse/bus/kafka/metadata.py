"""A metadata request whose answer has the topics' ids, and that creates no topic."""

from collections.abc import Collection
from typing import Any

from aiokafka.protocol import metadata
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
)

_TEXT, _NODES = CompactString("utf-8"), CompactArray(Int32)
_UUID = Schema(("high", Int64), ("low", Int64))


class _Response10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    _BROKER = ("id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT)
    _PARTITION = ("error_code", Int16), ("partition", Int32), ("leader", Int32), ("epoch", Int32)
    _REPLICAS = ("replicas", _NODES), ("isr", _NODES), ("offline_replicas", _NODES)
    _TOPIC = ("error_code", Int16), ("topic", _TEXT), ("id", _UUID), ("is_internal", Boolean)
    _PARTITIONS = "partitions", CompactArray(*_PARTITION, *_REPLICAS, tagged_fields=())
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", CompactArray(*_BROKER, tagged_fields=())),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        (
            "topics",
            CompactArray(*_TOPIC, _PARTITIONS, ("topic_operations", Int32), tagged_fields=()),
        ),
        ("cluster_operations", Int32),
        tagged_fields=(),
    )


class _Request10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 10, _Response10
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _UUID), ("topic", _TEXT), tagged_fields=())),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_operations", Boolean),
        ("include_topic_operations", Boolean),
        tagged_fields=(),
    )


class TopicsRequest(Request[metadata.MetadataRequest_v4 | _Request10]):  # type: ignore[misc]
    """From Kafka 2.8 the answer has each topic's id, in a version that aiokafka lacks."""

    API_KEY = 3

    def __init__(self, topics: Collection[str] | None) -> None:
        self._topics = None if topics is None else list(topics)

    def build(self, version: Any) -> Any:
        if version is _Request10:
            named = None if self._topics is None else [((0, 0), name) for name in self._topics]
            return version(named, False, False, False)
        return version(self._topics, False)
