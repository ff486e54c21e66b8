"""Turns the settings of TLS and SASL into a Kafka client's options."""

import ssl
from typing import Any

from streamfuse.bus.kafka.tokens import Tokens
from streamfuse.bus.settings import Sasl, Tls
from streamfuse.bus.token_sources import client_credentials, msk_iam
from streamfuse.core.errors import InputError


def login(tls: Tls | bool, sasl: Sasl | None) -> dict[str, Any]:
    """Reads the files each time, so a new connection picks up rotated secrets."""
    protocol = ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT")
    options: dict[str, Any] = {"security_protocol": protocol}
    if tls:
        options["ssl_context"] = _context(Tls() if tls is True else tls)
    if sasl is None:
        return options
    if sasl.username is not None:
        options["sasl_mechanism"], options["sasl_plain_username"] = sasl.mechanism, sasl.username
        return options | {"sasl_plain_password": sasl.secret("password")}
    if sasl.region and not tls:
        raise InputError("AWS_MSK_IAM works only over TLS; set `tls: true`")
    source = msk_iam(sasl.region) if sasl.region else client_credentials(sasl)
    tokens = Tokens(source, sasl.extensions or {})
    return options | {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens}


def _context(tls: Tls) -> ssl.SSLContext:
    setting = f"ca_file {tls.ca_file}"
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            setting = f"cert_file {tls.cert_file} with its key and key password"
            # Always some password, or OpenSSL would ask for one on the terminal.
            context.load_cert_chain(tls.cert_file, tls.key_file, tls.secret("key_password"))
    except OSError as error:
        cause = "wrong content" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"cannot use kafka.tls.{setting}: {cause}") from None
    return context
