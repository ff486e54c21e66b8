"""Simulated dusk: colour cameras go empty at frame DUSK, and the last source is a thermal one."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from benchmarks import breaking as faults
from benchmarks.faults import weigh
from streamfuse import Fuser
from streamfuse.consensus.alarms import Alarm
from streamfuse.consensus.trust import FLOOR
from streamfuse.core.batch import table_of
from streamfuse.fitting import fit
from tests.consensus.scenes import NAMES, changed, weights_over
from tests.fusion.scenes import Scene, one_video, random_boxes

DUSK, WINDOW, DAWN, FRAMES = 300, 300, 900, 1000


def people(at, boxes, scores):
    return table_of(at, boxes, scores, np.zeros(len(at), np.int32), ("person",))


def evening(colour=2, walkers=4, speed=2.0, fade=0, sees=0.95, seed=0):
    """People walk to and fro. The colour cameras lose them over `fade` frames, until DAWN."""
    rng, time = np.random.default_rng(seed), np.arange(FRAMES)[:, None]
    x = np.abs((rng.uniform(0, 800, walkers) + speed * time) % 800 - 400).ravel()
    y, at = np.tile(np.linspace(0, 600, walkers), FRAMES), np.repeat(time, walkers)
    boxes, tables = np.c_[x, y, x + 40, y + 100], {}
    light = np.where(at < DAWN, np.clip((DUSK - at) / (fade + 1e-9), 0, 1), 1)
    for name in NAMES[: colour + 1]:
        thermal = len(tables) == colour
        rows = np.flatnonzero(rng.random(len(at)) < sees * (1 if thermal else light))
        scores = np.full(len(rows), 0.95) if thermal else rng.uniform(0.8, 0.95, len(rows))
        tables[name] = people(at[rows], boxes[rows] + rng.normal(0, 1.5, (len(rows), 4)), scores)
    truth = people(at, boxes, np.ones(len(at))).with_columns(ignored=np.zeros(len(at), np.bool_))
    return Scene(one_video(FRAMES), tables, truth)


def by_day(table):
    return table.select(table.frames < DUSK)


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(
    "scenery",
    [
        {},
        {"colour": 1},
        {"colour": 3},
        {"colour": 9},
        {"walkers": 1},
        {"walkers": 1, "colour": 1},
        {"speed": 0.7},
        {"walkers": 20},
        {"speed": 12},
        {"sees": 0.75},
        {"fade": 200},
    ],
    ids=str,
)
def test_what_only_the_thermal_camera_follows_is_kept(scenery, fitted, numbered):
    given = evening(**scenery)
    colour = len(given.tables) - 1
    model = fit(*daylight(scenery), method="evidence") if fitted else None
    fuser = Fuser(model, sources=list(given.tables))
    for at, frame in enumerate(given()):
        fused = fuser.fuse(frame, frame=at if numbered else None)
        alarms = fuser.health().alarms[0].tolist()
        assert alarms[-1] == Alarm.NONE
        if DUSK + WINDOW <= at < DAWN:
            assert alarms[:-1] == [Alarm.BLIND] * colour
            assert np.mean(np.r_[fused.scores > 0.5, True]) > 0.7
        elif at < DUSK - scenery.get("fade", 0) or at > DAWN + 50:
            assert min(fused.weights.values()) == 1


def daylight(scenery):
    _, tables, truth = evening(**scenery | {"fade": 0}, seed=1)
    return one_video(DUSK), {name: by_day(table) for name, table in tables.items()}, by_day(truth)


def test_a_slow_thermal_camera_shows_the_others_blind_too():
    given = evening()
    slow = given.tables["c"].select(given.tables["c"].frames % 5 == 0)
    given = changed(given, c=replace(slow, absent=np.flatnonzero(np.arange(FRAMES) % 5)))
    weights = weights_over(Fuser(sources="abc"), given)
    assert (weights[DUSK + WINDOW : DAWN] == [FLOOR, FLOOR, 1]).all()


def test_walkers_that_go_on_to_where_nobody_has_been_show_the_others_blind():
    given = evening()
    onward = {}
    for name, table in given.tables.items():
        x = 3.0 * table.frames
        onward[name] = replace(table, boxes=np.c_[x, table.boxes[:, 1], x + 40, table.boxes[:, 3]])
    weights = weights_over(Fuser(sources="abc"), changed(given, **onward))
    assert (weights[DUSK + WINDOW : DAWN] == [FLOOR, FLOOR, 1]).all()


def night(boxes, frames):
    return people(frames, boxes, np.full(len(frames), 0.95))


def frozen(table, rng):
    return faults.broken(table, one_video(FRAMES), faults.repeated, DUSK)


def from_other_frames(table, rng):
    return faults.broken(table, one_video(FRAMES), faults.three_times, DUSK)


def behind(table, rng):
    return faults.behind(by_day(table), one_video(FRAMES), rng)


def random_ones(table, rng):
    frames = np.repeat(np.arange(DUSK, FRAMES), 30)
    return faults.in_order(by_day(table), night(random_boxes(rng, len(frames)) / 2, frames))


def on_a_wall(table, rng):
    frames = np.arange(DUSK, FRAMES)[np.repeat(rng.random((FRAMES - DUSK) // 20) < 0.8, 20)]
    boxes = rng.normal([200, 200, 240, 300], 3, (len(frames), 4))
    return faults.in_order(by_day(table), night(boxes, frames))


@pytest.mark.parametrize("colour", [1, 2])
@pytest.mark.parametrize("walkers", [1, 4, 20])
@pytest.mark.parametrize("fault", [frozen, from_other_frames, behind, random_ones, on_a_wall])
def test_false_boxes_in_an_empty_scene_do_not_make_the_others_blind(fault, walkers, colour):
    given = evening(colour, walkers)
    last = NAMES[colour]
    given = changed(given, **{last: fault(given.tables[last], np.random.default_rng(0))})
    assert (weights_over(Fuser(sources=list(given.tables)), given)[:DAWN, :-1] == 1).all()


def test_a_restore_changes_nothing_from_dusk_to_dawn():
    given, whole, fuser, parts = evening(fade=100), Fuser(sources="abc"), Fuser(), []
    for start, stop in pairwise(range(0, FRAMES + 1, 5)):
        state, fuser = fuser.streams.snapshot("camera"), Fuser(sources="abc")
        fuser.restore("camera", state, set())
        parts.append(weigh(fuser, given.frames, given.tables, start, stop)[0])
    assert np.array_equal(np.concatenate(parts), weights_over(whole, given))
    assert fuser.streams.snapshot("camera") == whole.streams.snapshot("camera")
