"""Turns the Kafka settings into what a client needs to log in."""

from streamfuse.bus.kafka.clients import Access
from streamfuse.bus.login import login
from streamfuse.service.settings.schema import Kafka


def access(kafka: Kafka) -> Access:
    options = {"bootstrap_servers": kafka.bootstrap_servers, "client_id": kafka.group}
    limits = {"connections_max_idle_ms": round(1000 * kafka.max_idle)}
    if kafka.max_request_bytes:
        limits["max_request_size"] = kafka.max_request_bytes
    return {**options, **limits, **login(kafka.tls, kafka.sasl)}
