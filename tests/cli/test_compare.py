import json
from pathlib import Path

import pytest

from streamfuse.core.registry import METHODS
from tests.cli.running import run, save_scene
from tests.fusion.scenes import scene

ONE = "compare --fit-truth fit/truth.json --fit-source a=fit/a.json --source a=a.json"
ALIASES = "--alias [b]=auto=car --alias [b]=pedestrian=person"


@pytest.fixture(autouse=True)
def beside_two_scenes(tmp_path, monkeypatch):
    (tmp_path / "fit").mkdir()
    save_scene(tmp_path / "fit", scene(0, frames=20))
    save_scene(tmp_path, scene(1, frames=20))
    monkeypatch.chdir(tmp_path)


def test_the_terminal_and_the_page_give_every_ap_and_the_answers():
    other = f"--fit-source [b]=fit/b-own.json --source [b]=b-own.json {ALIASES}"
    ran = run(f"{ONE} {other} --truth truth.json --out new/report.html")
    assert ran.status == 0
    ap = json.loads(run("evaluate --truth truth.json --source b=b.json --json").out)["b"]["ap"]
    rows = {line.split()[0]: line.split()[1:] for line in ran.out.splitlines() if line.strip()}
    assert rows.keys() >= {"a", *METHODS}
    assert rows["[b]"][:2] == ["(source)", f"{100 * ap:.1f}"]
    page = Path("new/report.html").read_text(encoding="utf-8")
    assert f"<td>{100 * ap:.1f}</td>" in page
    for question in "Is fusion worth it?", "Which threshold?", "Which source could go?":
        assert question in ran.out
        assert question in page


def test_testing_on_the_fitting_frames_is_warned_of_even_for_a_lone_source():
    ran = run(f"{ONE.replace('a=a.json', 'a=fit/a.json')} --truth fit/truth.json --out report.html")
    assert "flatters fusion" in ran.err
    assert "flatters fusion" in Path("report.html").read_text(encoding="utf-8")
    assert "could go" not in ran.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--source b=b.json --out report.html", "'b' needs both a --fit-source and a --source"),
        ("--out fit/a.json", "would change the input"),
        ("--out fit", "is a folder"),
        ("--out b.json/report.html", "cannot write the report"),
    ],
)
def test_a_mistake_is_named(options, message):
    assert message in run(f"{ONE} --truth truth.json {options}").status
