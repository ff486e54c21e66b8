"""Sources draw boxes each in its own way, and score them on its own scale."""

import logging

import numpy as np
import pytest

from streamfuse import Detections, Fuser, Source, StreamfuseError
from streamfuse.shapes.box import Box
from tests.learning.sites import frames_of, fused, padded, report, score_on, scores_on, walkers

BUS = [400, 300, 1000, 600]


def assert_merged(results, right, sources, start):
    for frame in range(start, len(results)):
        assert results[frame].support.tolist() == [sources] * len(right(frame))
        assert min(score_on(results[frame], box, iou=0.85) for box in right(frame)) > 0.75


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("tight", ["a", "ab"])
@pytest.mark.parametrize("padding", [(1.77, 1.35), (1.3, 1.3), (2.0, 2.0), (1.8, 1.0), (1.0, 1.6)])
def test_padded_boxes_merge_at_the_right_size(padding, tight, count, caplog):
    def site(frame, rng):
        boxes = walkers(frame, count)
        given = {name: report(rng, (boxes, 0.9, "person")) for name in tight}
        return given | {"hog": report(rng, (padded(boxes, *padding), 0.9, "person"))}

    with caplog.at_level(logging.INFO):
        results = fused(frames_of(site, 200), fuser := Fuser())
    assert_merged(results, lambda frame: walkers(frame, count), len(tight) + 1, start=32)
    scales = fuser.health().learned.box_scale[0]
    assert scales == pytest.approx(np.array([(1, 1)] * len(tight) + [padding]), rel=0.06)
    assert "source 'hog' draws boxes" in caplog.text
    assert fuser.weights()["hog"] == 1


@pytest.mark.parametrize(
    ("paddings", "options", "right"),
    [((1.5, 1.5, 1.0), {}, 1.5), ((1.5, 1.0), {"0": Source(reference=True)}, 1.5)],
    ids=["the majority", "the reference"],
)
def test_whose_convention_is_right(paddings, options, right):
    def site(frame, rng):
        each = (report(rng, (padded(walkers(frame), by, by), 0.9, "person")) for by in paddings)
        return {str(at): given for at, given in enumerate(each)}

    results = fused(frames_of(site, 100), Fuser(sources=options))
    assert_merged(results, lambda frame: padded(walkers(frame), right, right), len(paddings), 32)


def test_a_shifted_source_that_starts_late_moves_nobody_else():
    def site(frame, rng):
        given = {name: report(rng, (walkers(frame), 0.9, "person")) for name in "ab"}
        shifted = report(rng, (np.add(walkers(frame), (20, 10, 20, 10)), 0.9, "person"))
        return given | {"c": shifted if frame >= 200 else None}

    results = fused(frames_of(site, 400))
    assert_merged(results, walkers, 3, start=300)
    for frame in range(200, 300):
        assert min(score_on(results[frame], box, iou=0.7) for box in walkers(frame)) > 0.5


@pytest.mark.parametrize("jitters", [(0.01, 0.06), (0.01, 0.06, 0.06)])
def test_the_steadier_source_shapes_the_box(jitters):
    def site(frame, rng):
        each = (report(rng, (walkers(frame, 1), 0.9, "person"), jitter=by) for by in jitters)
        return {str(at): given for at, given in enumerate(each)}

    def error(fuser):
        results = fused(frames_of(site, 600), fuser, numbered=False)
        pairs = ((results[at].boxes[0], walkers(at, 1)[0]) for at in range(200, 600))
        return 1 - np.mean([Box(*got).similarity(Box(*right)) for got, right in pairs])

    fuser = Fuser()
    assert error(fuser) < 0.7 * error(Fuser(method="wbf"))
    errors = fuser.health().learned.edge_error[0]
    assert errors[0] < 0.6 * errors[1]


@pytest.mark.parametrize("others", [0, 1])
def test_a_duplicate_from_another_tile_is_no_second_object(others):
    def site(frame, rng):
        whole = {"whole": report(rng, (BUS, 0.9, "bus"))} if others else {}
        return whole | {"tiled": report(rng, (BUS, 0.9, "bus"), (BUS, 0.8, "bus"))}

    for result in fused(frames_of(site, 50)):
        first, second = scores_on(result, BUS)
        assert first > 0.85 and second < 0.1


