from dataclasses import replace

import numpy as np
import pytest

from benchmarks import breaking as faults
from streamfuse import Fuser
from streamfuse.consensus.alarms import Alarm
from streamfuse.consensus.trust import FLOOR
from tests.consensus.scenes import breaking, changed, weights_over
from tests.consensus.specialists import KINDS, sent, site
from tests.fusion.scenes import batch_of


def assert_no_alarm(given, declared):
    fuser, frames = Fuser(sources=list(given.tables)), list(sent(given, declared))
    for at in range(0, len(frames), 4):
        fused = fuser.fuse_batch(batch_of(fuser, frames[at : at + 4]), [""] * 4)
        assert (fused.by_frame["weights"] == 1).all()
        assert not fuser.health().alarms.any()


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("scenery", [{}, {"strays": 0.1}, {"shared": 1, "own": 8}], ids=str)
@pytest.mark.parametrize("kinds", [*zip(KINDS), ("late", "late", "late"), KINDS[:3]], ids=str)
def test_a_specialist_keeps_its_weight_and_raises_no_alarm(kinds, scenery, declared):
    assert_no_alarm(site(kinds, frames=600, **scenery), declared)


@pytest.mark.parametrize("kind", KINDS)
def test_a_specialist_beside_one_other_source_is_not_disputed(kind):
    assert_no_alarm(site([kind], usual=1, own=8, strays=0.05, frames=600), True)


@pytest.mark.parametrize("usual", [2, 3])
@pytest.mark.parametrize("padding", [(1.3, 1.1), (1.8, 1.35), (2, 2)])
def test_a_source_with_padded_boxes_keeps_its_weight(padding, usual):
    given = site([], usual, frames=300)
    table = given.tables["usual-0"]
    more = (table.boxes[:, 2:] - table.boxes[:, :2]) * (np.array(padding) - 1) / 2
    padded = replace(table, boxes=table.boxes + np.hstack([-more, more]))
    assert_no_alarm(changed(given, **{"usual-0": padded}), True)


@pytest.mark.parametrize("start", [0, 300])
@pytest.mark.parametrize(
    "fault", [faults.random_frames, faults.halved, faults.repeated, faults.behind]
)
def test_a_broken_source_is_found_among_specialists(fault, start):
    given = breaking(site(KINDS[:3], usual=3, strays=0.05), "usual-0", fault, start)
    fuser = Fuser(sources=list(given.tables))
    weights, broken = weights_over(fuser, given), np.array(fuser.sources) == "usual-0"
    assert (weights[start + 150 :, broken] == FLOOR).all()
    assert (weights[:, ~broken] == 1).all()


@pytest.mark.parametrize("kind", ["label", "region", "size"])
def test_sources_that_never_covered_what_a_specialist_follows_are_not_blind(kind):
    given = site([kind])
    gone = {n: t.select(t.frames < 200) for n, t in given.tables.items() if n.startswith("usual")}
    assert_no_alarm(changed(given, **gone), True)


def test_a_source_that_agreed_and_now_has_its_boxes_elsewhere_is_no_specialist():
    given = site(["region"], usual=3)
    elsewhere = given.tables.pop("region-0")
    fuser = Fuser(sources=list(given.tables))
    weights_over(fuser, breaking(given, "usual-0", lambda *_: elsewhere, 300))
    assert fuser.health().alarms.tolist() == [[Alarm.ASTRAY, Alarm.NONE, Alarm.NONE]]
