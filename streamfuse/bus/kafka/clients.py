"""Starts and stops clients, with a deadline on every call and errors that name the cause."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

from aiokafka import errors

from streamfuse.bus.kafka.failover import Client
from streamfuse.core.errors import BusError, DeniedError

# Keyword arguments that every aiokafka client takes: the servers, TLS and SASL.
Access = Mapping[str, Any]

DEADLINE = 15.0
CLOSING_DEADLINE = 2.0

DENIED = (
    errors.ClusterAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TopicAuthorizationFailedError,
)


@contextlib.asynccontextmanager
async def bounded(doing: str, seconds: float | None = DEADLINE) -> AsyncIterator[None]:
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


async def start(client: Any, access: Access) -> Any:
    Client.install(client)
    try:
        async with bounded(f"connecting to {_servers(access)}"):
            await client.start()
    except BusError:
        await close(client)
        raise
    return client


@contextlib.asynccontextmanager
async def connected(kind: Any, access: Access, **options: Any) -> AsyncIterator[Any]:
    client = await start(kind(**access, **options), access)
    try:
        yield client
    finally:
        await close(client)


def _servers(access: Access) -> str:
    servers = access["bootstrap_servers"]
    return servers if isinstance(servers, str) else ",".join(servers)
