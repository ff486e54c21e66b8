"""Frame ids that are text. Each box's place tells the frame that it came from."""

import json
import uuid

import msgpack
import numpy as np
import pytest

from streamfuse import Detections, Publisher
from tests.service.deployment import after_discard_rule, by_stream, message
from tests.service.scraping import metric

TWO = {"a": 1, "b": 1}
PLAIN = {"fusion": {"method": "wbf", "smooth": False}}


def id_of(frame, stream="cam"):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{stream}{frame}"))


def send(site, source, frame, stream="cam", id=None, keying="murmur2"):
    named = msgpack.unpackb(message(source, stream, frame)) | {"frame": id or id_of(frame, stream)}
    site.send_value(source, stream, msgpack.packb(named), keying)


def play(site, frames, delay=0, skips=lambda source, frame: False):
    """b is so many frames behind a."""
    for now in frames:
        for source, frame in ("a", now), ("b", now - delay):
            if frame >= 0 and not skips(source, frame):
                send(site, source, frame)
        site.run(0.03)


def seen(frames, stream="cam"):
    """Of each fused frame: which it truly is, and who is missing."""
    truly = {id_of(frame, stream): frame for frame in range(2000)}
    for fused in frames:
        own = fused.detections.boxes[fused.detections.support > 0]
        assert [round(left / 100) for left in own[:, 0]] == [truly[fused.frame_id] % 1000]
    return [(truly[fused.frame_id], fused.missing) for fused in frames]


def skipping(source, frame):
    return frame % 7 == {"a": 3, "b": 5}[source]


def expected(count):
    return [(n, tuple(s for s in "ab" if skipping(s, n))) for n in range(count)]


def test_frames_meet_by_their_ids_though_each_source_skips_some(in_memory):
    site = in_memory(partitions=TWO, **PLAIN)
    site.started()
    play(site, range(73), delay=3, skips=lambda s, frame: frame >= 70 or skipping(s, frame))
    fused = site.wait_for(70)
    assert [frame.frame for frame in fused] == [*range(70)]
    assert sorted(seen(fused)) == expected(70)


@pytest.mark.parametrize("running", [False, True])
def test_a_backlog_keeps_the_frames_order_however_it_is_fetched(in_memory, running):
    site, random = in_memory(partitions={"a": 2, "b": 3}, **PLAIN), np.random.default_rng(0)
    site.fetch_size = lambda tp: int(random.integers(20, 200))
    if running:
        site.started()
    for frame in range(400):
        for source, stream in ("a", "cam"), ("b", "two"), ("a", "two"), ("b", "cam"):
            if not skipping(source, frame):
                send(site, source, frame, stream)
        site.log.time += 0.001
    if not running:
        site.start()
    for stream, fused in by_stream(site.wait_for(800)).items():
        assert seen(fused, stream) == expected(400)


@pytest.mark.parametrize(("end", "at"), [("stop", 55), *(("kill", at) for at in range(50, 57))])
def test_each_frame_is_published_once_across_a_restart(in_memory, end, at):
    site = in_memory(partitions=TWO, **PLAIN)
    replica = site.started()
    # Read again as a backlog, these frames would get other numbers than they got live.
    play(site, range(at), delay=3, skips=skipping)
    getattr(replica, end)()
    play(site, range(at, 73), delay=3, skips=lambda s, frame: frame >= 70 or skipping(s, frame))
    site.start()
    fused = site.wait_for(70)
    assert after_discard_rule(fused) == fused
    assert sorted(seen(fused)) == expected(70)


def test_a_slow_source_s_frame_that_all_others_skipped_is_not_published_as_a_new_one(in_memory):
    site = in_memory(partitions=TWO, **PLAIN)
    replica = site.started()
    play(site, range(100), delay=15, skips=lambda s, frame: s == "a" and frame in (40, 60))
    assert [n for n, _ in seen(site.wait_for(98))] == [n for n in range(100) if n not in (40, 60)]
    assert metric(replica, "records_total", source="b", outcome="late") == 2


def test_a_source_that_returns_far_behind_adds_no_frames_until_it_has_caught_up(in_memory):
    site = in_memory(partitions=TWO, **PLAIN)
    site.started()
    play(site, range(260), skips=lambda source, frame: source == "b" and frame > 4)
    play(site, range(260, 280), delay=255)
    # Now it is the quicker one.
    play(site, range(280, 320), delay=-1, skips=lambda _, frame: frame >= 320)
    found = seen(site.wait_for(320))
    assert [frame for frame, _ in found] == [*range(320)]
    assert found[-1] == (319, ())


@pytest.mark.parametrize("text", [False, True])
def test_a_stray_id_of_the_other_kind_is_a_dead_letter_and_changes_nothing(in_memory, text):
    site = in_memory(partitions=TWO, **PLAIN)
    site.started()
    for frame in range(50):
        for source in "ab":
            send(site, source, frame) if text else site.send(source, "cam", frame)
        if frame == 40:
            send(site, "a", 0, id=7 if text else "x")
        site.run(0.03)
    assert [(f.frame, f.missing) for f in site.wait_for(50)] == [(n, ()) for n in range(50)]
    [letter] = site.read("dead-letters")
    assert b"but those of its stream are" in dict(letter.headers)["error"]


def test_digits_are_a_number_unless_the_stream_s_ids_are_text(in_memory):
    site = in_memory(partitions=TWO, **PLAIN)
    site.started()
    for frame, id in enumerate(["c0fe", "0042", "beef"]):
        for source in "ab":
            send(site, source, frame, "hex", id)
        send(site, "a", frame, "counted", str(120 + frame))
        site.send("b", "counted", 120 + frame)
        site.run(0.03)
    found = {
        s: [(f.frame, f.frame_id) for f in fs] for s, fs in by_stream(site.wait_for(6)).items()
    }
    assert found["hex"] == [(0, "c0fe"), (1, "0042"), (2, "beef")]
    assert found["counted"] == [(120, None), (121, None), (122, None)]


def test_a_publisher_a_team_s_json_and_a_header_share_their_ids_on_kafka(on_kafka):
    custom = {"format": "custom", "paths": {"frame": "image.uuid", "box": "found"}}
    site = on_kafka(sources={"b": custom}, output={"format": "json"})
    box, ids = [[0, 0, 9, 9]], [*map(id_of, range(40))]
    with Publisher(site.address, site.topic("a")) as publisher:
        for id in ids:
            publisher.publish("cam", id, Detections(box, [0.9]))
            site.send_value("b", "cam", json.dumps({"image": {"uuid": id}, "found": box}).encode())
            bare = json.dumps({"boxes": box, "scores": [0.9]}).encode()
            site.send_value("c", "cam", bare, headers=[("frame", id.encode())])
    site.start()
    assert [(f.frame_id, f.missing) for f in site.wait_for(40)] == [(id, ()) for id in ids]
