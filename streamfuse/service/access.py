"""Turns the Kafka settings into what a client needs to log in."""

import ssl
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from streamfuse.bus.kafka.clients import Access
from streamfuse.core.errors import InputError
from streamfuse.service.settings.schema import Kafka, Tls


def access(kafka: Kafka) -> Access:
    """Reads the files each time, so a new connection picks up rotated secrets."""
    protocol = ("SASL_" if kafka.sasl else "") + ("SSL" if kafka.tls else "PLAINTEXT")
    options: dict[str, Any] = {
        "bootstrap_servers": kafka.bootstrap_servers,
        "client_id": kafka.group,
        "security_protocol": protocol,
    }
    if kafka.tls:
        options["ssl_context"] = _context(Tls() if kafka.tls is True else kafka.tls)
    if sasl := kafka.sasl:
        options["sasl_mechanism"], options["sasl_plain_username"] = sasl.mechanism, sasl.username
        options["sasl_plain_password"] = _secret(sasl.password, sasl.password_file)
    return options


def _context(tls: Tls) -> ssl.SSLContext:
    setting = f"ca_file {tls.ca_file}"
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            setting = f"cert_file {tls.cert_file} with its key and key password"
            # Always some password, or OpenSSL would ask for one on the terminal.
            password = _secret(tls.key_password, tls.key_password_file)
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
    except OSError as error:
        cause = "wrong content" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"cannot use kafka.tls.{setting}: {cause}") from None
    return context


def _secret(given: SecretStr | None, file: Path | None) -> str:
    if file is None:
        return given.get_secret_value() if given else ""
    try:
        return file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise InputError(f"{file}: cannot read the password: {cause}") from None
