import runpy
from pathlib import Path

import pytest
from rich.console import Console

from streamfuse.tools.demo.scenario import BREAKS_AT, LENGTH, play, show
from streamfuse.tools.demo.street import BROKEN, CAST


@pytest.fixture(scope="module")
def outcome():
    return play(lambda *_: None)


def test_the_demo_beats_every_detector_and_demotes_only_the_broken_one(outcome):
    assert [each.frame for each in outcome.fused] == list(range(LENGTH))
    for after in False, True:
        best = map(max, zip(*(outcome.ap(name, after) for name in CAST), strict=True))
        assert all(
            ap > its + 0.05 for ap, its in zip(outcome.ap("fused", after), best, strict=True)
        )
    assert [name for name in CAST if outcome.lost_at(name)] == [BROKEN]
    assert outcome.lost_at(BROKEN) > BREAKS_AT
    console = Console(record=True, width=80)
    show(outcome, console)
    said = console.export_text()
    assert all(words in said for words in ("simulated", "no model", "has the plate SIM-"))


def test_the_readme_s_picture_can_be_drawn_from_it(outcome):
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs/draw_demo.py"))
    first, last = (script["picture"](outcome, script["FRAMES"][at]) for at in (0, -1))
    assert first.tobytes() != last.tobytes()
