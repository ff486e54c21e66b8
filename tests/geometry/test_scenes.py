"""Image sizes, views and the floor, through the service."""

import numpy as np
import pytest

from benchmarks import floor
from streamfuse.core.errors import InputError
from tests.service.in_memory import InMemory
from tests.service.scraping import metric

SAME = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def camera(name, shift):
    """From above, 100 units of the floor from `shift` on."""
    geometry = {"size": [100, 100], "homography": [[1, 0, shift], [0, 1, 0], [0, 0, 1]]}
    return {"topic": "test.a", "stream_aliases": {name: "hall"}, "geometry": geometry}


def test_the_output_keeps_its_coordinates_while_the_largest_source_is_missing(tmp_path):
    site = InMemory(tmp_path, partitions={"a": 1, "b": 1})
    replica = site.started()
    site.send("a", "cam", 0, boxes=[[100, 100, 300, 500]], width=1920, height=1080)
    for frame in 0, 1, 2:
        site.send("b", "cam", frame, boxes=[[50, 50, 150, 250]], width=960, height=540)
        site.wait_for(frame + 1)
        if frame == 1:
            replica.stop()
            site.started()
    found = [(f.width, f.detections.boxes.tolist()) for f in site.frames()]
    assert found == [(1920, [[100, 100, 300, 500]])] * 3


@pytest.mark.parametrize("method", ["wbf", "evidence"])
def test_a_narrow_camera_s_silence_counts_only_in_its_view(tmp_path, method):
    thermal = {"b": {"geometry": {"size": [100, 100], "homography": SAME}}}
    site = InMemory(tmp_path, None, {"a": 1, "b": 1}, sources=thermal, fusion={"method": method})
    site.start()
    # Both see the first object once, which earns the camera a say on it.
    for frame, seen in enumerate([[[0, 0, 9, 9]], []]):
        both = [[0, 0, 9, 9], [200, 0, 209, 9]]
        site.send("a", "cam", frame, boxes=both, scores=[0.8] * 2, labels=None)
        site.send("b", "cam", frame, boxes=seen, scores=[0.8] * len(seen), labels=None)
    found = site.wait_for(2)[1].detections
    assert found.boxes[:, 0].tolist() == [200, 0]
    assert found.scores == pytest.approx([0.8, 0.4], abs=1e-3)


@pytest.mark.parametrize("form", ["msgpack", "json"])
def test_cameras_on_one_topic_are_fused_on_the_floor(tmp_path, form):
    cameras = {"a": camera("west", 0), "east": camera("east", 60)}
    settings = {"sources": cameras, "floor": {"radius": 2}, "output": {"format": form}}
    site = InMemory(tmp_path, None, {"a": 3}, **settings)
    replica = site.started()
    both, west_only, missed, cut_off = ([x - 5, 10, x + 5, 50] for x in (80, 20, 95, 40))
    cut_off[3] = 100
    boxes = [cut_off, both, west_only, missed]
    site.send("a", "west", 0, boxes=boxes, scores=[0.8] * 4, labels=["x"] * 4)
    site.send("a", "east", 0, boxes=[[16, 30, 26, 50]])
    site.send("a", "car park", 0)
    [frame] = site.wait_for(1)
    assert (frame.stream, frame.closed) == ("hall", "complete")
    order = np.argsort(frame.positions[:, 0])
    assert frame.positions[order] == pytest.approx(np.array([[20, 50], [80.5, 50], [95, 50]]))
    assert frame.detections.scores[order] == pytest.approx([0.8, 0.8, 0.4])
    assert frame.detections.members[order].tolist() == [[2, -1], [1, 0], [3, -1]]
    assert frame.member_boxes[order[1]].tolist() == [both, [16, 30, 26, 50]]
    assert np.isnan(frame.member_boxes[order[0], 1]).all()
    assert metric(replica, "records_total", outcome="uncovered") == 1
    assert not site.read("dead-letters")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"floor": {"radius": 1}}, "sources.a.geometry: a floor needs"),
        ({"sources": {"b": {"topic": "test.a"}}}, "each needs `stream_aliases`"),
        ({"sources": {"b": {"format": "dlstreamer"}}}, "needs alignment.fps"),
    ],
)
def test_settings_that_lack_a_part_are_refused(tmp_path, settings, said):
    with pytest.raises(InputError, match=said):
        InMemory(tmp_path, **settings)


def test_seven_cameras_beat_the_best_one_and_their_union(data):
    scores = floor.compare(data / "wildtrack")
    assert scores["streamfuse"].f1 > max(s.f1 for name, s in scores.items() if name != "streamfuse")


def test_a_knocked_camera_loses_its_weight_and_no_other_does(data):
    weights = np.array(floor.weights(data / "wildtrack", knocked=2))
    assert weights[-1, 2] < 0.01
    assert np.delete(weights[-1], 2).min() > 0.9
