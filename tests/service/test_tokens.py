"""OAUTHBEARER tokens, apart from any broker. test_security.py logs in with them."""

import asyncio
import base64
import logging
import time
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from streamfuse.bus.kafka import tokens
from streamfuse.bus.login import login
from streamfuse.bus.settings import Sasl
from streamfuse.core.errors import BusError, InputError, RefusedError
from streamfuse.wire import extras
from tests.service.web import TokenEndpoint

IAM = {"mechanism": "AWS_MSK_IAM", "region": "eu-west-1"}
OAUTH = {"mechanism": "OAUTHBEARER", "client_id": "a", "token_url": "http://127.0.0.1:1/token"}


def provider(sasl, tls=True):
    return login(tls, Sasl.of(sasl))["sasl_oauth_token_provider"]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(tokens, "time", clock)
    return clock


async def test_a_token_is_shared_then_replaced_and_outlasts_a_failing_endpoint(closing, clock):
    endpoint = closing(TokenEndpoint(100))
    source = provider(endpoint.sasl)
    assert await asyncio.gather(source.token(), source.token()) == 2 * endpoint.tokens
    clock.now = 51
    assert await source.token() == endpoint.tokens[1]
    clock.now, endpoint.failing = 120, 503
    assert await source.token() == endpoint.tokens[1]
    clock.now = 150
    with pytest.raises(BusError, match="failed with the status 503"):
        await source.token()
    clock.now, endpoint.failing = 151, None
    assert await source.token() == endpoint.tokens[2]


async def test_a_rotated_secret_is_read_and_a_wrong_one_is_not_repeated(closing, clock, tmp_path):
    endpoint, file = closing(TokenEndpoint(100)), tmp_path / "secret"
    file.write_text("wrong-horse")
    source = provider(endpoint.sasl | {"client_secret": None, "client_secret_file": file})
    with pytest.raises(RefusedError, match=r"gave the client 'admin' no token: invalid_client$"):
        await source.token()
    file.write_text(endpoint.sasl["client_secret"] + "\n")
    clock.now = 1
    assert await source.token() == endpoint.tokens[0]


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """The SDK finds nothing of this machine's, and asks no host."""
    environment = {"AWS_EC2_METADATA_DISABLED": "true", "HOME": str(tmp_path)}
    environment["BOTO_CONFIG"] = str(tmp_path / "absent")
    monkeypatch.setattr("os.environ", environment)
    return environment


async def test_msk_s_token_is_a_request_signed_with_the_credentials_found(aws, caplog):
    caplog.set_level(logging.DEBUG)
    aws |= {"AWS_ACCESS_KEY_ID": "MADEUP", "AWS_SECRET_ACCESS_KEY": "made-up-secret"}
    aws["AWS_SESSION_TOKEN"] = "made-up-session"
    source = provider(IAM)
    url = urlsplit(base64.urlsafe_b64decode(await source.token() + "==").decode())
    query = {name: value for name, [value] in parse_qs(url.query).items()}
    assert (url.netloc, query["Action"]) == (
        "kafka.eu-west-1.amazonaws.com",
        "kafka-cluster:Connect",
    )
    assert query["X-Amz-Credential"].startswith("MADEUP/")
    assert 400 < source._stale_at - time.monotonic() <= 450
    assert query["X-Amz-Signature"] not in caplog.text
    assert "made-up" not in caplog.text


async def test_msk_says_what_it_lacks(aws, monkeypatch):
    with pytest.raises(BusError, match="found no AWS credentials"):
        await provider(IAM).token()
    with pytest.raises(InputError, match="only over TLS"):
        provider(IAM, tls=False)
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"pip install 'streamfuse\[msk\]'"):
        provider(IAM)


@pytest.mark.parametrize(
    ("sasl", "said"),
    [
        (OAUTH, "one of `client_secret` and `client_secret_file`"),
        (OAUTH | {"password": "horse"}, "OAUTHBEARER takes no `password`"),
        (OAUTH | {"token_url": "https://a:horse@127.0.0.1/"}, "token_url: leave the login out"),
        (OAUTH | {"token_url": "file:///horse"}, "starts with https://"),
        ({"mechanism": "AWS_MSK_IAM"}, "needs `region`"),
        ({"mechanism": "PLAIN", "password": "horse"}, "needs `username`"),
    ],
)
def test_a_login_that_is_not_whole_is_refused_without_its_secret(sasl, said):
    with pytest.raises(InputError, match=said) as caught:
        Sasl.of(sasl)
    assert "horse" not in str(caught.value)
