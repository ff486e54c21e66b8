"""Missing rights, on a real broker that has an authorizer."""

import pytest
from aiokafka.protocol.admin import CreateAclsRequest

from tests.cli.running import run
from tests.kafka.broker import Broker
from tests.service.on_kafka import OnKafka

PASSWORD = "correct-horse-battery"
TOPIC, GROUP, LITERAL, READ, DESCRIBE, ALLOW = 2, 3, 3, 3, 8, 3


@pytest.fixture(scope="module")
def broker(java, tmp_path_factory):
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    properties = {
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl.plain.sasl.jaas.config": f'{module} required user_u="{PASSWORD}";',
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    folder = tmp_path_factory.mktemp("guarded-kafka")
    with Broker(folder, listeners={"SASL": "SASL_PLAINTEXT"}, properties=properties) as broker:
        yield broker


def test_each_missing_right_is_named(broker, closing, tmp_path):
    login = {"mechanism": "PLAIN", "username": "u", "password": PASSWORD}
    kafka = {"bootstrap_servers": f"127.0.0.1:{broker.ports['SASL']}", "sasl": login}
    site = closing(OnKafka(tmp_path, broker, kafka=kafka))

    def grant(kind, name, operation):
        acl = kind, name, LITERAL, "User:u", "*", operation, ALLOW
        site.call(site.admin._send_to_controller(CreateAclsRequest(*acl)))

    def verdict():
        site.play(range(3))
        site.flush()
        ran = run("doctor --config", site.write_settings())
        assert PASSWORD not in ran.out + ran.err
        return " ".join(ran.out.split())

    grant(TOPIC, site.topic("a"), READ)
    grant(TOPIC, site.topic("b"), DESCRIBE)
    # The broker learns of an ACL a moment after the controller.
    site.until(lambda: f"the group {site.prefix}, the topic {site.topic('b')}." in verdict(), 1)
    text = verdict()
    assert f"{site.topic('c')!r} does not exist, or this user may not describe it" in text
    assert "The ACLs needed are" in text
    assert "Source 'a'" in text

    for name in "bc":
        grant(TOPIC, site.topic(name), READ)
    grant(GROUP, site.prefix, READ)
    site.until(lambda: verdict().endswith("Nothing is wrong."), 1)
