"""Starts and stops clients, with a deadline on every call and errors that name the cause."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Mapping
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn

from streamfuse.errors import BusError, DeniedError, RefusedError

# Keyword arguments that every aiokafka client takes: the servers, TLS and SASL.
Access = Mapping[str, Any]

DEADLINE = 15.0
CLOSING_DEADLINE = 2.0

_REFUSED_LOGIN = (
    errors.AuthenticationFailedError,
    errors.IllegalSaslStateError,
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
)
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
    try:
        async with bounded(f"connecting to {_servers(access)}"):
            await client.start()
    except BusError as error:
        await close(client)
        raise await _diagnose(access) or error from None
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


async def _diagnose(access: Access) -> BusError | None:
    """aiokafka reports only that it could not start, so connect once more to learn why."""
    secure = {k: v for k, v in access.items() if k.startswith(("ssl_", "sasl_", "security_"))}
    host, port, _ = collect_hosts(access["bootstrap_servers"], randomize=False)[0]
    where = f"Kafka at {host}:{port}"
    try:
        async with asyncio.timeout(5):
            connection = await create_conn(host, port, **secure)
    except ssl.SSLCertVerificationError as error:
        return RefusedError(
            f"{where} has a certificate that is not trusted: {error.verify_message}"
        )
    except ssl.SSLError as error:
        return RefusedError(f"{where} refused the TLS handshake: {error.reason}")
    except _REFUSED_LOGIN as error:
        user, mechanism = access.get("sasl_plain_username"), access.get("sasl_mechanism")
        return RefusedError(f"{where} refused the {mechanism} login of {user!r}: {error}")
    except (errors.KafkaError, ConnectionResetError, asyncio.IncompleteReadError) as error:
        cause = error.__cause__
        if isinstance(cause, ssl.SSLError):
            return RefusedError(f"{where} refused the client certificate: {cause.reason}")
        return BusError(
            f"{where} closed the connection; does it expect other TLS or SASL settings?"
        )
    except OSError as error:
        return BusError(f"cannot reach {where}: {error.strerror or 'no answer'}")
    connection.close()
    return None
