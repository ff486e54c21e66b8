"""A source's silence counts only for labels, places and sizes at which it has earned that."""

import numpy as np
import pytest

from streamfuse import Fuser, Source, StreamfuseError
from tests.learning.sites import far_cars, frames_of, fused, report, score_on, walkers

FIRE, TRUCK, POSTER = [900, 600, 1000, 720], [300, 560, 700, 800], [940, 640, 1000, 800]
COCO = ["person", "car", "truck", "dog"]
both_ways = pytest.mark.parametrize("numbered", [True, False], ids=["video", "stills"])


def people(frame, rng, sources="ab", **options):
    return {name: report(rng, (walkers(frame), 0.9, "person"), **options) for name in sources}


def assert_healthy(fuser):
    health = fuser.health()
    assert not health.alarms.any()
    assert (health.trust == 1).all()


@both_ways
@pytest.mark.parametrize("specialists", [1, 4])
@pytest.mark.parametrize("share", [0.2, 1.0], ids=["heads", "whole people"])
def test_a_specialist_keeps_its_score_in_every_frame(specialists, share, numbered):
    def spot(frame, at):
        x1, y1, x2, y2 = walkers(frame)[at]
        return [x1, y1, x2, y1 + share * (y2 - y1)]

    def site(frame, rng):
        own = {f"s{n}": report(rng, (spot(frame, n), 0.93, f"no-{n}")) for n in range(specialists)}
        return people(frame, rng) | own

    results = fused(frames_of(site, 400), fuser := Fuser(), numbered)
    for frame, result in enumerate(results):
        for n in range(specialists):
            assert score_on(result, spot(frame, n), f"no-{n}") == pytest.approx(0.93, abs=0.011)
            assert score_on(result, walkers(frame)[n], "person") == pytest.approx(0.9, abs=0.03)
    assert_healthy(fuser)
    assert not any(fuser.health().learned.synonyms) or specialists * share >= 1


@both_ways
@pytest.mark.parametrize("stray", [False, True])
def test_a_detector_that_was_long_empty_is_heard_from_its_first_box(stray, numbered):
    def site(frame, rng):
        given = people(frame, rng) | {"fire": report(rng, *[(FIRE, 0.9, "fire")] * (frame >= 300))}
        if stray and frame == 50:
            given["a"] = report(rng, (walkers(frame), 0.9, "person"), (FIRE, 0.3, "fire"))
            given["fire"] = report(rng, (walkers(frame)[0], 0.6, "person"))
        return given

    results = fused(frames_of(site, 400), fuser := Fuser(), numbered)
    assert min(score_on(result, FIRE, "fire") for result in results[300:]) > 0.5
    assert score_on(results[-1], FIRE, "fire") > 0.88
    assert_healthy(fuser)


@pytest.mark.parametrize(("names", "start"), [(None, 0), (COCO, 260)], ids=["bare", "declared"])
def test_a_label_that_the_others_never_report_keeps_its_score(names, start):
    def site(frame, rng):
        both = (walkers(frame), 0.9, "person"), (TRUCK, 0.98, "truck")
        return people(frame, rng, "bc", names=names) | {"a": report(rng, *both, names=names)}

    results = fused(frames_of(site, 300), fuser := Fuser())
    assert min(score_on(result, TRUCK, "truck") for result in results[start:]) > 0.96
    assert_healthy(fuser)


@both_ways
@pytest.mark.parametrize("near", ["person", "car"])
@pytest.mark.parametrize("sees_near", [False, True])
@pytest.mark.parametrize("start", [0, 300])
def test_what_only_one_source_can_see_is_kept(near, sees_near, start, numbered):
    def site(frame, rng):
        close, far = (walkers(frame), 0.9, near), (far_cars(frame), 0.9, "car")
        own = [close] * sees_near + [far] * (frame >= start)
        return {"a": report(rng, close), "b": report(rng, close), "far": report(rng, *own)}

    results = fused(frames_of(site, start + 400), fuser := Fuser(), numbered)
    least = 0.58 if sees_near else 0.85
    for frame in range(start, start + 400):
        assert min(score_on(results[frame], car) for car in far_cars(frame)) > least
        assert min(score_on(results[frame], box) for box in walkers(frame)) > 0.8
    assert_healthy(fuser)


