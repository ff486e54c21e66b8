from dataclasses import replace

import numpy as np
import pytest

from streamfuse import Fuser
from streamfuse.batches import Batch
from streamfuse.consensus.window import FLOOR, STEP
from streamfuse.evaluation import evaluate
from streamfuse.offline import fuse_tables
from tests.fitting.models import real_model, real_scene, scene_model
from tests.fusion.scenes import batch_of, scene


def weights_over(fuser, given):
    frames, tables, _ = given
    batch = Batch.of_tables([tables.get(name) for name in fuser.sources], 0, len(frames))
    return fuser.fuse_batch(batch, [frames.streams[s] for s in frames.stream]).weights


def broken(given, name, start, stop):
    """One source's coordinates are halved for a while."""
    table = given.tables[name]
    during = ((table.frames >= start) & (table.frames < stop))[:, None]
    halved = replace(table, boxes=np.where(during, table.boxes / 2, table.boxes))
    return given._replace(tables=given.tables | {name: halved})


@pytest.mark.parametrize("fitted", [False, True])
def test_a_broken_source_loses_its_weight_smoothly_and_gets_it_back(fitted):
    fuser = Fuser(scene_model() if fitted else None, sources="abc")
    weights = weights_over(fuser, broken(scene(0, frames=1400), "b", 300, 900))
    assert (weights[:300] == 1).all()
    assert (weights[700:900, 1] == FLOOR).all()
    assert (weights[1300:] == 1).all()
    assert (weights[:, [0, 2]] == 1).all()
    assert np.abs(np.diff(weights, axis=0)).max() <= STEP + 1e-9


def test_two_sources_that_disagree_keep_their_weights():
    given = broken(scene(0, frames=400, sources="ab"), "b", 0, 400)
    assert (weights_over(Fuser(sources="ab"), given) == 1).all()


def test_a_fault_on_one_stream_leaves_the_others_alone():
    fuser, healthy = Fuser(sources="abc", window=50), scene(0, frames=100)
    pairs = zip(healthy(), broken(healthy, "b", 0, 100)(), strict=True)
    fuser.fuse_batch(batch_of(fuser, [f for pair in pairs for f in pair]), ["good", "bad"] * 100)
    assert fuser.weights("good") == {"a": 1, "b": 1, "c": 1}
    assert fuser.weights("bad") == {"a": 1, "b": FLOOR, "c": 1}


def test_missing_frames_count_neither_way():
    fuser, frames = Fuser(sources="abcd", window=50), scene(0, frames=100, sources="abcd")
    weights_over(fuser, broken(frames, "b", 0, 100))
    weights_over(fuser, frames._replace(tables={name: frames.tables[name] for name in "ac"}))
    assert fuser.weights("camera") == {"a": 1, "b": FLOOR, "c": 1, "d": 1}


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("split", ["fit", "test"])
@pytest.mark.parametrize("name", ["mot17", "voc2007"])
def test_real_healthy_sources_keep_their_whole_weight(data, name, split, fitted):
    given = real_scene(data, name, split)
    fuser = Fuser(real_model(data, name) if fitted else None, sources=list(given.tables))
    assert weights_over(fuser, given).min(axis=0).tolist() == [1] * len(given.tables)


@pytest.mark.parametrize("source", ["dpm", "frcnn", "sdp"])
def test_a_real_broken_source_is_found_and_ap_gains_by_it(data, source):
    model, healthy = real_model(data, "mot17"), real_scene(data, "mot17", "test")
    given = broken(healthy, source, 0, len(healthy.frames))
    weighed, fixed = (Fuser(model, weights=weights) for weights in ("consensus", "fixed"))
    with_weights, without = (
        evaluate(given.truth, fuse_tables(fuser, given.frames, given.tables).table).ap
        for fuser in (weighed, fixed)
    )
    assert with_weights > without
    for stream in given.frames.streams:
        assert weighed.weights(stream) == dict.fromkeys(given.tables, 1) | {source: FLOOR}
