"""A running deployment of the released version is replaced by this one, a replica at a time."""

import subprocess
import sys

import pytest

from streamfuse.tools.demo.scene import broken, simulate
from streamfuse.tools.replay import ticks
from tests.service.deployment import ALL, by_stream
from tests.service.on_kafka import Process
from tests.service.scraping import metric
from tests.stored.release import released_tree
from tests.stored.test_format_1 import MODEL

CAMERAS, LENGTH = 6, 100
# The first frames after the new replica has taken half of the shards, and all of them.
SHARED, ALONE = 80, 90


def test_an_upgrade_keeps_every_frame_the_weights_and_the_tracks(on_kafka):
    tree = released_tree()
    imported = [sys.executable, "-c", "import streamfuse; print(streamfuse.__file__)"]
    assert subprocess.check_output(imported, cwd=tree, text=True).startswith(str(tree.resolve()))
    alignment = {"timeout": "1h", "silent_after": "2h"}
    site = on_kafka(model=str(MODEL), fusion={"carry": True}, alignment=alignment)
    frames, tables, _ = simulate(CAMERAS, LENGTH, seed=0)
    tables = dict(zip(ALL, tables.values(), strict=True))
    scene = list(ticks(frames, tables | {"a": broken(tables["a"], frames, 0)}))

    def play(start, stop, sources=ALL):
        for tick in scene[start:stop]:
            for source in sources:
                for key, value, _ in tick.records[source]:
                    if tick.number in (SHARED, ALONE):  # Only tracks can put a box in these.
                        site.send(source, key.decode(), tick.number, boxes=[], scores=[], labels=[])
                    else:
                        site.send_value(source, key.decode(), value)

    def play_until_open(start, stop):
        """Source b is then two frames ahead."""
        play(start, stop, "ac")
        play(start and start + 2, stop + 2, "b")
        site.wait_for(CAMERAS * stop)
        site.until(lambda: sum(metric(r, "open_frames") for r in site.replicas) == 2 * CAMERAS)

    site.replicas.append(old := Process(site.write_settings(), tree))
    site.until(old.ready, 600)  # The first run ever compiles.
    play_until_open(0, SHARED)
    new = site.started()
    site.until(lambda: all(metric(r, "shards") == 3 and metric(r, "streams") for r in (old, new)))
    play_until_open(SHARED, ALONE)
    old.stop()
    play(ALONE, LENGTH, "ac")
    play(ALONE + 2, LENGTH, "b")

    streams = by_stream(site.wait_for(CAMERAS * LENGTH))
    assert len(streams) == CAMERAS
    for listed in streams.values():
        found = [(frame.epoch, frame.frame, frame.missing) for frame in listed]
        assert found == [(0, number, ()) for number in range(LENGTH)]
        for first in SHARED, ALONE:
            before, after = listed[first - 1].detections, listed[first].detections
            assert after.weights == pytest.approx(before.weights, abs=0.05)
            assert after.weights["a"] < listed[0].detections.weights["a"] / 2
            assert after.carried.sum() >= 5
    assert (metric(new, "recoveries_total"), metric(new, "lost_checkpoints_total")) == (0, 0)
    assert not site.read("dead-letters")
