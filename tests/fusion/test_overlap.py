import numba
import numpy as np
import pytest

from streamfuse import Detections, Fuser
from streamfuse.fusion import overlap
from streamfuse.fusion.neighbours import NOBODY, neighbours
from streamfuse.fusion.overlap import PILE
from streamfuse.fusion.sorting import sort_rows
from tests.fusion.scenes import batch_of, groups_of


@numba.njit
def query_each(boxes, above):
    """Which pairs the grid finds, and how many boxes it had to try."""
    index, found = overlap.new_index(len(boxes)), np.zeros((len(boxes), len(boxes)), np.bool_)
    grid = overlap.empty_grid(index, boxes)
    for row in range(len(boxes)):
        overlap.file_box(index, grid, overlap.box_at(boxes, row), row)
    tried = 0
    for row in range(len(boxes)):
        box = overlap.box_at(boxes, row)
        for at in range(overlap.overlapping(index, grid, boxes, box, above, len(boxes))):
            found[row, index.found[at]] = True
        if grid.columns:
            tried += overlap._in_cells(index, grid, boxes, box, above, len(boxes), 0)
    return found, tried


def all_ious(boxes):
    low = np.maximum(boxes[:, None, :2], boxes[:, :2])
    shared = (np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - low).clip(0).prod(axis=2)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return shared / (areas[:, None] + areas - shared)


def crowd(seed):
    """From a few boxes to hundreds, of like or very unlike sizes, spread out or piled up."""
    rng = np.random.default_rng(seed)
    count = rng.choice([3, 64, 65, 300, 600])
    centre = rng.uniform(-1, 1, (count, 2)) * rng.choice([0.01, 3, 20], 2)
    half = rng.lognormal(0, rng.choice([0.1, 0.5, 2]), (count, 2))
    return np.hstack([centre - half, centre + half])


@pytest.mark.parametrize("above", [0, 0.05, 0.3, 0.5, 0.8, 1])
def test_the_grid_finds_what_trying_every_pair_finds(above):
    for seed in range(40):
        boxes = crowd(seed)
        np.testing.assert_array_equal(query_each(boxes, float(above))[0], all_ious(boxes) > above)


@pytest.mark.parametrize("above", [0, 0.05, 0.3, 0.5, 0.8, 1])
def test_a_neighbour_is_each_other_sources_surest_overlapping_box(above):
    fuser, rng = Fuser(sources="abc"), np.random.default_rng(0)
    for seed in range(40):
        parts = zip("abc", np.array_split(crowd(seed), 3), strict=True)
        frame = {name: Detections(part, rng.random(len(part))) for name, part in parts}
        groups = groups_of(fuser, batch_of(fuser, [frame]))
        rows, close = np.arange(len(groups.boxes)), all_ious(groups.boxes) > above
        expected = np.stack(
            [np.where(close & (groups.source == s), rows, NOBODY).min(axis=1) for s in range(3)], 1
        )
        expected[rows, groups.source] = rows
        np.testing.assert_array_equal(neighbours(groups, float(above)), expected)


@pytest.mark.parametrize("columns", [1, 45, 2000])
def test_disjoint_boxes_cost_a_few_tries_each_however_they_lie(columns):
    corner = 20.0 * np.stack(np.divmod(np.arange(2000), columns), axis=1)
    assert 0 < query_each(np.hstack([corner, corner + 10]), 0.5)[1] < 10 * 2000


def test_rows_sort_by_every_key_and_ties_keep_their_order():
    sort = numba.njit(
        lambda keys, order: sort_rows(keys, keys[:, 1].copy(), len(keys), order, order.copy())
    )
    for count in [*range(20), 63, 64, 65, 500]:
        keys = np.random.default_rng(count).integers(0, 4, (count, 3)).astype(float)
        sort(keys, order := np.empty(count, np.int64))
        np.testing.assert_array_equal(order, np.lexsort(keys.T[::-1]))


@pytest.mark.parametrize("method", ["evidence", "dbf", "wbf"])
def test_a_pile_of_equal_boxes_harms_no_other_box(method):
    pile = [[0, 0, 10, 10]] * (3 * PILE)
    found = Detections([*pile, [50, 50, 60, 60]], np.linspace(0.1, 0.9, len(pile) + 1))
    fused = Fuser(method=method).fuse({"a": found, "b": found})
    assert fused.members[fused.boxes[:, 0] == 50].tolist() == [[len(pile)] * 2]
