"""`run`, `replay`, `tail`, `rewind` and `Publisher`, as a user meets them."""

import json
import socket
import subprocess
from datetime import UTC, datetime

import numpy as np
import pytest

from streamfuse import Detections, Publisher, StreamfuseError
from streamfuse.bus.kafka import topics
from tests.kafka.broker import free_port
from tests.service.deployment import after_discard_rule, by_stream
from tests.service.on_kafka import COMMAND
from tests.service.scraping import metric

MOT17 = ("dpm", "frcnn", "sdp")


def sources(folder, names=MOT17):
    return [part for name in names for part in ("--source", f"{name}={folder / name}")]


@pytest.fixture(scope="module")
def offline(data, tmp_path_factory):
    """A model fitted by the command, and what `fuse` makes of the test split with it."""
    folder, mot17 = tmp_path_factory.mktemp("mot17"), data / "mot17"
    model, out = folder / "model.json", folder / "fused.json"
    fit = [
        "fit",
        "--truth",
        mot17 / "fit/truth",
        *sources(mot17 / "fit"),
        "--out",
        model,
    ]
    fuse = ["fuse", "--model", model, *sources(mot17 / "test"), "--out", out]
    for command in fit, fuse:
        subprocess.run([*COMMAND, *command], check=True, capture_output=True)
    return model, json.loads(out.read_text())


@pytest.mark.parametrize("live", [True, False])
def test_mot17_through_kafka_gives_the_boxes_of_fuse(on_kafka, data, offline, live):
    model, expected = offline
    partitions = dict(zip(MOT17, (1, 2, 3), strict=True))
    site = on_kafka(partitions=partitions, model=str(model), limits={"open_frames": 200})
    if live:
        site.started(limits={"open_frames": 40_000}, alignment={"timeout": "2s"})
        result = site.command("replay", *sources(data / "mot17/test"), "--fps", "300")
        assert result.stdout == "Sent 1575 frames (streams: 2, sources: 3).\n"
    else:
        for name in MOT17:  # Each topic is a whole video ahead of the next.
            assert site.command("replay", *sources(data / "mot17/test", [name])).returncode == 0
        site.start()
    streams = by_stream(site.wait_for(1575))
    frames = streams["MOT17-04"] + streams["MOT17-09"]
    assert {frame.closed for frame in frames} == {"complete"}
    images = [f"{f.stream}/{f.frame}" for f in frames for _ in range(len(f.detections))]
    assert images == [row["image_id"] for row in expected]
    scores = np.concatenate([frame.detections.scores for frame in frames])
    assert (scores == np.float32([row["score"] for row in expected])).all()
    boxes = np.concatenate([frame.detections.boxes for frame in frames])
    boxes[:, 2:] -= boxes[:, :2]
    np.testing.assert_allclose(boxes, [row["bbox"] for row in expected], atol=1e-3)


def test_a_publisher_s_frames_come_out_of_tail(on_kafka):
    site = on_kafka(partitions={"a": 2, "b": 1}, output={"format": "json"})
    name = 'quai <7> "é"'
    for source, labels, names in ("a", [1], ["cat", "dog"]), ("b", ["dog"], None):
        with Publisher(site.address, site.topic(source), version="3") as publisher:
            found = Detections([[10, 20, 30, 40]], [0.5], labels, names)
            publisher.publish(name, np.int64(4), found, time_ns=99, width=64, height=48)
            publisher.publish(name, 5, Detections())
    replica = site.started()
    lines = site.command("tail", "--from-start", "--count", "2", "--json").stdout.splitlines()
    first, second = map(json.loads, lines)
    assert (first["stream"], first["frame"], first["time_ns"], first["width"]) == (name, 4, 99, 64)
    assert (first["boxes"], first["labels"]) == ([[10, 20, 30, 40]], ["dog"])
    assert (first["members"], second["boxes"]) == ([[0, 0]], [])
    summary = site.command("tail", "--from-start", "--count", "1", "--stream", name).stdout
    assert summary == f"{name}  epoch 0  frame 4  1 boxes  complete  a=1.00 b=1.00\n"
    assert replica.get("/healthz") == (200, "ok\n")
    assert metric(replica, "frames_total", closed="complete") == 2
    replica.stop()
    assert [event["level"] for event in replica.events()] == ["info"] * len(replica.events())
    assert replica.events()[-1]["message"] == "stopped"


