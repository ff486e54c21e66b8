"""Logins and rights, against a real broker that has TLS, SASL and an authorizer."""

import asyncio
import itertools
import logging
import subprocess
import time

import numpy as np
import pytest
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.admin import CreateAclsRequest

from streamfuse import Detections, Publisher
from streamfuse.bus.kafka import clients, topics
from streamfuse.core.errors import BusError, RefusedError
from tests.kafka.broker import Broker
from tests.service.deployment import by_stream
from tests.service.on_kafka import OnKafka
from tests.service.scraping import metric
from tests.service.web import TokenEndpoint

PASSWORD = "correct-horse-battery"
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_PLAINTEXT", "SASLTLS": "SASL_SSL"}
LISTENERS["BRIEF"] = "SASL_PLAINTEXT"
LISTENERS["TOKENS"] = "SASL_SSL"
LOGIN_SECONDS = 4
# The broker closes a connection that sends more at once, as Event Hubs does.
LARGEST_REQUEST = 1_046_528


def certify(folder, name, authority=None):
    options = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"]
    options += ["-keyout", f"{name}.key", "-out", f"{name}.crt", "-passout", f"pass:{PASSWORD}"]
    if authority:
        options += ["-CA", f"{authority}.crt", "-CAkey", f"{authority}.key"]
        options += [
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-addext",
            "basicConstraints=CA:false",
        ]
    else:
        options += ["-addext", "keyUsage=keyCertSign"]
    options += [] if name == "client" else ["-noenc"]
    subprocess.run(
        ["openssl", "req", "-x509", *options], cwd=folder, check=True, capture_output=True
    )


@pytest.fixture(scope="module")
def broker(java, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure-kafka")
    for name, by in ("ca", None), ("other", None), ("broker", "ca"), ("client", "ca"):
        certify(folder, name, by)
    certify(folder, "stranger", "other")
    pems = [(folder / name).read_text() for name in ("broker.key", "broker.crt")]
    (folder / "broker.pem").write_text("".join(pems))
    (folder / "password").write_text(f"{PASSWORD}\n")
    security = "org.apache.kafka.common.security"
    users = f'user_admin="{PASSWORD}" user_limited="{PASSWORD}"'
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.crt",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin;User:CN=client",
        "socket.request.max.bytes": LARGEST_REQUEST,
        "listener.name.tokens.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.tokens.oauthbearer.sasl.jaas.config": (
            f"{security}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";'
        ),
        # With any limit here, a login also ends with its token.
        "listener.name.tokens.oauthbearer.connections.max.reauth.ms": 3_600_000,
    }
    for mechanism in "plain", "scram-sha-256", "scram-sha-512":
        setting = f"listener.name.brief.{mechanism}.connections.max.reauth.ms"
        properties[setting] = 1000 * LOGIN_SECONDS
    for listener in "sasl", "sasltls", "brief":
        prefix = f"listener.name.{listener}"
        properties[f"{prefix}.plain.sasl.jaas.config"] = (
            f"{security}.plain.PlainLoginModule required {users};"
        )
        for bits in 256, 512:
            properties[f"{prefix}.scram-sha-{bits}.sasl.jaas.config"] = (
                f"{security}.scram.ScramLoginModule required;"
            )
    broker = Broker(folder, listeners=LISTENERS, properties=properties)
    for bits in 256, 512:
        broker.format_options += ["-S", f"SCRAM-SHA-{bits}=[name=admin,password={PASSWORD}]"]
    with broker:
        yield broker


@pytest.fixture
def secured(broker, closing):
    def secured(listener, partitions=None, **kafka):
        servers = f"127.0.0.1:{broker.ports[listener]}"
        settings = {"kafka": {"bootstrap_servers": servers, **kafka}, "log": {"level": "debug"}}
        return closing(OnKafka(broker.folder, broker, partitions, **settings))

    return secured


def login(mechanism, username="admin", **password):
    return {"mechanism": mechanism, "username": username, **(password or {"password": PASSWORD})}


TRUST = {"ca_file": "ca.crt"}
CLIENT = {**TRUST, "cert_file": "client.crt", "key_file": "client.key"}


@pytest.mark.parametrize(
    ("listener", "kafka"),
    [
        ("TLS", {"tls": TRUST}),
        ("MUTUAL", {"tls": {**CLIENT, "key_password_file": "password"}}),
        ("SASL", {"sasl": login("SCRAM-SHA-256")}),
        ("SASLTLS", {"tls": TRUST, "sasl": login("PLAIN")}),
        ("SASLTLS", {"tls": TRUST, "sasl": login("SCRAM-SHA-512", password_file="password")}),
    ],
)
def test_frames_flow_over_each_kind_of_login(secured, listener, kafka):
    site = secured(listener, **kafka)
    site.play(range(3))
    site.started()
    assert len(site.wait_for(3)) == 3
    assert PASSWORD not in site.logs()


def test_logins_that_expire_cost_no_frame_and_no_restart(secured):
    site = secured("BRIEF", sasl=login("SCRAM-SHA-256"))
    replica = site.started()
    site.play(range(10 * LOGIN_SECONDS), fps=4)
    assert len(site.wait_for(10 * LOGIN_SECONDS)) == 10 * LOGIN_SECONDS
    assert metric(replica, "recoveries_total") == 0
    assert "Connection at" not in site.logs()


def publisher(site, source, endpoint):
    servers, tls = site.settings["kafka"]["bootstrap_servers"], {"ca_file": site.folder / "ca.crt"}
    return Publisher(servers, site.topic(source), tls=tls, sasl=endpoint.sasl)


