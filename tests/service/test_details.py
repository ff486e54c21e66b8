"""All that a detector says, through the service."""

import json
import subprocess
import sys

import jsonschema
import msgpack
import numpy as np
import pytest

from streamfuse import Detections, Publisher, read_fused
from streamfuse.details import bitmap_of_mask
from streamfuse.tools.tail import summary, whole
from tests.service.scraping import metric
from tests.service.test_slow_sources import play, schedule, walker
from tests.stored.release import released_tree
from tests.wire.examples import SCHEMAS
from tests.wire.reading import read
from tests.wire.test_details import outline

TWO = {"a": 1, "b": 1}
PATIENT = {"timeout": "1h", "silent_after": "2h"}
CARS = [[100, 100, 200, 200], [400, 100, 500, 200]]
TRACE = [("traceparent", b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")]


def embedding(seed):
    return np.random.default_rng(seed).normal(size=512).tolist()


def plates(frame):
    return [{"plate": f"B {frame}-{car}", "embedding": embedding([frame, car])} for car in (0, 1)]


def cars(scores=(0.9, 0.8), order=1):
    return {"boxes": CARS[::order], "scores": scores, "labels": ["car"] * 2}


def by_place(frame):
    found = frame.detections
    return [found.attributes[row] for row in np.argsort(found.boxes[:, 0])]


def test_a_plate_and_an_embedding_stay_on_their_box_through_a_crash_with_the_frame_open(deploy):
    site = deploy(partitions=TWO, alignment=PATIENT, kafka={"checkpoint_every": "200ms"})
    replica = site.started()
    for frame in range(3):
        own = {"attributes": plates(frame)[::-1], "image": f"s3://frames/{frame}.jpg"}
        value = msgpack.packb({"stream": "cam", "frame": frame, **cars(order=-1), **own})
        site.send_value("b", "cam", value, headers=[*TRACE, ("authorization", b"SECRET")])
    site.send("a", "cam", 0, **cars())
    site.until(lambda: site.read("fused") and metric(replica, "open_frames") == 2)
    saved = metric(replica, "checkpoints_total")
    site.until(lambda: metric(replica, "checkpoints_total") > saved + 1)
    replica.kill()
    site.delete_records("b")  # Only the checkpoint has them now.
    site.start()
    for frame in 1, 2:
        site.send("a", "cam", frame, **cars())
    frames = site.wait_for(3)
    assert [by_place(frame) for frame in frames] == [plates(frame) for frame in range(3)]
    assert [f.fields for f in frames] == [
        {"b": {"image": f"s3://frames/{n}.jpg"}} for n in range(3)
    ]
    assert [[*entry.headers] for entry in site.read("fused")] == [TRACE] * 3


def test_a_slow_source_s_plate_stays_on_its_box_between_its_frames_and_past_a_restart(deploy):
    site = deploy(partitions=TWO, sources={"b": {"stride": 5}})
    replica = site.started()
    for frame in range(24):
        if frame == 17:
            site.wait_for(17)
            replica.stop()
            replica = site.start()
        if not frame % 5:
            site.send("b", "cam", frame, **cars(order=-1), attributes=plates(frame)[::-1])
        site.send("a", "cam", frame, **cars())
    frames = site.wait_for(24)
    assert [by_place(frame) for frame in frames[5:]] == [plates(n - n % 5) for n in range(5, 24)]


def test_a_late_source_s_plate_reaches_the_frames_that_follow(in_memory):
    site = in_memory(partitions=TWO)
    site.started()
    late = schedule("b", range(0, 60, 5), 10, 0.4, attributes=[{"plate": "B 1"}])
    play(site, schedule("a", range(60), 10), late)
    for frame in site.frames()[30:]:
        assert frame.detections.boxes[0] == pytest.approx(walker(frame.frame), abs=3)
        assert (frame.missing, frame.detections.attributes[0]) == (("b",), {"plate": "B 1"})


def test_a_publisher_sends_details_fields_and_headers_which_a_recording_keeps(on_kafka, tmp_path):
    site, again = on_kafka(partitions={"a": 1}), on_kafka(partitions={"a": 1})
    details = {"attributes": plates(0), "keypoints": [[[150, 150, 0.5]], None]}
    found = Detections(
        **cars(), **details, masks=[None, [[400, 100, 500, 100, 450, 200]]], size=(640, 480)
    )
    with Publisher(site.address, site.topic("a"), fields={"site": 1}) as publisher:
        own = {"fields": {"uri": "s3://1.jpg"}, "headers": {"traceparent": TRACE[0][1].decode()}}
        publisher.publish("cam", 0, found, width=640, height=480, **own)
    assert site.command("record", "--out", tmp_path / "kept").returncode == 0
    assert again.command("replay", f"--source=a={tmp_path / 'kept/a.jsonl'}").returncode == 0
    site.start()
    [frame] = site.wait_for(1)
    assert frame.detections.details == found.details
    assert read(again.read("a")[0].value).details == found.details
    assert frame.fields == {"a": {"site": 1, "uri": "s3://1.jpg"}}
    assert [*site.read("fused")[0].headers] == TRACE


def test_each_source_s_own_frame_id_offset_and_trace_are_passed_on(in_memory):
    site = in_memory(
        partitions=TWO, sources={"b": {"frame_offset": -100}}, output={"offsets": True}
    )
    site.started()
    for source, frame, trace in ("a", 0, TRACE), ("b", 100, [("b3", b"1-2")]):
        value = msgpack.packb({"stream": "cam", "frame": frame, **cars()})
        site.send_value(source, "cam", value, headers=trace)
    where = {"kafka": {"partition": 0, "offset": 0}}
    [frame] = site.wait_for(1)
    assert frame.fields == {"a": where, "b": where | {"frame": 100, "headers": {"b3": "1-2"}}}
    assert [*site.read("fused")[0].headers] == TRACE


@pytest.mark.parametrize("form", ["msgpack", "json"])
def test_a_frame_too_large_loses_the_worst_boxes_embeddings_before_any_plate_or_box(
    in_memory, form
):
    site = in_memory(partitions={"a": 1}, output={"format": form})
    site.largest[site.topic("fused")] = 40_000
    replica = site.started()
    boxes, scores = [[100 * n, 0, 100 * n + 50, 50] for n in range(20)], np.linspace(0.9, 0.5, 20)
    attributes = [{"plate": f"B {n}", "embedding": embedding(n)} for n in range(20)]
    sent = {"boxes": boxes, "scores": scores.tolist(), "labels": ["x"] * 20}
    site.send("a", "cam", 0, **sent, attributes=attributes, uri="s3://1.jpg")
    [frame] = site.wait_for(1)
    kept, found = 20 - frame.omitted["attributes"], frame.detections.attributes
    assert found == attributes[:kept] + [{"plate": f"B {n}"} for n in range(kept, 20)]
    assert 28_000 < len(site.read("fused")[0].value) <= 40_000
    assert (frame.truncated, frame.fields) == (0, {"a": {"uri": "s3://1.jpg"}})
    assert metric(replica, "truncated_frames_total") == 1
    assert "max.message.bytes" in site.logs()


def test_details_count_towards_the_limit_on_open_frames(in_memory):
    site = in_memory(partitions=TWO, alignment=PATIENT, limits={"open_boxes": 10_000})
    replica = site.started()
    site.play([0], sources="ab")
    for frame in range(1, 41):
        site.send("b", "cam", frame, **cars(), attributes=plates(frame))
    site.run(2)
    assert 0 < metric(replica, "open_frames") < 8
    assert site.frames()[1].closed == "overflow"
    assert 9000 < max(len(entry.value or b"") for entry in site.read("state")) < 22 * 10_000


def test_a_bad_detail_is_a_dead_letter_and_its_frame_is_whole(in_memory):
    site = in_memory(partitions={"a": 1})
    replica = site.started()
    site.send("a", "cam", 0, **cars(), attributes=[{"plate": "B 1"}])
    assert len(site.wait_for(1)[0].detections) == 2
    assert dict(site.read("dead-letters")[0].headers)["reason"] == b"bad_details"
    assert metric(replica, "dead_letters_total", reason="bad_details") == 1


def test_masks_and_key_points_meet_in_the_largest_image(in_memory):
    site = in_memory()
    site.started()
    for source, scale, size in ("a", 1, 200), ("b", 0.5, 100), ("c", 1 / 200, None):
        low, high = 40 * scale, 120 * scale
        mask = [[low, low, high, low, high, high, low, high]]
        own = {"masks": [mask], "keypoints": [[[low, high, 1]]], "width": size, "height": size}
        site.send(source, "cam", 0, boxes=[[low, low, high, high]], **own)
    found = site.wait_for(1)[0].detections
    assert (found.support.tolist(), bitmap_of_mask(found.masks[0]).shape) == ([3], (200, 200))
    assert outline(found.masks[0]) == pytest.approx([40, 40, 120, 120], abs=1)
    assert found.keypoints[0][0] == pytest.approx((40, 120, 1), abs=0.1)


RELEASED_CONSUMER = """
import sys, msgpack, streamfuse
assert streamfuse.__file__.startswith(sys.argv[1])
print([streamfuse.read_fused(v).detections.boxes.tolist() for v in msgpack.load(sys.stdin.buffer)])
"""


def released_boxes(values):
    command = [sys.executable, "-c", RELEASED_CONSUMER, tree := released_tree().resolve()]
    return json.loads(subprocess.check_output(command, cwd=tree, input=msgpack.packb(values)))


def test_the_output_stays_data_and_is_read_by_the_released_consumer_and_as_input(in_memory):
    odd = {"\x1b[2J": "\x9b\x7f\u202e", "crop": b"\xff", "blur": float("nan"), "track_id": 4}
    details = {"attributes": [odd, {}], "masks": [[[1, 1, 9, 1, 9, 9]], None]}
    values = []
    for form in "msgpack", "json":
        site = in_memory(partitions={"a": 1}, output={"format": form})
        site.started()
        site.send("a", "cam", 0, **cars(), **details, keypoints=[None, [[1, 2]]], note="\x07")
        [frame] = site.wait_for(1)
        assert all(text.isascii() and text.isprintable() for text in (whole(frame), summary(frame)))
        assert json.loads(whole(frame))["attributes"][0]["\x1b[2J"] == odd["\x1b[2J"]
        values.append(site.read("fused")[0].value)
        again = read(values[-1])
        assert (again.fault, again.fields) == (None, frame.fields)
        assert again.details.masks == frame.detections.masks
    assert released_boxes(values) == [CARS] * 2
    assert read_fused(values[1]).detections.attributes[0]["blur"] is None
    for name in "fused", "detections":
        schema = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
        jsonschema.validate(json.loads(values[1]), schema)
