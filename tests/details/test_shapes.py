"""How Python says, and finds out, what the numbers of a box mean."""

from dataclasses import replace

import numpy as np
import pytest

from streamfuse import Detections, Fuser, StreamfuseError
from streamfuse.offline import fuse_tables
from streamfuse.shapes.catalog import as_shape
from tests.fusion.scenes import walk

UPRIGHT = Detections([[20, 30, 80, 50]], [0.9])
TURNED = Detections([[50, 40, 60, 20, 0.1]], [0.9], shape="oriented", attributes={"n": [1]})
SOLID = Detections([[5, 4, 1, 4, 2, 2, 0]], [0.9], shape="box3d")

oriented = pytest.mark.xdist_group("shape-oriented")


@pytest.mark.parametrize(
    ("numbers", "shape", "message"),
    [
        (5, "box", 'x1, y1, x2, y2, or say shape="oriented"'),
        (7, "oriented", 'angle, or say shape="box3d"'),
        (6, "box", "x2, y2$"),
        (5, "rotated", "choose from box, oriented"),
    ],
)
def test_boxes_must_have_the_numbers_of_their_shape(numbers, shape, message):
    with pytest.raises(StreamfuseError, match=message):
        Detections(np.ones((1, numbers)), [1], shape=shape)


@oriented
def test_a_fuser_without_a_shape_takes_that_of_its_first_boxes():
    fuser = Fuser()
    assert not fuser.fuse({"a": Detections(), "b": Detections()}, frame=0)
    fused = fuser.fuse({"a": UPRIGHT, "b": TURNED}, frame=1)
    assert (fused.shape, fused.attributes) == ("oriented", [{"n": 1}])
    assert fused.boxes[0] == pytest.approx([50, 40, 60, 20, 0.05])
    assert fuser.fuse({"a": UPRIGHT, "b": TURNED}, frame=3, late={"b": 2}).support.tolist() == [1]
    assert fuser.fuse({"a": UPRIGHT}).shape == "oriented"


def test_a_fuser_of_upright_boxes_stays_so():
    settled = Fuser()
    settled.fuse({"a": UPRIGHT})
    for fuser in settled, Fuser(shape="box"):
        fused = fuser.fuse({"a": UPRIGHT, "b": TURNED})
        assert (fused.shape, fused.support.tolist()) == ("box", [2])


@pytest.mark.parametrize(("shape", "culprit"), [(None, "a"), ("box", "b")])
def test_boxes_in_an_image_and_in_space_are_refused_together_and_change_nothing(shape, culprit):
    fuser = Fuser(shape=shape)
    with pytest.raises(StreamfuseError, match=f"source '{culprit}' has the shape"):
        fuser.fuse({"a": UPRIGHT, "b": SOLID})
    assert (fuser.fuse({"c": UPRIGHT}).shape, fuser.sources) == ("box", ("c",))


@oriented
def test_a_held_key_point_moves_with_its_oriented_box():
    def seen(frame, **details):
        return Detections([[50 + 2 * frame, 40, 60, 20, 0.1]], [0.9], shape="oriented", **details)

    fuser = Fuser(sources="ab")
    for frame in range(14):
        slow = None if frame % 5 else seen(frame, keypoints=[[[50 + 2 * frame, 40]]])
        fused = fuser.fuse({"a": seen(frame), "b": slow}, frame=frame)
    assert fused.keypoints[0][0] == pytest.approx((76, 40, 1), abs=0.5)


@oriented
def test_tables_need_no_shape_to_be_named():
    frames, tables, _ = walk(0, 3)
    tables["b"] = replace(tables["b"], boxes=as_shape(tables["b"].boxes, "oriented"))
    unnamed, named = (
        fuse_tables(Fuser(sources="abc", shape=shape), frames, tables)
        for shape in (None, "oriented")
    )
    assert (unnamed.table.boxes.shape[1], unnamed.support.max()) == (5, 3)
    assert np.array_equal(unnamed.table.boxes, named.table.boxes)


@oriented
def test_oriented_boxes_in_fractions_become_pixels():
    upended = Detections([[0.25, 0.4, 0.2, 0.3, np.pi / 2]], [0.9], shape="oriented")
    fused = Fuser().fuse({"a": upended, "b": UPRIGHT}, size=(200, 100))
    assert fused.support.tolist() == [2]
    assert as_shape(fused.boxes, "box")[0] == pytest.approx([20, 30, 80, 50], abs=1e-3)
    with pytest.raises(StreamfuseError, match="'a' is in fractions"):
        Fuser().fuse({"a": upended, "b": TURNED})


@oriented
@pytest.mark.parametrize(
    ("box", "warning"),
    [([50, 40, 60, 20, -75], "in degrees"), ([5e5, 5e6, 4, 2, 0], "far from the origin")],
)
def test_numbers_that_would_quietly_spoil_a_fusion_are_warned_of(box, warning, caplog):
    Fuser().fuse({"a": TURNED, "b": Detections([box], [0.9], shape="oriented")})
    [said] = caplog.messages
    assert said.startswith("source 'b'")
    assert warning in said
