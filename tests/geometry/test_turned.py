import numpy as np
import pytest
import shapely

from streamfuse.core.errors import InputError
from streamfuse.shapes import catalog
from streamfuse.shapes.box import Box
from streamfuse.shapes.planes import affine
from streamfuse.shapes.spot import Spot
from tests.geometry.turned import our_iou, polygon, random_boxes, rewritten, shapely_iou

TURNED = pytest.mark.parametrize("shape", ["oriented", "box3d"])


@TURNED
def test_the_iou_is_shapelys(shape):
    random = np.random.default_rng(0)
    pairs = list(zip(*(random_boxes(random, 600, shape) for _ in "ab"), strict=True))
    expected = np.array([shapely_iou(*pair) for pair in pairs])
    assert [our_iou(*pair) for pair in pairs] == pytest.approx(expected, abs=1e-9)
    assert 0.2 < np.mean(expected > 0) < 0.8


def test_edges_and_corners_that_coincide_need_no_luck():
    random = np.random.default_rng(1)
    for _ in range(600):
        low, sides = random.integers(0, 3, (2, 2)), random.integers(1, 4, (2, 2))
        upright = np.c_[low, low + sides].astype(float)
        a, b = rewritten(random, catalog.as_shape(upright, "oriented"))
        b[4] += random.choice([0, 1e-15, -1e-12])
        assert our_iou(a, b) == pytest.approx(
            Box(*upright[0]).similarity(Box(*upright[1])), abs=1e-9
        )


def test_the_iou_holds_far_from_the_origin():
    here, there = [0, 0, 4, 2, 0.3], [1, 0.5, 4, 2, 0.5]
    away = np.array([5e6, -4e6, 0, 0, 0])
    assert our_iou(here + away, there + away) == pytest.approx(shapely_iou(here, there))


@TURNED
def test_every_way_to_write_a_box_has_one_canonical_form(shape):
    random = np.random.default_rng(2)
    boxes = random_boxes(random, 300, shape)
    if shape == "oriented":
        boxes[::3, 2] = boxes[::3, 3]
    usual = catalog.canonical(boxes)
    assert catalog.canonical(rewritten(random, boxes)) == pytest.approx(usual)
    assert [our_iou(*pair) for pair in zip(boxes, usual, strict=True)] == pytest.approx([1] * 300)


def test_corners_and_envelopes_are_shapelys_and_lead_back_in_either_winding():
    boxes = random_boxes(np.random.default_rng(3), 100, "oriented")
    corners, polygons = catalog.corners(boxes), [polygon(*row) for row in boxes]
    assert catalog.envelopes(boxes) == pytest.approx(shapely.bounds(polygons))
    assert shapely.hausdorff_distance(shapely.polygons(corners), polygons).max() < 1e-9
    for given in corners, corners[:, ::-1], np.roll(corners, 1, axis=1):
        assert catalog.oriented_from(given) == pytest.approx(catalog.canonical(boxes))


def test_a_quadrilateral_with_no_area_gives_no_valid_box():
    flat = [[[0, 0], [1, 1], [2, 2], [1, 1]], [[3, 3]] * 4]
    assert not catalog.are_valid(catalog.oriented_from(np.array(flat))).any()


def test_a_turn_and_a_scale_move_a_3d_box_with_its_heading():
    turn = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1.0]])
    rows = np.array([[1, 2, 3, 2, 4, 1.5, 3.0]])
    moved = catalog.shape_of(rows).at(rows, 0).transformed(affine(2, 2, 10, 0) @ turn)
    assert moved.canonical() == pytest.approx((6, 2, 6, 4, 8, 3, 3 - 1.5 * np.pi))


def test_spots_are_as_similar_in_every_direction():
    around = [Spot(np.cos(angle), np.sin(angle), 1.0) for angle in range(6)]
    assert [Spot(0, 0, 1.0).similarity(other) for other in around] == pytest.approx([0.5] * 6)


def test_only_upright_and_oriented_boxes_pass_for_each_other():
    upright = np.array([[0, 0, 4, 2], [4, 0, 0, 2.0]])
    oriented = catalog.as_shape(upright, "oriented")
    assert oriented[0].tolist() == [2, 1, 4, 2, 0]
    assert catalog.are_valid(catalog.as_shape(oriented, "box")).tolist() == [True, False]
    with pytest.raises(InputError, match="'box' cannot be fused as 'box3d'"):
        catalog.as_shape(upright, "box3d")


def test_a_box_of_columns_answers_for_each_row():
    rows = np.array([[1, 0, 3, 1], [2, 0, 1, 1], [0, 0, np.inf, 1], [np.nan, 0, 1, 1]])
    assert Box(*rows.T).is_valid().tolist() == [True, False, False, False]
    assert Box(*rows[:1].T).similarity(Box(0, 0, 2, 1)).tolist() == [1 / 3]
