"""Oriented and 3D boxes through the service."""

import numpy as np
import pytest

from streamfuse.model.format import Model
from streamfuse.shapes.catalog import envelopes
from streamfuse.streaming.scaling import rows_of
from tests.service.scraping import metric
from tests.service.test_details import PATIENT, TWO, released_boxes
from tests.wire.reading import read

ORIENTED, BOX3D = (pytest.mark.xdist_group(f"shape-{name}") for name in ("oriented", "box3d"))
SHAPES = pytest.mark.parametrize(
    ("shape", "field", "box"),
    [
        pytest.param("oriented", "oriented_boxes", [200, 100, 80, 20, 0.5], marks=ORIENTED),
        # So small and so near that it would pass for fractions of an image.
        pytest.param("box3d", "boxes_3d", [0.5, 0.5, 0.2, 0.8, 0.6, 0.9, 0.5], marks=BOX3D),
    ],
)


@SHAPES
@pytest.mark.parametrize("form", ["msgpack", "json"])
def test_a_shape_keeps_its_track_id_over_a_crash(in_memory, shape, field, box, form):
    site = in_memory(partitions=TWO, fusion={"shape": shape}, output={"format": form})
    replica, far = site.started(), [300, 300, *box[2:]]
    for frame in range(12):
        if frame == 8:
            site.wait_for(8)
            replica.kill()
            site.start()
        site.send("a", "cam", frame, boxes=None, **{field: [box]}, width=640, height=640)
        site.send("b", "cam", frame, boxes=[box, far], scores=[0.9, 0.1], labels=["x", "x"])
    found = [frame.detections for frame in site.wait_for(12)]
    assert {(each.shape, each.support[0], each.track_ids[0]) for each in found[3:]} == {
        (shape, 2, 1)
    }
    assert found[-1].boxes[0] == pytest.approx(box, abs=1e-3)
    value = site.read("fused")[-1].value
    assert released_boxes([value])[0] == pytest.approx(envelopes(found[-1].boxes), abs=1e-3)
    assert np.array_equal(
        rows_of(read(value, settings={"fusion": {"shape": shape}})), found[-1].boxes
    )
    assert not site.read("dead-letters")


@ORIENTED
def test_oriented_boxes_are_scaled_from_a_smaller_image_and_from_fractions(in_memory):
    site = in_memory(fusion={"shape": "oriented"})
    site.started()
    for source, scale, size in ("a", 1, 400), ("b", 0.5, 200), ("c", 1 / 400, None):
        box = [scale * number for number in (200, 100, 80, 20)]
        site.send(source, "cam", 0, boxes=[[*box, 0.5]], width=size, height=size)
    found = site.wait_for(1)[0].detections
    assert found.support.tolist() == [3]
    assert found.boxes[0] == pytest.approx([200, 100, 80, 20, 0.5], abs=1e-3)


@SHAPES
def test_a_change_of_shape_converts_the_open_frames_or_gives_them_up(in_memory, shape, field, box):
    site = in_memory(partitions=TWO, alignment=PATIENT)
    replica = site.started()
    site.play(range(6), sources="ab")
    site.send("a", "cam", 6, boxes=[[0, 0, 50, 20]])
    site.until(lambda: metric(replica, "open_frames") == 1)
    replica.stop()
    site.start(fusion={"shape": shape})
    for source, frame in ("b", 6), ("a", 7), ("b", 7):
        site.send(source, "cam", frame, **{field: [box]})
    *_, was_open, new = (frame.detections for frame in site.wait_for(8))
    converted = [[25, 10, 50, 20, 0]] * (shape == "oriented")
    assert np.allclose(sorted(was_open.boxes.tolist()), [*converted, box], atol=1e-3)
    assert np.allclose(new.boxes[~new.carried], [box], atol=1e-3)


@ORIENTED
def test_a_model_gives_its_shape_to_its_own_streams(in_memory, tmp_path):
    path = tmp_path / "model.json"
    Model(1, "evidence", {}, {}, shape="oriented").save(path)
    site = in_memory(partitions={"a": 1}, streams={"air*": {"model": str(path)}})
    site.started()
    for stream in "air-1", "gate":
        site.send("a", stream, 0, oriented_boxes=[[200, 100, 80, 20, 0.5]])
    shapes = {frame.stream: frame.detections.shape for frame in site.wait_for(2)}
    assert shapes == {"air-1": "oriented", "gate": "box"}


@pytest.mark.parametrize(("shape", "field", "box"), [each.values for each in SHAPES.args[1]])
def test_a_recording_keeps_the_shape(on_kafka, tmp_path, shape, field, box):
    site = on_kafka(partitions={"a": 1}, fusion={"shape": shape})
    site.send("a", "cam", 0, boxes=[], scores=[], labels=[])
    site.send("a", "cam", 1, **{field: [box]})
    assert site.command("record", "--out", tmp_path / "kept").returncode == 0
    assert site.command("replay", f"--source=a={tmp_path / 'kept/a.jsonl'}").returncode == 0
    again = read(site.read("a")[-1].value, settings={"fusion": {"shape": shape}})
    assert rows_of(again)[0] == pytest.approx(box, abs=1e-4)
