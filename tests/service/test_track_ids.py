"""Track ids on the output: through crashes, new models, lost state and the cameras of a floor."""

import pytest

from streamfuse.service import recovery
from tests.fitting.models import scene_model
from tests.geometry.test_scenes import camera
from tests.service.accidents import create_topic, delete_topic
from tests.service.test_alignment import TWO, records

RARELY = {"checkpoint_every": "60s"}


def send(site, source, frame, places, stream="cam"):
    """Each object walks along a row of its own."""
    boxes = [[2 * frame, 200 * place, 2 * frame + 60, 200 * place + 150] for place in places]
    site.send(
        source, stream, frame, boxes=boxes, scores=[0.95] * len(boxes), labels=["x"] * len(boxes)
    )


def film(site, frames, places, sources="ab"):
    for frame in frames:
        for source in sources:
            send(site, source, frame, places)
        site.run(0.04)


def tracked(frame):
    found = zip(frame.detections.boxes[:, 1], frame.detections.track_ids.tolist(), strict=True)
    return {round(top / 200): id for top, id in found if id >= 0}


def assert_one_id_each(frames, places):
    pairs = {pair for frame in frames for pair in tracked(frame).items()}
    assert sorted(place for place, _ in pairs) == sorted(places)
    assert len({id for _, id in pairs}) == len(places)


def test_21_late_records_are_used_and_ids_outlast_a_kill(deploy):
    site = deploy(partitions=TWO, kafka=RARELY)
    replica = site.started()

    def play(frames, places):
        for frame in frames:
            send(site, "a", frame, places)
            site.until(lambda count=frame + 1: len(site.read("fused")) == count)
            if frame % 5 == 4:
                send(site, "b", frame - 4, [*places, 3])

    play(range(30), [0, 1])
    site.until(lambda: records(replica, "delayed") == 6)
    replica.kill()
    site.started()
    play(range(30, 45), [2, 1])
    frames = site.frames()
    assert [frame.frame for frame in frames] == list(range(45))
    assert_one_id_each(frames, range(4))
    assert {1, 3} <= tracked(frames[29]).keys() & tracked(frames[-1]).keys()


def test_22_an_id_follows_a_person_from_one_camera_of_a_floor_to_the_next(deploy):
    cameras = {"a": camera("west", 0), "b": camera("east", 60)}
    for each in cameras.values():
        del each["topic"]
    site = deploy(partitions=TWO, sources=cameras, floor={"radius": 4}, output={"format": "json"})
    for frame, x in enumerate(range(30, 140)):
        for source, stream, at in ("a", "west", x), ("b", "east", x - 60):
            boxes = [[at - 5, 10, at + 5, 50]] * (5 <= at <= 95)
            site.send(source, stream, frame, boxes=boxes, scores=[0.95] * len(boxes), labels=None)
    site.start()
    found = [frame.detections for frame in site.wait_for(110)]
    assert [each.members.tolist() for each in (found[0], found[-1])] == [[[0, -1]], [[-1, 0]]]
    assert {id for each in found for id in each.track_ids.tolist()} - {-1} == {1}
    assert found[-1].track_ids.tolist() == [1]
    assert found[-1].velocities.tolist() == [pytest.approx([1, 0], abs=0.1)]


@pytest.mark.parametrize("crashes", [1, 2])
def test_a_successor_that_fuses_otherwise_goes_on_with_the_published_ids(in_memory, crashes):
    site = in_memory(partitions=TWO, kafka=RARELY)
    replica = site.started()
    film(site, range(10), [0], "a")
    site.run(0.3)
    # They come too late for the first owner, but its successor finds them in their frames.
    for frame in range(10):
        send(site, "b", frame, [1, 0] if frame < 4 else [0])
    film(site, range(10, 20), [0, 2])
    for _ in range(crashes - 1):
        replica.kill()
        site.fetch_size = lambda tp: None
        replica = site.started()
    replica.kill()
    site.fetch_size = lambda tp: 3
    site.started()
    film(site, range(20, 30), [3, 2, 0])
    assert_one_id_each(site.wait_for(30), [0, 2, 3])


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_ids_outlast_a_new_model(in_memory, tmp_path, end):
    scene_model().save(tmp_path / "model.json")
    site = in_memory(kafka=RARELY)
    replica = site.started()
    film(site, range(10), [1], "abc")
    film(site, range(10, 20), [0, 1], "abc")
    getattr(replica, end)()
    site.started(model="model.json")
    film(site, range(20, 30), [2, 0, 1], "abc")
    frames = site.wait_for(30)
    assert_one_id_each(frames, range(3))
    assert (frames[-1].model is not None, len(tracked(frames[-1]))) == (True, 3)


@pytest.mark.parametrize("lost", ["the input", "the checkpoints", "both, and a long output"])
def test_ids_go_on_where_frames_cannot_be_fused_again(in_memory, monkeypatch, lost):
    site = in_memory(partitions=TWO, kafka=RARELY)
    replica = site.started()
    film(site, range(10), [0, 1, 2])
    film(site, range(10, 20), [1])
    replica.kill()
    if lost != "the checkpoints":
        site.delete_records("a"), site.delete_records("b")
    if lost != "the input":
        delete_topic(site, "state"), create_topic(site, "state", 6)
    if lost.endswith("long output"):
        monkeypatch.setattr(recovery, "TAIL", 5)
    site.started(kafka={"start": "latest"})
    film(site, range(23, 30), [3, 4, 1])
    frames = site.wait_for(27)
    assert_one_id_each(frames, range(5))
    assert len(tracked(frames[-1])) == 3


def test_a_stream_that_was_forgotten_returns_with_new_ids(in_memory):
    site = in_memory(partitions=TWO, alignment={"forget_after": "6s"})
    replica = site.started()
    film(site, range(5), [0, 1])
    site.run(8)
    replica.stop()
    site.started()
    film(site, range(5), [2])
    frames = site.wait_for(10)
    assert_one_id_each(frames, range(3))
    assert frames[-1].epoch == 1
