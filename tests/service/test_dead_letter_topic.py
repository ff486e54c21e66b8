"""Whatever is wrong with the dead-letter topic, good frames go on."""

import signal

import pytest
from aiokafka.admin import NewTopic

from streamfuse.bus.kafka import dead_letters
from tests.kafka.broker import Broker, free_port
from tests.service.accidents import delete_topic, described
from tests.service.on_kafka import OnKafka
from tests.service.scraping import metric
from tests.service.test_replicas import PATIENT, Player, assert_whole


@pytest.fixture
def two_brokers(java, tmp_path_factory):
    """The second has not started, so that it holds only what a test gives it."""
    with Broker(tmp_path_factory.mktemp("first")) as first:
        port = free_port()
        properties = {
            "process.roles": "broker",
            "node.id": 2,
            "controller.quorum.voters": first.properties["controller.quorum.voters"],
            "listeners": f"PLAINTEXT://127.0.0.1:{port}",
        }
        second = Broker(tmp_path_factory.mktemp("second"), port, properties=properties)
        yield first, second
        if second.process:
            second.stop()


def test_good_frames_go_on_while_the_dead_letters_broker_hangs_and_dies(
    two_brokers, tmp_path, closing
):
    first, second = two_brokers
    site = closing(OnKafka(tmp_path, first, alignment=PATIENT))
    player, replica = Player(site), site.start()
    player.until(replica.ready)
    delete_topic(site, "dead-letters")
    second.start()
    moved = NewTopic(site.topic("dead-letters"), -1, -1, replica_assignments={0: [2]})
    site.until(lambda: site.call(site.admin.create_topics([moved])).topic_errors[0][1] == 0)
    site.send_value("a", "cam", b"junk")
    # Playing too, so that the test's own producer has no topic to look up later.
    player.until(lambda: len(site.read("dead-letters")) == 1)

    def lost_more(before):
        site.send_value("a", "cam", b"junk")
        return metric(replica, "lost_dead_letters_total") > before

    for accident in signal.SIGSTOP, signal.SIGKILL:
        second.process.send_signal(accident)
        lost, checkpoints = (
            metric(replica, f"{n}_total") for n in ("lost_dead_letters", "checkpoints")
        )
        player.until(lambda: lost_more(lost))  # noqa: B023
        player.until(lambda: metric(replica, "checkpoints_total") > checkpoints + 2)  # noqa: B023
    assert_whole(player.output(), player.count)
    assert metric(replica, "recoveries_total") == 0
    assert "dead-letters are being lost" in site.logs()


def test_a_deleted_dead_letter_topic_is_made_anew(on_kafka):
    site = on_kafka(alignment=PATIENT)
    player, replica = Player(site), site.start()
    player.until(replica.ready)
    delete_topic(site, "dead-letters")

    def written():
        site.send_value("a", "cam", b"junk")
        return described(site, "dead-letters") and site.read("dead-letters")

    player.until(written)
    assert_whole(player.output(), player.count)
    assert metric(replica, "recoveries_total") == 0


def test_letters_that_wait_take_bounded_memory_and_the_rest_are_counted(monkeypatch, caplog):
    monkeypatch.setattr(dead_letters, "QUEUED_BYTES", 10 * (1000 + dead_letters.OVERHEAD))
    lost = []
    writer = dead_letters.DeadLetterWriter("dead", lost.append)
    for _ in range(100):
        writer.offer((None, bytes(1000), ()))
    assert sum(lost) == 90
    assert caplog.text.count("are being lost: Kafka takes them more slowly") == 1
