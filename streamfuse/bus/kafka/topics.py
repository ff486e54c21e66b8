"""Looks topics up and creates them."""

import asyncio
from collections.abc import Collection, Mapping
from typing import Any

from aiokafka import errors
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streamfuse.bus.kafka.clients import DEADLINE, bounded
from streamfuse.bus.kafka.metadata import TopicsRequest
from streamfuse.bus.protocol import Topic, counts_of
from streamfuse.bus.topology import BROKER_DEFAULT, Wanted


async def partition_counts(admin: Any) -> dict[str, int]:
    """Of every topic that we may see, which is slow on a large cluster."""
    return counts_of(await describe(admin, None))


async def describe(
    admin: Any, names: Collection[str] | None, seconds: float = DEADLINE
) -> dict[str, Topic]:
    """Those of these topics that exist, and that we may see."""
    async with bounded("looking up topics", seconds):
        response = await admin._send_request(TopicsRequest(names))
    return {
        topic["topic"]: Topic(
            len(partitions),
            "".join(f"{half % (1 << 64):016x}" for half in topic.get("id", {}).values() if half),
            any(partition["leader"] < 0 for partition in partitions),
        )
        for topic in response.to_object()["topics"]
        if (partitions := topic["partitions"])
    }


async def create(admin: Any, wanted: Mapping[str, Wanted]) -> dict[str, str]:
    """Create topics, and wait until they show. Returns the broker's reason for each it refused."""
    if not wanted:
        return {}
    new = [
        NewTopic(name, each.partitions, BROKER_DEFAULT, {}, dict(each.configs))
        for name, each in wanted.items()
    ]
    async with bounded("creating topics"):
        refused = {}
        for name, code, *said in (await admin.create_topics(new)).topic_errors:
            error = errors.for_code(code)
            reason = ": ".join(filter(None, [error.message, *said]))
            if error.retriable:
                raise error(f"{name}: {reason}")
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                refused[name] = reason
        made = wanted.keys() - refused.keys()
        while made and made - (await describe(admin, made)).keys():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return refused


async def configs(admin: Any, topics: Collection[str], *names: str) -> dict[str, dict[str, str]]:
    """By name and then by topic, the settings that we may read."""
    asked = dict.fromkeys(names)
    resources = [ConfigResource(ConfigResourceType.TOPIC, topic, asked) for topic in topics]
    async with bounded("reading topic settings"):
        responses = await admin.describe_configs(resources)
    found: dict[str, dict[str, str]] = {name: {} for name in names}
    for _, _, _, topic, entries in (each for response in responses for each in response.resources):
        for name, value, *_ in entries:
            found[name][topic] = value
    return found
