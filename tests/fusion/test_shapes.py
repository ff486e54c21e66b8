import numpy as np
import pytest

from streamfuse import Detections, Fuser
from streamfuse.core.errors import InputError
from streamfuse.model.format import Model
from streamfuse.shapes import catalog
from tests.geometry.turned import our_iou, random_boxes, rewritten

SHAPES = [
    pytest.param(name, marks=pytest.mark.xdist_group(f"shape-{name}"))
    for name in ("oriented", "box3d")
]
each_shape = pytest.mark.parametrize("shape", SHAPES)
each_method = pytest.mark.parametrize("method", ["evidence", "wbf", "dbf", "nms"])
in_3d = pytest.mark.xdist_group("shape-box3d")


def seen(shape, boxes, score=0.9):
    return Detections(boxes, [score] * len(boxes), shape=shape)


def row_of(shape, count, apart):
    """Long boxes side by side, at a slant."""
    x, y = np.outer([-1, 1], np.arange(count) * apart / np.sqrt(2))
    rest = [8, 2, np.pi / 4] if shape == "oriented" else [1, 8, 2, 2, np.pi / 4]
    return np.c_[x, y, np.tile(rest, (count, 1))]


def moved(boxes, frames):
    return boxes + np.r_[0.5, 0.5, np.zeros(boxes.shape[1] - 2)] * frames


@each_shape
@each_method
def test_the_result_does_not_depend_on_how_an_angle_is_written(shape, method):
    random = np.random.default_rng(0)
    true, fusers = random_boxes(random, 12, shape, 30), [Fuser(method=method) for _ in "ab"]
    for frame in range(6):
        sent = {n: (true + random.normal(0, 0.05, true.shape), random.random(12)) for n in "abc"}
        plain, other = (
            fuser.fuse(
                {n: Detections(write(boxes), s, shape=shape) for n, (boxes, s) in sent.items()},
                frame=frame,
            )
            for fuser, write in zip(fusers, (np.array, lambda b: rewritten(random, b)), strict=True)
        )
        assert other.boxes == pytest.approx(plain.boxes, abs=1e-4)
        assert other.scores == pytest.approx(plain.scores, abs=1e-3)
        assert other.members.tolist() == plain.members.tolist()
        assert len(plain) < 18


@each_shape
@each_method
def test_boxes_that_lie_side_by_side_at_a_slant_stay_apart(shape, method):
    boxes = row_of(shape, 5, 2.1)
    fused = Fuser(method=method).fuse({"a": seen(shape, boxes), "b": seen(shape, boxes[::-1])})
    assert fused.boxes[fused.boxes[:, 1].argsort()] == pytest.approx(boxes, abs=1e-5)


@pytest.mark.xdist_group("shape-oriented")
def test_angles_on_either_side_of_the_wrap_meet_in_the_middle():
    given = {"a": [[0, 0, 8, 2, np.pi / 2 - 0.1]], "b": [[0, 0, 2, 8, 0.1]]}
    [box] = Fuser().fuse({name: seen("oriented", rows) for name, rows in given.items()}).boxes
    assert our_iou(box, [0, 0, 2, 8, 0]) == pytest.approx(1, abs=1e-4)


@in_3d
@each_method
def test_a_flipped_heading_is_outvoted_and_not_averaged(method):
    car, yaws = [10, 5, 1, 4, 2, 1.5], {"a": (3.1 - np.pi, 0.9), "b": (3.1, 0.7), "c": (-3.18, 0.7)}
    given = {name: seen("box3d", [[*car, yaw]], score) for name, (yaw, score) in yaws.items()}
    fused = Fuser(method=method).fuse(given)
    assert fused.boxes[0] == pytest.approx([*car, 3.1], abs=0.01)


@in_3d
def test_boxes_above_each_other_are_two_objects():
    low, high = [0, 0, 1, 4, 2, 2, 0], [0, 0, 3.5, 4, 2, 2, 0]
    assert len(Fuser().fuse({"a": seen("box3d", [low]), "b": seen("box3d", [high])})) == 2


@each_shape
def test_neighbours_keep_their_ids_also_through_a_restore(shape):
    fuser, boxes, ids = Fuser(sources="ab", shape=shape), row_of(shape, 4, 2.2), []
    for frame in range(12):
        if frame == 6:
            state, fuser = fuser.streams.snapshot(""), Fuser(sources="ab", shape=shape)
            fuser.restore("", state, set())
        now = moved(boxes, frame)
        # A flickering source makes a neighbour's score the better fit.
        given = {"a": seen(shape, now), "b": seen(shape, now[frame % 2 :: 2])}
        fused = fuser.fuse(given, frame=frame)
        ids.append(fused.track_ids[fused.boxes[:, 1].argsort()].tolist())
    assert sorted(ids[5]) == [1, 2, 3, 4]
    assert ids[5:] == ids[-1:] * 7
    assert fused.velocities == pytest.approx(np.full((4, 2), 0.5), abs=0.05)


@each_shape
def test_a_slow_sources_boxes_move_on_between_its_records(shape):
    fuser, boxes = Fuser(), row_of(shape, 2, 30)
    for frame in range(20):
        now = moved(boxes, frame)
        slow = None if frame % 5 else seen(shape, now)
        fused = fuser.fuse({"quick": seen(shape, now[:1]), "slow": slow}, frame=frame)
    [held] = fused.boxes[fused.carried]
    assert our_iou(held, now[1]) > 0.9


@in_3d
@pytest.mark.parametrize("sources", ["abc", "ac", "cd"])
def test_a_source_that_gives_the_bottom_of_its_boxes_for_their_centre_is_corrected(sources):
    random, fuser = np.random.default_rng(0), Fuser()
    for _ in range(60):
        true = row_of("box3d", 6, 12) + random.normal(0, 0.1, (6, 7))
        given = {name: true + random.normal(0, 0.02, true.shape) for name in sources}
        given["c"][:, 2] -= 0.5 * true[:, 5]
        fused = fuser.fuse({name: seen("box3d", rows) for name, rows in given.items()})
    assert fused.boxes[fused.boxes[:, 1].argsort(), 2] == pytest.approx(true[:, 2], abs=0.06)


@each_shape
def test_a_source_of_random_boxes_loses_its_weight(shape):
    random, fuser = np.random.default_rng(0), Fuser()
    for _ in range(60):
        true = random_boxes(random, 8, shape, 60)
        given = {name: true + random.normal(0, 0.03, true.shape) for name in "ab"}
        given["c"] = random_boxes(random, 8, shape, 60)
        fuser.fuse({name: seen(shape, rows) for name, rows in given.items()})
    assert fuser.weights() == pytest.approx({"a": 1, "b": 1, "c": 0}, abs=0.1)


@each_shape
def test_a_box_with_no_size_or_no_angle_is_dropped_and_counted(shape):
    boxes = row_of(shape, 4, 10)
    boxes[0, -1], boxes[1, -2], boxes[2, 0] = np.nan, 0, np.inf
    fused = Fuser().fuse({"a": seen(shape, boxes)})
    assert (len(fused), fused.dropped) == (1, 3)
    assert catalog.are_valid(fused.boxes).all()


def test_a_model_of_another_shape_is_refused():
    with pytest.raises(InputError, match="fitted on the shape 'box', not on 'box3d'"):
        Fuser(Model(format=1, method="wbf", sources={}, methods={}), shape="box3d")