def test_objects_too_small_for_the_others_are_kept_among_the_large_ones():
    def small(frame):
        return np.add(walkers(frame + 200)[:, [0, 1, 0, 1]], (0, 0, 12, 32))

    def site(frame, rng):
        both = (walkers(frame), 0.9, "person"), (small(frame), 0.9, "person")
        return people(frame, rng) | {"sharp": report(rng, *both)}

    for frame, result in enumerate(fused(frames_of(site, 300))):
        assert min(score_on(result, box) for box in small(frame)) > 0.58


def test_a_false_box_where_the_others_see_is_outvoted_all_night():
    def site(frame, rng):
        seen = [(walkers(frame), 0.9, "person")] * (frame < 600)
        a = report(rng, *seen, *[(POSTER, 0.9, "person")] * (frame >= 600))
        return {"a": a, "b": report(rng, *seen), "c": report(rng, *seen)}

    results = fused(frames_of(site, 3000))
    assert max(score_on(result, POSTER) for result in results[600:]) < 0.35


def test_false_boxes_that_come_and_go_are_outvoted_anywhere():
    spots = np.random.default_rng(1).uniform(0, (1800, 300), (400, 2))
    spots = np.c_[spots, np.add(spots, (40, 100))]

    def site(frame, rng):
        both = (walkers(frame), 0.9, "person"), (spots[frame], 0.9, "person")
        return people(frame, rng, "bc") | {"a": report(rng, *both)}

    results = fused(frames_of(site, 400))
    scores = np.array([score_on(results[frame], spots[frame]) for frame in range(30, 400)])
    assert (scores < 0.35).mean() > 0.95


def test_an_area_says_where_a_source_can_see():
    right = ((960, 0), (1920, 0), (1920, 1080), (960, 1080))
    rng, left, other = np.random.default_rng(0), [100, 500, 160, 660], [1500, 500, 1560, 660]
    a, b = report(rng, ([left, other], 0.9, "person")), report(rng)
    result = Fuser(sources={"b": Source(area=right)}, method="wbf").fuse({"a": a, "b": b})
    assert score_on(result, left) == pytest.approx(0.9, abs=0.011)
    assert score_on(result, other) == pytest.approx(0.45, abs=0.011)
    with pytest.raises(StreamfuseError, match="convex polygon"):
        Fuser(sources={"b": Source(area=right[:2])})


@pytest.mark.parametrize("others", ["b", "bc"])
@pytest.mark.parametrize("split", ["the middle", "the left", "by size"])
def test_sources_that_share_out_a_crowd_lose_nothing(split, others):
    def crowd(frame):
        boxes = walkers(frame, 16)
        boxes[:, 2:] = boxes[:, :2] + np.outer(np.linspace(0.6, 1.4, 16), (60, 160))
        x, tall = boxes[:, 0], boxes[:, 3] - boxes[:, 1]
        own = {"the middle": abs(x - 900) < 300, "the left": x < 900, "by size": tall < 160}
        return boxes, own[split]

    def site(frame, rng):
        boxes, own = crowd(frame)
        rest = {name: report(rng, (boxes[~own], 0.9, "person")) for name in others}
        return rest | {"a": report(rng, (boxes[own], 0.9, "person"))}

    results = fused(frames_of(site, 400), fuser := Fuser())
    found = [score_on(r, box, iou=0.8) for at, r in enumerate(results) for box in crowd(at)[0]]
    assert np.mean(np.greater(found, 0.5)) > 0.97
    assert_healthy(fuser)