def test_a_publisher_refuses_what_the_service_would(on_kafka):
    site = on_kafka()
    with Publisher(site.address, site.topic("a")) as publisher:
        for stream, frame in ("", 0), (3, 0), ("cam", -1), ("cam", 1.5):
            with pytest.raises(StreamfuseError, match=r"^(stream|frame) is"):
                publisher.publish(stream, frame, Detections())
    with pytest.raises(StreamfuseError, match="closed"):
        publisher.publish("cam", 0, Detections())


def test_a_publisher_tells_of_a_frame_that_the_broker_refused_and_goes_on(on_kafka):
    site = on_kafka()
    with Publisher(site.address, site.topic("a")) as publisher:
        publisher.publish("cam", 0, Detections(np.ones((99_000, 4)), np.ones(99_000)))
        with pytest.raises(StreamfuseError, match="MessageSizeTooLarge"):
            publisher.flush()
        publisher.publish("cam", 1, Detections())
    assert len(site.read("a")) == 1


def test_a_publisher_without_a_broker_says_so():
    with pytest.raises(StreamfuseError, match=r"cannot reach Kafka at 127\.0\.0\.1"):
        Publisher(f"127.0.0.1:{free_port()}", "topic")


def test_a_mistyped_input_topic_is_an_error_and_is_never_created(on_kafka):
    site = on_kafka()
    result = site.command("run", sources={"a": {"topic": site.topic("aa")}})
    assert result.returncode == 1
    assert f"sources.a.topic: '{site.topic('aa')}' does not exist" in result.stderr.splitlines()[-1]
    made = [t for t in site.call(topics.partition_counts(site.admin)) if t.startswith(site.prefix)]
    assert sorted(made) == [site.topic(name) for name in "abc"]


def test_a_port_in_use_is_one_line(on_kafka):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = on_kafka().command("run", http={"port": taken.getsockname()[1]})
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert result.stderr.startswith("error: cannot serve on http.port")


def test_without_a_broker_it_is_alive_but_not_ready_and_stops_cleanly(on_kafka):
    site = on_kafka()
    replica = site.start(kafka={"bootstrap_servers": f"127.0.0.1:{free_port()}"})
    site.until(lambda: "cannot reach Kafka at 127.0.0.1" in site.logs())
    assert (replica.get("/healthz")[0], replica.get("/readyz")[0]) == (200, 503)
    replica.stop()


def test_rewind_starts_again_from_a_time_in_a_new_epoch(on_kafka):
    site = on_kafka()
    site.play(range(5), fps=100)
    site.run(0.05)
    moment = datetime.now(UTC).isoformat()
    site.play(range(5, 8))
    replica = site.started()
    site.wait_for(8)
    assert "are running; stop them all first" in site.command("rewind", "--to", moment).stderr
    replica.stop()
    assert "epoch 1" in site.command("rewind", "--to", moment).stdout
    site.start()
    frames = site.wait_for(11)
    assert [(frame.epoch, frame.frame) for frame in frames[8:]] == [(1, 5), (1, 6), (1, 7)]
    assert after_discard_rule(frames) == frames


def test_a_change_of_sharding_is_refused_until_a_rewind(on_kafka):
    site = on_kafka(kafka={"shards": 1})
    site.started().stop()
    site.settings["kafka"]["copartitioned"] = True
    assert "run `streamfuse rewind`" in site.command("run").stderr
    assert site.command("rewind", "--to", "earliest").returncode == 0
    site.play([0])
    site.start()
    assert len(site.wait_for(1)) == 1