@pytest.mark.parametrize(
    ("pieces", "tiled"),
    [
        ([[400, 300, 700, 600], [700, 300, 1000, 600]], False),
        ([[400, 300, 1000, 380], [400, 380, 1000, 600]], False),
        ([[x, y, x + 300, y + 150] for x in (400, 700) for y in (300, 450)], False),
        ([[400, 300, 760, 600], [640, 300, 1000, 600]], True),
        ([BUS, [850, 300, 1000, 600]], True),
    ],
)
def test_a_box_that_tiles_cut_is_made_whole(pieces, tiled):
    def site(frame, rng):
        cut = report(rng, (pieces, 0.85, "bus"), jitter=0)
        return {"cut": cut, "whole": report(rng, (BUS, 0.9, "bus"))}

    for result in fused(frames_of(site, 100), Fuser(sources={"cut": Source(tiled=tiled)})):
        assert np.count_nonzero(result.scores > 0.1) == 1
        assert score_on(result, BUS, iou=0.9) > 0.8


def test_two_people_in_one_blob_stay_two():
    pair = [[100, 100, 160, 260], [150, 100, 210, 260]]
    given = {"a": Detections(pair, [0.9, 0.9]), "blobs": Detections([[100, 100, 210, 260]], [0.6])}
    result = Fuser().fuse(given)
    assert all(score_on(result, box, iou=0.9) for box in pair)


@pytest.mark.parametrize("method", ["evidence", "wbf"])
@pytest.mark.parametrize("stray", [1.002, 1.05, 1.2, -0.02, 37.0])
def test_a_few_scores_out_of_range_are_clipped(stray, method):
    fuser, boxes = Fuser(method=method), walkers(0, 2)
    for frame in range(200):
        strays = frame % 50 == (20 if stray > 2 else 0)
        result = fuser.fuse({"a": Detections(boxes, [stray if strays else 0.9, 0.001])})
        assert score_on(result, boxes[1]) < 0.002


@pytest.mark.parametrize(
    ("scores", "scale", "right"),
    [
        ([4.0, -1.0], "unbounded", [0.9, 0.25]),
        ([3.0, 0.0], "unbounded", [0.875, 0.5]),
        ([92.0, 20.0], "percent", [0.92, 0.2]),
        ([0.92, 0.2], "unit", [0.92, 0.2]),
    ],
)
def test_the_scale_of_the_scores_is_recognised_at_once(scores, scale, right):
    fuser = Fuser()
    result = fuser.fuse({"a": Detections(walkers(0, 2), scores)})
    assert result.scores == pytest.approx(right, abs=1e-3)
    assert fuser.health().learned.scores.tolist() == [[scale]]


def test_fractions_beside_pixels_are_scaled_or_refused():
    given = {"a": Detections([[0.1, 0.2, 0.3, 0.6]], [0.9]), "b": Detections([BUS], [0.9])}
    with pytest.raises(StreamfuseError, match="'a' is in fractions of the image and 'b' is in"):
        Fuser().fuse(given)
    given["b"] = Detections([[100, 100, 300, 300]], [0.9])
    result = Fuser().fuse(given, size=(1000, 500))
    assert scores_on(result, [100, 100, 300, 300], iou=0.99) == pytest.approx([0.9])
    assert given["a"].boxes.max() < 1
    assert Fuser().fuse({"a": given["a"], "b": given["a"]}).support.tolist() == [2]


def test_a_near_copy_does_not_make_its_original_seem_steady():
    def site(frame, rng):
        people, false = walkers(frame), padded(walkers(frame + 300, 2), 0.8, 0.8)
        given = {name: report(rng, (people, 0.9, "person"), jitter=0.02) for name in "ab"}
        loose = report(rng, (people, 0.9, "person"), (false, 0.6, "person"), jitter=0.06)
        return given | {"loose": loose, "copy": report(rng, (loose.boxes, 0.8, "person"))}

    fused(frames_of(site, 600), fuser := Fuser())
    errors = dict(zip(fuser.sources, fuser.health().learned.edge_error[0], strict=True))
    assert errors["loose"] > 1.8 * max(errors["a"], errors["b"])
