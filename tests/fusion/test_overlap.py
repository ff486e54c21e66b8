import numba
import numpy as np
import pytest

from streamfuse import Detections, Fuser
from streamfuse.core.batch import table_of
from streamfuse.evaluation import match
from streamfuse.evaluation.matching import closest
from streamfuse.fusion.clusters import DISCARDED
from streamfuse.fusion.groups import CONFIDENCE
from streamfuse.fusion.methods.wbf import wbf
from streamfuse.fusion.neighbours import neighbours
from streamfuse.fusion.seeds import Seeds
from streamfuse.jit.kernel import COMPILED
from streamfuse.jit.sorting import sort_rows
from streamfuse.shapes import index as overlap
from streamfuse.shapes.box import BOX
from streamfuse.shapes.index import COMPARISONS, SHORT_SEARCH, UNLIMITED
from tests.fitting.models import walk_model
from tests.fusion import reference
from tests.fusion.placings import HEAPED, PLACINGS, SPREAD, video
from tests.fusion.scenes import batch_of, groups_of, large

THRESHOLDS = (0.0, 0.05, 0.3, 0.5, 0.8, 1.0)
# Objects a source: for a part of a leaf, for several leaves, and for a tree.
COUNTS = (15, 100, 250) if COMPILED else (15,)


@numba.njit
def search_each(boxes, above, searches, found):
    """Mark the pairs in `found` if it has room for them, and return the comparisons made."""
    index = overlap.new_index(BOX, len(boxes))
    tree = overlap.full_tree(index, boxes, above, searches)
    budget = index.budget[0]
    for row in range(len(boxes)):
        count = overlap.overlapping(index, tree, boxes, BOX.at(boxes, row), row, len(boxes))
        for at in range(count if len(found) else 0):
            found[row, index.found[at]] = True
    return budget - index.budget[0]


def grouped(placing, count, sources="abc"):
    fuser = Fuser(sources=sources)
    return groups_of(fuser, batch_of(fuser, video(placing, count, 1, count, sources)))


def all_ious(boxes):
    return reference.iou(boxes[:, None], boxes)


def comparisons(placing, count, searches):
    boxes = grouped(placing, count).boxes
    return search_each(boxes, 0.5, searches, np.zeros((0, 0), np.bool_)) / len(boxes)


@pytest.mark.parametrize("placing", PLACINGS)
def test_the_index_finds_what_trying_every_pair_finds(placing):
    for count in COUNTS:
        boxes = grouped(placing, count).boxes
        ious = all_ious(boxes)
        for above in THRESHOLDS:
            search_each(boxes, above, UNLIMITED, found := np.zeros(ious.shape, np.bool_))
            assert np.array_equal(found, ious > above), (count, above)


@large
def test_a_tree_of_several_roots_finds_every_match():
    groups = grouped("a lattice", 100_000)  # each source has each box once
    assert (groups.boxes[neighbours(groups, 0.5)] == groups.boxes[:, None]).all()


@pytest.mark.parametrize("placing", PLACINGS)
def test_fusion_is_exact_outside_large_heaps(placing):
    for count in COUNTS if placing in SPREAD else COUNTS[:1]:
        groups, weights = grouped(placing, count), np.ones((1, 3))
        boxes, source, ious = groups.boxes, groups.source, all_ious(groups.boxes)
        for above in (0.3, 0.55, 0.8):
            near = neighbours(groups, above)
            assert np.array_equal(near, reference.neighbours(ious, source, above))
            seeds, value = Seeds(groups, weights, above), groups.values[:, CONFIDENCE]
            kept = seeds.suppressed(boxes, value, above).value != DISCARDED
            assert np.flatnonzero(kept).tolist() == reference.nms(ious, above)
        found = wbf(groups, weights, 0.55, False)
        expected = reference.clusters(boxes, source, groups.values[:, CONFIDENCE], 0.55)
        assert np.array_equal(found.members[found.value != DISCARDED], expected)


