"""One connection to a broker: how long its login lasts, and why it could not be made."""

import logging
import re
import ssl
import time
from math import inf
from typing import Any

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.admin import SaslAuthenticateRequest
from aiokafka.protocol.fetch import FetchRequest

from streamfuse.bus.kafka.codec import quickened
from streamfuse.core.errors import BusError, RefusedError

# From version 11, a fetcher answers a fetch with what it has. aiokafka looks for a new leader only
# when it is refused, so it would read on from a former leader, and take that for the whole log.
LEADER_ONLY_FETCH = 10
# Shares of a login's lifetime, which is the broker's `connections.max.reauth.ms`.
RENEW, RETIRE = 0.6, 0.9

_REFUSED_LOGIN = (
    errors.AuthenticationFailedError,
    errors.IllegalSaslStateError,
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
)
_TOKEN_REFUSED = re.compile(rb'"status"\s*:\s*"(\w{1,40})"')


def _holds_no_login(record: logging.LogRecord) -> bool:
    return not any(getattr(each, "API_KEY", None) == _LOGIN_KEY for each in record.args or ())


# At the debug level it prints every request, and a program that publishes may have set that.
_LOGIN_KEY = SaslAuthenticateRequest.API_KEY
logging.getLogger("aiokafka.conn").addFilter(_holds_no_login)


class Connection(AIOKafkaConnection):  # type: ignore[misc]
    """It needs a successor from `renew_at`, and must get no request after `retire_at`."""

    renew_at = retire_at = inf

    @property
    def usable(self) -> bool:
        return bool(self.connected()) and time.monotonic() < self.retire_at

    @property
    def busy(self) -> bool:
        return bool(self._requests)

    @property
    def quiet_for(self) -> float:
        return float(time.monotonic() - self._last_action)

    def send(self, request: Any, expect_response: bool = True) -> Any:
        answer = super().send(quickened(request), expect_response)
        return self._log_in(answer) if type(request) is SaslAuthenticateRequest else answer

    async def _log_in(self, answer: Any) -> Any:
        began, response = time.monotonic(), await answer
        # A token is refused by a further challenge, which aiokafka takes for a welcome.
        if self._sasl_mechanism == "OAUTHBEARER" and (
            refusal := _TOKEN_REFUSED.search(response.sasl_auth_bytes or b"")
        ):
            raise errors.SaslAuthenticationFailed(refusal[1].decode())
        if lifetime := getattr(response, "session_lifetime_ms", 0) / 1000:
            self.renew_at, self.retire_at = began + RENEW * lifetime, began + RETIRE * lifetime
        return response

    async def _do_version_lookup(self) -> None:
        await super()._do_version_lookup()
        if offered := self._versions.get(FetchRequest.API_KEY):
            self._versions[FetchRequest.API_KEY] = offered[0], min(offered[1], LEADER_ONLY_FETCH)

    def explain(self, error: Exception) -> BusError:
        where = f"Kafka at {self.host}:{self.port}"
        if isinstance(error, ssl.SSLCertVerificationError):
            why = error.verify_message
            return RefusedError(f"{where} has a certificate that is not trusted: {why}")
        if isinstance(error, ssl.SSLError):
            return RefusedError(f"{where} refused the TLS handshake: {error.reason}")
        if isinstance(error, _REFUSED_LOGIN):
            whose = f" of {user!r}" if (user := self._sasl_plain_username) else ""
            return RefusedError(f"{where} refused the {self._sasl_mechanism} login{whose}: {error}")
        if isinstance(cause := error.__cause__, ssl.SSLError):
            return RefusedError(f"{where} refused the client certificate: {cause.reason}")
        if isinstance(error, OSError) and not isinstance(error, ConnectionResetError):
            return BusError(f"cannot reach {where}: {error.strerror or 'no answer'}")
        return BusError(
            f"{where} closed the connection; does it expect other TLS or SASL settings?"
        )
