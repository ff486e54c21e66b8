"""Where OAUTHBEARER tokens come from. Each source blocks, and gives a token and its lifetime."""

import logging
import re
import time
from collections.abc import Callable
from urllib.parse import quote, urlencode

from streamfuse.bus.settings import Sasl
from streamfuse.bus.web import THREAD, Service
from streamfuse.core.errors import BusError, RefusedError
from streamfuse.wire.extras import require

TokenSource = Callable[[], tuple[str, float]]

# In seconds. A token whose lifetime is not stated serves only the logins of the moment.
UNSTATED = 2.0
# OAuth's own words for a refusal. Anything else in an answer might repeat what was sent.
_REFUSAL = re.compile(r"(invalid|unauthorized|unsupported|access)_[a-z_]{1,20}")


def client_credentials(sasl: Sasl) -> TokenSource:
    """OAuth 2.0's grant for a client that acts for itself (RFC 6749, section 4.4)."""
    url, client = str(sasl.token_url), str(sasl.client_id)
    endpoint = Service("the token endpoint", url, sasl.ca_file)
    form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
    sasl.secret("client_secret")  # A file that cannot be read should stop the start.

    def fetch() -> tuple[str, float]:
        login = quote(client, safe=""), quote(sasl.secret("client_secret"), safe="")
        status, answer = endpoint.ask(url, login, urlencode(form).encode())
        if status in (408, 429) or status >= 500:
            raise BusError(f"{endpoint.name} failed with the status {status}")
        token, lifetime = answer.get("access_token"), str(answer.get("expires_in"))
        if status != 200 or not (token and isinstance(token, str)):
            word = _REFUSAL.fullmatch(str(answer.get("error")))
            cause = word[0] if word else f"the status is {status}"
            raise RefusedError(f"{endpoint.name} gave the client {client!r} no token: {cause}")
        return token, float(lifetime) if re.fullmatch(r"[1-9]\d*(\.\d+)?", lifetime) else UNSTATED

    return fetch


def msk_iam(region: str) -> TokenSource:
    """Amazon's signer, with the credentials that its SDK finds."""
    require("msk", "AWS_MSK_IAM")
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

    # At the debug level, these print what a token is made of, and what STS answers.
    for name in "botocore.auth", "botocore.endpoint", "botocore.parsers":
        logging.getLogger(name).addFilter(_not_ours)

    def fetch() -> tuple[str, float]:
        try:
            token, expiry_ms = MSKAuthTokenProvider.generate_auth_token(region)
        except AttributeError:
            # The signer does not check that it found any.
            raise BusError("AWS_MSK_IAM found no AWS credentials") from None
        except Exception as error:
            cause = type(error).__name__
            raise BusError(f"AWS_MSK_IAM cannot use the AWS credentials: {cause}") from None
        return token, expiry_ms / 1000 - time.time()

    return fetch


def _not_ours(record: logging.LogRecord) -> bool:
    return record.threadName != THREAD