@pytest.mark.parametrize(("sources", "above"), [(3, 0.0), (150, 0.5)])
@large
def test_a_low_threshold_or_many_sources_make_no_heap(sources, above):
    names = [f"{source:03}" for source in range(sources)]
    groups = grouped("a carpet" if sources == 3 else "clean", 750 // sources, names)
    expected = reference.neighbours(all_ious(groups.boxes), groups.source, above)
    assert np.array_equal(neighbours(groups, above), expected)


@pytest.mark.parametrize("placing", PLACINGS)
@large
def test_evaluation_is_exact_even_in_heaps(placing):
    boxes = grouped(placing, 400).boxes
    truth, found = (
        table_of(
            np.zeros(len(b), int), b, -np.arange(len(b)) / 1, np.zeros(len(b), np.int32), ("x",)
        )
        for b in (boxes[::2], boxes[1::2])
    )
    ious = reference.iou(found.boxes[:, None], truth.boxes)
    matched = match(truth, found, [0.5, 0.9], max_detections=None).truth
    assert matched.tolist() == [reference.matches(ious, least) for least in (0.5, 0.9)]
    assert np.array_equal(closest(truth, found, 0.0)[0], ious.max(axis=1))


@pytest.mark.parametrize("placing", SPREAD)
@large
def test_the_largest_crowd_needs_under_half_of_the_budget(placing):
    assert 1 <= comparisons(placing, 10_000, UNLIMITED) < COMPARISONS / 2


@pytest.mark.parametrize("placing", HEAPED)
@large
def test_a_heap_takes_a_bounded_number_of_comparisons(placing):
    for count in (150, 3000):
        assert 1 <= comparisons(placing, count, 3 * count) <= COMPARISONS + SHORT_SEARCH + 1


@pytest.mark.parametrize("method", ["evidence", "dbf", "wbf", "soft-nms"])
@pytest.mark.parametrize("placing", ["identical", "one heap", "heaps of 300", "a carpet"])
@pytest.mark.parametrize("count", [150, 2000])
@large
def test_a_heap_harms_no_box_beside_it(method, placing, count):
    """The other boxes are the least sure, so the budget is gone when their turn comes."""
    apart = {
        name: (found.boxes - 5000, found.scores / 4)
        for name, found in next(video("clean", 20, 1)).items()
    }
    heap = next(video(placing, count, 1))
    both = {
        name: Detections(np.vstack([boxes, heap[name].boxes]), np.r_[scores, heap[name].scores])
        for name, (boxes, scores) in apart.items()
    }
    alone = Fuser(method=method, weights="fixed").fuse({s: Detections(*apart[s]) for s in apart})
    fused = Fuser(method=method, weights="fixed").fuse(both)
    beside = fused.boxes[:, 0] < -2000
    assert np.array_equal(fused.members[beside], alone.members)
    assert np.array_equal(fused.boxes[beside], alone.boxes)
    assert np.array_equal(fused.scores[beside], alone.scores)


@pytest.mark.parametrize("method", ["nms", "dbf"])
@pytest.mark.parametrize("count", [150, 2000])
def test_equal_boxes_are_still_suppressed_to_one(method, count):
    assert len(Fuser(method=method).fuse(next(video("identical", count, 1)))) == 1


@pytest.mark.parametrize("placing", PLACINGS)
@large
def test_no_placing_loses_a_box_or_makes_order_matter(placing):
    """With tracks, over frames whose boxes come in two orders."""
    fusers = [Fuser(walk_model(), weights="fixed") for _ in range(2)]
    for number, frame in enumerate(video(placing, 600, 3)):
        backwards = {
            name: Detections(found.boxes[::-1], found.scores[::-1], found.labels, found.names)
            for name, found in frame.items()
        }
        fused, again = (
            f.fuse(d, frame=number) for f, d in zip(fusers, (frame, backwards), strict=True)
        )
        assert np.array_equal(fused.boxes, again.boxes)
        assert np.array_equal(fused.scores, again.scores)
        assert np.isfinite(fused.boxes).all()
        used = [np.unique(column[column >= 0]) for column in fused.members.T]
        assert sum(map(len, used)) == (fused.members >= 0).sum() == 1800 - fused.dropped


@pytest.mark.parametrize("placing", ["one huge box", "crosses", "two distant clusters"])
@large
def test_the_tracker_finds_each_track_in_a_crowd(placing):
    """A track that found no box would be carried."""
    fuser, frame = Fuser(walk_model(), carry=True), next(video(placing, 1000, 1))
    counts = [len(fuser.fuse(frame, frame=number)) for number in range(4)]
    assert max(counts) == counts[0]
    unseen = fuser.fuse({name: Detections(np.zeros((0, 4)), []) for name in frame}, frame=4)
    assert len(unseen) > 500


def test_rows_sort_by_every_key_and_ties_keep_their_order():
    sort = numba.njit(
        lambda keys, order: sort_rows(keys, keys[:, 1].copy(), len(keys), order, order.copy())
    )
    for count in [*range(20), 63, 64, 65, 500]:
        keys = np.random.default_rng(count).integers(0, 4, (count, 3)).astype(float)
        sort(keys, order := np.empty(count, np.int64))
        np.testing.assert_array_equal(order, np.lexsort(keys.T[::-1]))
