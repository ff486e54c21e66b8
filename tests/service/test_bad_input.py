"""Bad input harms only itself. Numbers are the scenarios of this package."""

import math
import tracemalloc

import msgpack
import pytest

from streamfuse.bus.kafka import topics
from tests.service.deployment import ALL, by_stream, message
from tests.service.scraping import metric, samples


def test_12_bad_records_are_counted_and_dead_lettered_and_the_stream_goes_on(deploy):
    site = deploy()
    good = [0, 0, 50, 80]
    bad = [
        message("a", "cam", 1)[:-7],
        None,
        message("a", "cam", 3, boxes=[[0, 0, math.nan, 5], good], scores=[1, 1], labels=["x"] * 2),
        message("a", "cam", 4, scores=[0.5, 0.5]),
        b"\x81\xa5boxes\xc6\x7f\xff\xff\xff",
    ]
    site.send("a", "cam", 0)
    for value in bad:
        site.send_value("a", "cam", value)
    site.send("a", "cam", 6)
    site.play(range(7), sources="bc")
    replica = site.started()
    frames = site.wait_for(7)
    assert [bool(frame.missing) for frame in frames] == [0, 1, 1, 0, 1, 1, 0]
    assert pytest.approx(good, abs=1) in frames[3].detections.boxes.tolist()
    letters = {int(dict(e.headers)["offset"]): e for e in site.read("dead-letters")}
    reasons = [dict(letters[offset].headers)["reason"].decode() for offset in range(1, 6)]
    assert reasons == ["malformed", "malformed", "bad_boxes", "invalid", "malformed"]
    assert [letters[offset].value for offset in (1, 2, 4, 5)] == [*bad[:2], *bad[3:]]
    assert math.isnan(memoryview(msgpack.unpackb(letters[3].value)["boxes"]).cast("f")[2])
    assert metric(replica, "records_total", source="a", outcome="malformed") == 3
    assert metric(replica, "records_total", source="a", outcome="invalid") == 1
    assert metric(replica, "dropped_boxes_total", source="a") == 1
    assert "1 boxes but 2 scores" in site.logs()


def test_a_flood_of_bad_records_is_logged_once_and_lettered_by_one_replica(in_memory):
    site = in_memory()
    site.started(), site.started()
    for _ in range(200):
        site.send_value("a", "cam", b"junk")
        site.run(0.01)
    assert site.logs().count("sent a bad record") == 1
    assert len(site.read("dead-letters")) == 200


def test_a_dead_letter_topic_that_refuses_records_stops_nothing(on_kafka):
    site = on_kafka()
    keys_only = topics.Wanted(1, {"cleanup.policy": "compact"})
    site.call(topics.create(site.admin, {site.topic("dead-letters"): keys_only}))
    site.send_value("a", "cam", b"junk", keying=None)
    site.play([0])
    replica = site.started()
    site.until(lambda: metric(replica, "checkpoints_total") > 2)
    assert (len(site.frames()), metric(replica, "recoveries_total")) == (1, 0)
    assert "dead-letters are being lost" in site.logs()


def test_13_streams_used_once_take_bounded_memory_and_no_series(in_memory):
    site = in_memory(limits={"streams": 500}, alignment={"silent_after": "500ms"})
    replica = site.started()
    site.play([0], fps=0.5)
    for frame in range(1, 101):
        site.play([frame])
        site.play([0], [f"once-{frame}-{n}" for n in range(1000)], "a", fps=5)
        assert len(replica.worker.session.engine.aligner.streams) <= 500
        assert len(replica.worker.session.engine.fuser.streams.slots) <= 500
    assert len(samples(replica)) < 400
    assert "once-" not in replica.metrics()
    assert [frame.frame for frame in by_stream(site.frames())["cam"]] == list(range(101))
    refused = metric(replica, "records_total", outcome="too_many_streams")
    assert refused == len(site.read("dead-letters")) < 99_000


def test_13_empty_polls_take_no_memory(in_memory):
    site = in_memory(partitions={"a": 1}, kafka={"checkpoint_every": "1h"})
    site.started()
    site.run(990)
    tracemalloc.start()
    site.run(5)
    before = tracemalloc.get_traced_memory()[0]
    site.run(50)
    grown = tracemalloc.get_traced_memory()[0] - before
    tracemalloc.stop()
    assert grown < 20_000


def test_open_frames_are_bounded_in_boxes_too(in_memory):
    site = in_memory(limits={"open_boxes": 1000}, alignment={"timeout": "1h"})
    site.started()
    for frame in range(30):
        boxes = [[10 * n, 0, 10 * n + 5, 5] for n in range(100)]
        site.send("a", "cam", frame, boxes=boxes, scores=[1] * 100, labels=None)
        site.run(0.01)
    assert [frame.closed for frame in site.frames()] in (["overflow"] * n for n in (20, 21))


def test_a_frame_too_large_for_the_output_keeps_its_best_boxes(deploy):
    site = deploy(output={"format": "json"}, fusion={"method": "wbf"})
    for number, source in enumerate(ALL):
        boxes = [[n / 7, number * 9 / 7, (n + 1) / 7, number * 9 / 7 + 1] for n in range(9000)]
        scores = [(n + 1) / 9000 for n in range(9000)]
        site.send(source, "cam", 0, boxes=boxes, scores=scores, labels=None)
    site.play([1])
    replica = site.started()
    crowded, plain = site.wait_for(2)
    assert 5000 < len(crowded.detections) < 27_000
    assert crowded.detections.scores[0] == pytest.approx(1 / 3)
    assert plain.closed == "complete"
    assert metric(replica, "truncated_frames_total") == 1


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_compression_codec_is_read(on_kafka, codec):
    site = on_kafka(producing={"compression_type": codec})
    site.play(range(50))
    site.start()
    assert [frame.closed for frame in site.wait_for(50)] == ["complete"] * 50


def test_a_corrupt_batch_pauses_its_partition_and_no_other(on_own_kafka):
    site = on_own_kafka()
    site.play(range(10), fps=100)
    site.send("b", "cam", 10, version="to be damaged")
    site.play([10], sources="ac", fps=100)
    site.play(range(11, 20), fps=100)
    [segment] = (site.broker.folder / "data" / f"{site.topic('b')}-0").glob("*.log")
    with segment.open("r+b") as file:
        file.seek(file.read().index(b"to be damaged"))
        file.write(b"XX")
    replica = site.started()
    assert [frame.missing for frame in site.wait_for(20)] == [()] * 10 + [("b",)] * 10
    site.until(lambda: metric(replica, "corrupt_partitions") == 1)
    [event] = [event for event in replica.events() if event["level"] == "error"]
    assert (event["topic"], event["partition"], event["offset"]) == (site.topic("b"), 0, 10)
