"""Starts and stops clients, with a deadline on every call and errors that name the cause."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

from aiokafka import AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient

from streamfuse.bus.kafka.failover import Client
from streamfuse.core.errors import BusError, DeniedError

# Keyword arguments that every aiokafka client takes: the servers, TLS and SASL. With
# `only_topics` among them, a client asks about no other topic, and has none created.
# Producers alone get `max_request_size`.
Access = Mapping[str, Any]

# Above the time that a cluster takes to elect a controller and then fence a dead broker.
DEADLINE = 20.0
CLOSING_DEADLINE = 2.0

DENIED = (
    errors.ClusterAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TopicAuthorizationFailedError,
)


@contextlib.asynccontextmanager
async def bounded(doing: str, seconds: float = DEADLINE) -> AsyncIterator[None]:
    """Several of aiokafka's calls would otherwise wait for ever on a broker that is gone."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise BusError(f"Kafka did not answer in time while {doing}") from None
    except DENIED as error:
        raise DeniedError(f"Kafka denied access while {doing}: {error}") from None
    except (errors.KafkaError, OSError) as error:
        raise BusError(f"Kafka failed while {doing}: {error}") from None


async def close(client: Any) -> bool:
    """False if the client could not finish its work in time."""
    stopping = asyncio.ensure_future(client.stop() if hasattr(client, "stop") else client.close())
    # Not `wait_for`, which would wait on for a client that ignores being cancelled.
    done, _ = await asyncio.wait([stopping], timeout=CLOSING_DEADLINE)
    return bool(done) and not stopping.cancelled() and stopping.exception() is None


async def start(kind: Any, access: Access, **defaults: Any) -> Any:
    options, servers = {**defaults, **access}, access["bootstrap_servers"]
    only_topics = options.pop("only_topics", None)
    if kind is not AIOKafkaProducer:
        options.pop("max_request_size", None)
    Client.install(client := kind(**options), only_topics)
    try:
        listed = servers if isinstance(servers, str) else ",".join(servers)
        async with bounded(f"connecting to {listed}"):
            await client.start()
    except BusError:
        await close(client)
        raise
    return client


@contextlib.asynccontextmanager
async def connected(kind: Any, access: Access, **defaults: Any) -> AsyncIterator[Any]:
    client = await start(kind, access, **defaults)
    try:
        yield client
    finally:
        await close(client)


def admin(access: Access) -> contextlib.AbstractAsyncContextManager[Any]:
    return connected(AIOKafkaAdminClient, access)
