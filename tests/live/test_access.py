import time

import pytest
from aiohttp import web

from streamfuse.service.live import routes
from streamfuse.service.live.gate import stranger

PATHS = "/", "/live/main.js", "/live/streams", "/live/frame?stream=cam"


@pytest.mark.parametrize(
    ("peer", "host", "served"),
    [
        ("127.0.0.1", "localhost:9464", True),
        ("127.0.0.1", "LOCALHOST", True),
        ("127.0.0.1", "127.0.0.1:1", True),
        ("::1", "[::1]:9464", True),
        ("::ffff:127.0.0.1", "localhost", True),
        ("192.0.2.7", "localhost", False),
        ("::ffff:192.0.2.7", "localhost", False),
        (None, "localhost", False),
        ("127.0.0.1", "example.org:9464", False),
        ("127.0.0.1", "localhost.example.org", False),
        ("127.0.0.1", "127.0.0.1.example.org", False),
        ("127.0.0.1", "localhost:1@example.org", False),
        ("127.0.0.1", "", False),
    ],
)
def test_only_a_local_peer_that_asks_for_a_local_name_is_no_stranger(peer, host, served):
    assert (stranger(peer, {"Host": host}) is None) == served


@pytest.mark.parametrize(
    "headers", [{"Host": "example.org"}, {"forwarded": "for=x"}, {"X-Forwarded-For": "127.0.0.1"}]
)
def test_a_refusal_says_how_to_get_in_and_leaves_the_probes_alone(site, headers):
    site = site()
    site.serve()
    for path in PATHS:
        response = site.get(path, headers)
        assert response.status == 403
        assert f"kubectl port-forward POD {site.port}" in response.text
        assert "http.live" in response.text
    assert site.status.sampler is None
    assert {site.get(path, headers).status for path in ("/metrics", "/healthz", "/readyz")} == {200}


def test_by_default_another_machine_is_refused_whatever_host_it_names(site, monkeypatch):
    site = site()
    site.serve()
    monkeypatch.setattr(web.BaseRequest, "remote", "192.0.2.7")
    for path in PATHS:
        response = site.get(path, {"Host": "localhost"})
        assert response.status == 403
        assert "it came from another machine" in response.text


@pytest.mark.parametrize(
    ("live", "headers", "status"),
    [("loopback", {}, 200), ("open", {"Host": "example.org", "Via": "x"}, 200), ("off", {}, 404)],
)
def test_the_setting_says_who_is_served(site, live, headers, status):
    site = site(http={"live": live})
    site.serve()
    for path in PATHS:
        response = site.get(path, headers)
        assert response.status == status
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
    assert (site.status.sampler is None) == (live == "off")


def test_another_site_s_form_cannot_dismiss_a_stream(site):
    site = site()
    site.serve()
    site.film(30)
    site.run(7)
    own = {"X-Requested-With": "streamfuse"}
    for headers in {}, {**own, "Host": "example.org"}:
        assert site.get("/live/dismiss", headers, "POST").status == 403
    assert site.get("/live/dismiss?stream=unknown", own, "POST").status == 200
    assert not site.status.dismissed
    site.get("/live/dismiss?stream=cam", own, "POST")
    assert site.status.dismissed == {"cam"}


def test_there_is_a_sampler_only_while_requests_come(site, monkeypatch):
    site = site()
    site.serve()
    site.get("/metrics")
    assert site.status.sampler is None
    site.get("/live/streams")
    site.film(2)
    monkeypatch.setattr(routes, "LINGER", 0)
    assert site.json("/live/streams")["joined"]
    for _ in range(6000):
        if site.status.sampler is None:
            break
        time.sleep(0.01)
    assert site.status.sampler is None
    assert site.json("/live/streams")["rows"] == []
