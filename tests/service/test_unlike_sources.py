"""Detectors that are nothing alike, through the service with no model and no settings."""

import msgpack
import numpy as np
import pytest

from tests.learning.sites import far_cars, padded, report, score_on, scores_on, walkers
from tests.service.deployment import ALL, by_stream
from tests.service.scraping import metric

FRAMES, FIRE, BUS = 400, [900, 600, 1000, 720], [400, 100, 1000, 400]
PARKED = ([1200, 100, 1400, 200], 0.9, "car"), ([1500, 100, 1800, 300], 0.9, "truck")
HALVES = [[400, 100, 700, 400], [700, 100, 1000, 400]]


def people(frame, label="person", score=0.9):
    return walkers(frame), score, label


def heads(frame):
    return walkers(frame) - [0, 0, 0, 130]


# By stream: what each of the sources a, b and c sees in a frame.
SITES = {
    "helmets": lambda f: ([people(f)], [people(f)], [(heads(f), 0.93, "no-helmet")]),
    "fire": lambda f: ([people(f)], [people(f)], [(FIRE, 0.9, "fire")] * (f >= 300)),
    "truck": lambda f: ([people(f), (BUS, 0.98, "truck")], [people(f)], [people(f)]),
    "far": lambda f: ([people(f, "car")], [people(f, "car")], [(far_cars(f), 0.9, "car")]),
    "dusk": lambda f: (*[[people(f)] * (f < 100)] * 2, [people(f, score=0.95)]),
    "spelt": lambda f: ([people(f)], [people(f, "Person")], [people(f, "PERSON")]),
    "synonym": lambda f: ([people(f)], [people(f)], [people(f, "pedestrian")]),
    "dispute": lambda f: (
        [*PARKED, (BUS, 0.95, "car")],
        [*PARKED, (BUS, 0.9, "truck")],
        [*PARKED, (BUS, 0.9, "car")],
    ),
    "stray": lambda f: [[people(f, score=1.03 if f == 9 else 0.9), (FIRE, 0.02, "cat")]] * 3,
    "padded": lambda f: ([people(f)], [people(f)], [(padded(walkers(f), 1.77, 1.35), 2, "person")]),
    "tiles": lambda f: ([(BUS, 0.9, "bus")], [([BUS, BUS], 0.9, "bus")], [(HALVES, 0.9, "bus")]),
    "fractions": lambda f: ([people(f)], [people(f)], [(walkers(f) / 2000, 0.9, "person")]),
}


def play(site):
    rng = np.random.default_rng(0)
    for frame in range(FRAMES):
        for stream, sees in SITES.items():
            for source, things in zip(ALL, sees(frame), strict=True):
                seen = report(rng, *things, jitter=0.002 if stream == "tiles" else 0.015)
                sent = {
                    name: getattr(seen, name).tolist() for name in ("boxes", "scores", "labels")
                }
                size = {"width": 2000, "height": 2000} if source == "a" else {}
                site.send_value(source, stream, msgpack.packb({"frame": frame, **sent, **size}))


def test_unlike_sources_give_the_right_objects(deploy):
    site = deploy(alignment={"timeout": "5s"})
    play(site)
    replica = site.started()
    streams = by_stream(site.wait_for(FRAMES * len(SITES)))

    def least(stream, boxes, label=None, start=0, iou=0.5):
        frames = streams[stream][start:]
        return min(
            score_on(f.detections, box, label, iou) for f in frames for box in boxes(f.frame)
        )

    def most(stream):
        return max(np.count_nonzero(f.detections.scores > 0.25) for f in streams[stream][32:])

    assert least("helmets", heads, "no-helmet") > 0.91
    assert least("fire", lambda _: [FIRE], "fire", 300) > 0.88
    assert least("truck", lambda _: [BUS], "truck") > 0.96
    assert least("far", far_cars) > 0.88
    assert least("dusk", walkers, start=350) > 0.9
    assert least("synonym", walkers, "person") > 0.88 < least("synonym", walkers, "pedestrian")
    assert least("dispute", lambda _: [BUS], "car") > 0.88
    assert max(scores_on(f.detections, FIRE)[0] for f in streams["stray"]) < 0.04
    assert least("tiles", lambda _: [BUS], iou=0.9) > 0.88
    for stream in "spelt", "padded", "fractions":
        assert least(stream, walkers, "person", 32, iou=0.85) > 0.8
    counts = {"spelt": 4, "padded": 4, "fractions": 4, "dispute": 3, "tiles": 1}
    assert {stream: most(stream) for stream in counts} == counts

    site.until(lambda: metric(replica, "alarmed_streams") > 0)
    assert (
        metric(replica, "alarmed_streams", alarm="blind") == metric(replica, "alarmed_streams") == 2
    )
    assert metric(replica, "synonym_streams", source="c") == metric(replica, "synonym_streams") == 1
    assert metric(replica, "rescaled_score_streams") == 1
    assert (
        metric(replica, "own_labels", source="b") == 0 < metric(replica, "own_labels", source="c")
    )
    assert metric(replica, "box_width_ratio", source="a") == pytest.approx(1, abs=0.02)
    assert metric(replica, "box_width_ratio", source="c") > 1.05
    assert "{'pedestrian': 'person'}" in site.logs()
