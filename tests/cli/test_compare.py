import json
import re
import shlex
import shutil
from html import unescape
from pathlib import Path

import pytest
import yaml

from streamfuse import files
from streamfuse.core.registry import METHODS
from streamfuse.evaluation import match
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


def test_the_pages_commands_and_settings_give_its_model_and_its_f1():
    other = f"--fit-source [b]=fit/b-own.json --source [b]=b-own.json {ALIASES}"
    ran = run(f"{ONE} {other} --source-gate a=0.45 --truth truth.json --out report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    *commands, settings = map(unescape, re.findall("<pre>(.*?)</pre>", page, re.DOTALL))
    fitted, _ = (run("", *shlex.split(each.replace("\\\n", ""))[1:]) for each in commands)
    assert re.search(r"model \w{12}", fitted.out)[0] in page

    data = files.load({"fused": Path("fused.json")}, truth=Path("truth.json"))
    true = match(data.truth, data.sources["fused"], 0.5).true[0]
    assert f"an F1 of {200 * true.sum() / (len(true) + len(data.truth)):.1f}," in ran.out
    threshold = float(re.search(r"Which threshold\? (\S+)", ran.out)[1])
    assert yaml.safe_load(settings) == {
        "model": "model.json",
        "output": {"min_score": threshold},
        "sources": {"a": {"gate": 0.45}},
    }


def test_no_warning_of_an_empty_source_is_repeated():
    Path("none.json").write_text("[]")
    empty = "--fit-source none=none.json --source none=none.json"
    ran = run(f"{ONE} {empty} --truth truth.json --out report.html")
    assert "'none' is not in the model" in ran.err
    assert len(set(ran.err.splitlines())) == len(ran.err.splitlines())
    assert "could go? none." in ran.out


def test_testing_on_a_copy_of_the_fitting_frames_is_warned_of_even_for_a_lone_source():
    shutil.copytree("fit", ".", dirs_exist_ok=True)
    ran = run(f"{ONE} --truth truth.json --out report.html")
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
