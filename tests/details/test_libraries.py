"""Details and shapes through supervision, and Ultralytics' own classes where it is installed."""

from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import supervision as sv

from streamfuse import Detections, Fuser
from streamfuse.details import bitmap_of_mask
from tests.details.pictures import block, official

BOXES = np.array([[20.0, 20, 60, 80], [120, 20, 160, 80]])
BITMAPS = np.array([block(*box) for box in BOXES.astype(int)])
POINTS = np.array(
    [[[25, 30, 0.5], [0, 0, 0.25], [45, 70, 1]], [[130, 30, 1], [140, 40, 1], [150, 60, 1]]]
)
PRESENT = np.where(POINTS[..., :1] > 0, POINTS, 0)
TURNED = [50, 40, 60, 20, 0.5]


class StandIn(SimpleNamespace):
    def cpu(self):
        return self


def stand_in(image, names, boxes=None, obb=None, **others):
    def found(rows, numbers, **places):
        ids = rows[:, -3] if rows.shape[1] > numbers + 2 else None
        return StandIn(conf=rows[:, -2], cls=rows[:, -1], id=ids, **places)

    return StandIn(
        names=names,
        boxes=None if boxes is None else found(boxes, 4, xyxy=boxes[:, :4]),
        obb=None if obb is None else found(obb, 5, xywhr=obb[:, :5]),
        **{name: StandIn(data=rows, orig_shape=image.shape[:2]) for name, rows in others.items()},
    )


@pytest.fixture
def result(monkeypatch, tmp_path):
    def make(**arrays):
        image, names = np.zeros((100, 200, 3), np.uint8), {0: "person"}
        if not find_spec("ultralytics"):
            return stand_in(image, names, **{n: np.float32(a) for n, a in arrays.items()})
        import torch
        from ultralytics.engine.results import Results

        tensors = {name: torch.tensor(np.float32(each)) for name, each in arrays.items()}
        return Results(image, "", names, **tensors)

    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    return make


@pytest.mark.parametrize("padding", [(0, 0), (7, 7), (6, 7), (25, 25)])
def test_ultralytics_masks_come_out_of_their_letterbox(result, padding):
    masks = np.pad(BITMAPS[:, ::2, ::2], [(0, 0), padding, (0, 0)])
    read = Detections.from_ultralytics(result(boxes=np.c_[BOXES, [1, 1], [0, 0]], masks=masks))
    assert read.masks == [*map(official, BITMAPS)]
    assert read.attributes is read.keypoints is None


def test_ultralytics_key_points_and_track_ids_are_read(result):
    given = result(boxes=np.c_[BOXES, [7, 9], [1, 1], [0, 0]], keypoints=POINTS)
    read = Detections.from_ultralytics(given)
    assert np.array_equal(read.keypoints, PRESENT)
    assert repr(read.attributes) == "[{'track_id': 7}, {'track_id': 9}]"
    nothing = result(boxes=np.zeros((0, 6)), keypoints=np.zeros((1, 0, 51)))
    assert Detections.from_ultralytics(nothing).details is None


def test_ultralytics_boxes_are_oriented_when_asked(result):
    def read(**arrays):
        return Detections.from_ultralytics(result(**arrays), shape="oriented")

    assert read(obb=[[*TURNED, 0.9, 0]]).boxes.tolist() == [TURNED]
    assert read(boxes=[[*BOXES[0], 0.9, 0]]).boxes.tolist() == [[40, 50, 40, 60, 0]]
    assert read(obb=np.zeros((0, 7))).shape == "oriented"


@pytest.mark.parametrize("compact", [False, True])
def test_supervision_s_masks_data_and_track_ids_survive_a_round_trip(compact):
    data = {"plate": np.array(["AB", "C"]), "vector": np.eye(2), "mixed": [1, "one"]}
    masks = sv.CompactMask.from_dense(BITMAPS, BOXES, (100, 200)) if compact else BITMAPS
    given = sv.Detections(BOXES, masks, tracker_id=np.array([4, -1]), data=dict(data))
    given["opaque"] = [object(), object()]
    read = Detections.from_supervision(given)
    assert read.attributes[0] == {"plate": "AB", "vector": [1, 0], "mixed": 1, "track_id": 4}
    back = read.to_supervision()
    assert np.array_equal(back.mask, BITMAPS)
    assert back.tracker_id.tolist() == [4, -1]
    assert back.data.keys() == {*data, "class_name"}
    assert (back["plate"].dtype, back["vector"].shape) == (data["plate"].dtype, (2, 2))
    assert back["mixed"].tolist() == [1, "one"]


def test_a_fused_frame_s_own_columns_are_not_hidden_by_attributes():
    sent = [{"support": "x", "class_name": "y", "track_id": 7}, None]
    a = Detections(BOXES, [0.9, 0.8], attributes=sent, masks=[BITMAPS[0], None])
    out = Fuser().fuse({"a": a}).to_supervision()
    assert (out["support"].tolist(), out["class_name"].tolist()) == ([1, 1], ["object"] * 2)
    assert out["source_track_ids"].tolist() == [{"a": 7}, None]
    assert (out.tracker_id.tolist(), out.area.tolist()) == ([-1, -1], [2400, 0])


def test_masks_of_unlike_sizes_go_to_supervision_at_the_largest():
    given = Detections(BOXES, [1, 1], masks=[BITMAPS[0, ::2, ::2], BITMAPS[1]])
    assert bitmap_of_mask(given.masks[0]).shape == (50, 100)
    assert np.array_equal(given.to_supervision().mask, BITMAPS)


def test_supervision_s_key_points_pass_both_ways():
    read = Detections.from_supervision(sv.KeyPoints(POINTS[..., :2], None, POINTS[..., 2]))
    assert read.boxes.tolist() == [[25, 30, 45, 70], [130, 30, 150, 60]]
    assert (read.scores.tolist(), np.array_equal(read.keypoints, PRESENT)) == ([0.5, 1], True)
    out = Detections(BOXES, [0.5, 0.25], keypoints=POINTS).to_key_points()
    for back in map(Detections.from_supervision, (out, sv.Detections.from_key_points(out))):
        assert (back.boxes.tolist(), back.scores.tolist()) == (BOXES.tolist(), [0.5, 0.25])
        assert (np.array_equal(back.keypoints, PRESENT), back.attributes) == (True, None)


def test_nothing_seen_passes_as_key_points_and_as_oriented_boxes():
    assert not len(Detections.from_supervision(sv.KeyPoints.empty()).to_key_points())
    empty = Detections.from_supervision(sv.Detections.empty(), shape="oriented")
    assert empty.to_supervision()["xyxyxyxy"].shape == (0, 4, 2)


def test_supervision_s_oriented_boxes_pass_both_ways():
    out = Detections([TURNED], [1], shape="oriented").to_supervision()
    corners = out["xyxyxyxy"][0]
    assert out.xyxy[0] == pytest.approx([*corners.min(axis=0), *corners.max(axis=0)])
    assert Detections.from_supervision(out, shape="oriented").boxes[0] == pytest.approx(TURNED)
    assert Detections.from_supervision(out).shape == "box"
