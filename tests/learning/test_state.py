"""What a stream learns depends on its own frames alone: not on batches, restores or neighbours."""

import numpy as np
import pytest

from streamfuse import Fuser, Source
from streamfuse.core.inputs import SourceDetections, batch_of_frames
from tests.learning.sites import far_cars, frames_of, padded, report, walkers

SOURCES = "a", "b", "far", "hog"


def site(frame, rng):
    """Everything at once: spellings, a dispute, tiles, padding, logits, a region and absences."""
    people, halves = walkers(frame), [[400, 300, 700, 600], [700, 300, 1000, 600]]
    parked = ([1200, 300, 1400, 400], 0.9, "car"), ([1500, 300, 1800, 500], 0.9, "truck")
    van, stray = [100, 100, 300, 220], rng.uniform(0, 900, 2) + np.array([[0, 0], [50, 90]])
    a = (people, 0.9, "Person"), (van, 0.9, "car"), ([400, 300, 1000, 600], 0.9, "bus"), *parked
    b = (people, 0.8, "person"), (van, 0.7, "truck"), (halves, 0.8, "Bus"), *parked
    given = {
        "a": report(rng, *a, (stray, 0.6, f"label {rng.integers(400)}")),
        "b": report(rng, *b, jitter=0.002),
        "far": report(rng, (far_cars(frame), 0.9, "CAR")),
        "hog": report(rng, (padded(people, 1.7, 1.3), 2.5, "PERSON"), jitter=0.05),
    }
    return [SourceDetections.of(given[name]) if rng.random() < 0.8 else None for name in SOURCES]


def run(fuser, frames, streams, ids):
    fused = fuser.fuse_batch(batch_of_frames(frames), streams, ids)
    for start, stop in zip(fused.offsets, fused.offsets[1:], strict=False):
        one = fused.select(slice(start, stop))
        arrays = one.boxes, one.scores, one.columns["members"]
        yield [one.names[label] for label in one.labels], *(each.tolist() for each in arrays)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["evidence", "wbf"])
def test_batches_restores_and_other_streams_change_nothing(method, seed):
    rng, names = np.random.default_rng(seed), ["east", "west"]
    videos = {name: frames_of(site, 150, seed + 10 * at) for at, name in enumerate(names)}
    alone, states = {}, {}
    for name, frames in videos.items():
        fuser = Fuser(sources=SOURCES, method=method)
        alone[name] = [next(run(fuser, [each], [name], [at])) for at, each in enumerate(frames)]
        states[name] = fuser.streams.snapshot(name)

    streams = rng.permutation(names * 150).tolist()
    ids = [streams[:at].count(name) for at, name in enumerate(streams)]
    fuser, start = Fuser(sources=SOURCES, method=method), 0
    while start < len(streams):
        part = slice(start, start := start + rng.integers(1, 40))
        keys = list(zip(streams[part], ids[part], strict=True))
        got = run(fuser, [videos[name][at] for name, at in keys], streams[part], ids[part])
        assert list(got) == [alone[name][at] for name, at in keys]
        before, fuser = fuser, Fuser(sources=SOURCES, method=method)
        for name in before.streams.slots:
            fuser.restore(name, before.streams.snapshot(name), set())
    assert {name: fuser.streams.snapshot(name) for name in names} == states


def test_a_shadow_teaches_the_others_nothing():
    frames = frames_of(site, 100)
    results = []
    for hog in Source(shadow=True), Source(weight=0):
        fuser = Fuser(sources={"a": Source(), "b": Source(), "far": Source(), "hog": hog})
        results.append([each[1:] for each in run(fuser, frames, [""] * 100, list(range(100)))])
    assert results[0] == results[1]


def test_health_shows_what_was_learned():
    fuser = Fuser(sources=SOURCES)
    list(run(fuser, frames_of(site, 200), [""] * 200, list(range(200))))
    learned = fuser.health().learned
    labels = [sorted(map(str.lower, each)) for each in learned.labels[0, 1:]]
    assert labels == [["bus", "car", "person", "truck"], ["car"], ["person"]]
    assert learned.region[0, 2] == pytest.approx([725, 115, 1125, 155], abs=40)
    assert learned.sizes[0, 2] == pytest.approx([39, 39], abs=3)
    assert learned.box_scale[0, 3] == pytest.approx([1.7, 1.3], abs=0.08)
    assert learned.edge_error[0, 3] > learned.edge_error[0, 1]
    assert learned.scores.tolist() == [["unit", "unit", "unit", "unbounded"]]
    assert Fuser(sources=SOURCES).health().learned.labels.shape == (0, 4)
