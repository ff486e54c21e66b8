"""Looks topics up and creates them."""

import asyncio
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streamfuse.kafka.clients import bounded

BROKER_DEFAULT = -1


class Wanted(NamedTuple):
    partitions: int = BROKER_DEFAULT
    configs: Mapping[str, str] = {}


async def partition_counts(admin: Any) -> dict[str, int]:
    """Of every topic that we may see: asking for one by name could make the broker create it."""
    async with bounded("listing topics"):
        topics = await admin.describe_topics()
    return {topic["topic"]: len(topic["partitions"]) for topic in topics if topic["partitions"]}


async def create(admin: Any, wanted: Mapping[str, Wanted]) -> dict[str, str]:
    """Create topics, and wait until they show. Returns why, for each that the broker refused."""
    if not wanted:
        return {}
    new = [
        NewTopic(name, each.partitions, BROKER_DEFAULT, {}, dict(each.configs))
        for name, each in wanted.items()
    ]
    async with bounded("creating topics"):
        refused = {}
        for name, code, *_ in (await admin.create_topics(new)).topic_errors:
            error = errors.for_code(code)
            if error.retriable:
                raise error(name)
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                refused[name] = error.message
        while not refused and wanted.keys() - (await partition_counts(admin)).keys():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return refused


async def largest_records(admin: Any, topics: Collection[str]) -> dict[str, int]:
    """Each topic's `max.message.bytes`, where we may read it."""
    setting = {"max.message.bytes": None}
    resources = [ConfigResource(ConfigResourceType.TOPIC, topic, setting) for topic in topics]
    async with bounded("reading topic settings"):
        responses = await admin.describe_configs(resources)
    found = [resource for response in responses for resource in response.resources]
    return {name: int(entries[0][1]) for code, _, _, name, entries in found if entries and not code}