def test_tokens_that_expire_under_load_cost_no_frame_and_reach_no_log(secured, closing, caplog):
    caplog.set_level(logging.DEBUG, "aiokafka")
    endpoints = [closing(TokenEndpoint(LOGIN_SECONDS)) for _ in range(3)]
    sasl = endpoints[0].sasl | {"extensions": {"logicalCluster": "one"}}
    site = secured("TOKENS", {"a": 1, "b": 1}, tls=TRUST, sasl=sasl)
    replica = site.started(alignment={"timeout": "5s"})
    senders = [closing(publisher(site, *each)) for each in zip("ab", endpoints[1:], strict=True)]
    box, streams, count = Detections([[0, 0, 9, 9]], [0.9]), "pqrstuvwxy", 70 * LOGIN_SECONDS
    for frame in range(count):
        for sender, stream in itertools.product(senders, streams):
            sender.publish(stream, frame, box)
        time.sleep(1 / 30)
    fused = by_stream(site.wait_for(count * len(streams)))
    for stream in streams:
        assert [(f.frame, f.missing) for f in fused[stream]] == [(n, ()) for n in range(count)]
    assert metric(replica, "recoveries_total") == 0
    assert "Connection at" not in site.logs()
    assert min(len(endpoint.tokens) for endpoint in endpoints) >= 3
    logs, claims = site.logs() + caplog.text, [t.split(".")[1] for e in endpoints for t in e.tokens]
    assert "ProduceRequest" in logs
    assert not any(secret in logs for secret in ["horse", "Bearer", *(c[:30] for c in claims)])


def test_a_token_that_the_broker_refuses_is_named_as_the_cause(secured, closing):
    endpoint = closing(TokenEndpoint(LOGIN_SECONDS))
    endpoint.age = 60
    with pytest.raises(RefusedError, match=r"refused the OAUTHBEARER login: .*invalid_token"):
        publisher(secured("TOKENS", {"a": 1}), "a", endpoint)


def test_no_request_is_larger_than_the_settings_allow(secured):
    site = secured("PLAINTEXT", {"a": 12})
    crowd = Detections(np.tile([0, 0, 9, 9], (10_000, 1)), np.ones(10_000))
    with Publisher(site.address, site.topic("a"), max_request_size=1_000_000) as sender:
        for stream in range(40):
            sender.publish(str(stream), 0, crowd)
    assert len(site.read("a")) == 40
    assert "InvalidReceive" not in (site.folder / "broker.log").read_text()
    sender = Publisher(site.address, site.topic("a"), max_request_size=100_000)
    with pytest.raises(BusError, match="the largest request is set to 100000"), sender:
        sender.publish("cam", 0, crowd)


async def test_an_idle_client_logs_in_again_before_it_asks(broker):
    access = {"bootstrap_servers": f"127.0.0.1:{broker.ports['BRIEF']}"}
    access |= {"security_protocol": "SASL_PLAINTEXT", "sasl_plain_username": "admin"}
    async with clients.connected(
        AIOKafkaAdminClient, access, sasl_plain_password=PASSWORD
    ) as admin:
        before = await admin.describe_cluster()
        await asyncio.sleep(LOGIN_SECONDS + 0.2)
        assert await admin.describe_cluster() == before


def last_words(site):
    result = site.command("run", log={"level": "info"})
    lines = [line for line in result.stderr.splitlines() if '"level": "info"' not in line]
    assert result.returncode == 1
    assert len(lines) == 1, lines
    assert "horse" not in result.stderr
    return lines[0]


@pytest.mark.parametrize(
    ("listener", "kafka", "said"),
    [
        ("SASL", {"sasl": login("PLAIN", password="horse")}, "refused the PLAIN login of 'admin'"),
        (
            "SASLTLS",
            {"tls": TRUST, "sasl": login("SCRAM-SHA-512", password="horse")},
            "refused the SCRAM-SHA-512 login of 'admin'",
        ),
        ("TLS", {"tls": {"ca_file": "other.crt"}}, "has a certificate that is not trusted"),
        ("MUTUAL", {"tls": TRUST}, "refused the client certificate"),
        (
            "MUTUAL",
            {"tls": {**TRUST, "cert_file": "stranger.crt", "key_file": "stranger.key"}},
            "refused the client certificate",
        ),
        ("MUTUAL", {"tls": {**CLIENT, "key_password": "horse"}}, "cannot use kafka.tls.cert_file"),
    ],
)
def test_a_wrong_password_or_certificate_ends_in_one_line(secured, listener, kafka, said):
    assert said in last_words(secured(listener, **kafka))


def test_the_topics_and_rights_that_the_error_lists_are_enough(secured):
    site = secured("SASL", sasl=login("PLAIN", "limited"))
    topic, group, literal, read, write, allow = 2, 3, 3, 3, 4, 3

    def grant(kind, name, operation):
        acl = kind, name, literal, "User:limited", "*", operation, allow
        site.call(site.admin._send_to_controller(CreateAclsRequest(*acl)))

    for source in site.partitions:
        grant(topic, site.topic(source), read)
    said = last_words(site)
    own = [site.topic(name) for name in ("fused", "state", "dead-letters")]
    assert f"{own[0]} (partitions=1); {own[1]} (partitions=6, cleanup.policy=compact" in said
    assert f"Read and Write on the topics {own[0]}, {own[1]}; Write on the topic {own[2]}" in said

    site.call(topics.create(site.admin, dict.fromkeys(own, topics.Wanted(1))))
    for name in own:
        grant(topic, name, write)
    for name in own[:2]:
        grant(topic, name, read)
    assert f"Read on the group {site.prefix}" in last_words(site)

    grant(group, site.prefix, read)
    site.play(range(3))
    site.send_value("a", "cam", b"junk")
    site.started()
    assert len(site.wait_for(3)) == 3
    assert len(site.read("dead-letters")) == 1
