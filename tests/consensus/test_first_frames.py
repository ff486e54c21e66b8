"""Scenes short enough to run as plain Python too."""

import pytest

from benchmarks import breaking as faults
from streamfuse import Fuser
from streamfuse.consensus.alarms import Alarm
from streamfuse.consensus.trust import FLOOR
from tests.consensus.scenes import breaking, video, weights_over


@pytest.mark.parametrize(
    ("sources", "fault", "alarm"),
    [
        (3, faults.halved, Alarm.ASTRAY),
        (3, faults.shuffled, Alarm.MISLABELLED),
        (9, faults.halved, Alarm.ASTRAY),
    ],
)
def test_a_source_that_starts_broken_loses_its_weight_within_a_second(sources, fault, alarm):
    given = breaking(video(frames=30, objects=6, sees=[0.9] * sources, invents=0), "b", fault)
    fuser = Fuser(sources=list(given.tables), method="wbf")
    assert weights_over(fuser, given)[-1].tolist() == [1, FLOOR] + [1] * (sources - 2)
    assert fuser.health().alarms[0].tolist() == [0, alarm] + [0] * (sources - 2)
