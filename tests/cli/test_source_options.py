"""`--names`, `--alias` and `--source-gate`, in every command that takes them."""

import json
from pathlib import Path

import pytest

from streamfuse import Fuser, Source
from tests.cli.running import SOURCES, run, save_scene
from tests.cli.test_fuse import assert_wrote
from tests.fusion.scenes import scene

SCENE = scene(0, frames=20, tied=False)
FIT_SOURCES = SOURCES.replace("--source", "--fit-source")
COMMANDS = {
    "evaluate": f"evaluate --truth truth.json {SOURCES} --json",
    "focus": f"focus --frames truth.json {SOURCES} --json",
    "fuse": f"fuse --frames truth.json {SOURCES} --out out.json",
    "fit": f"fit --truth truth.json {SOURCES} --try wbf --out out.json",
    "compare": f"compare --fit-truth truth.json {FIT_SOURCES} --truth truth.json {SOURCES} --out r",
}


@pytest.fixture(autouse=True)
def beside_a_scene(tmp_path, monkeypatch):
    """In ids.json, b numbers its labels the other way round from the truth."""
    save_scene(tmp_path, SCENE)
    monkeypatch.chdir(tmp_path)
    rows = json.loads(Path("b.json").read_text())
    own = [row | {"category_id": 2 - row["category_id"]} for row in rows]
    Path("ids.json").write_text(json.dumps(own))
    Path("names.txt").write_text("person\ncar\n")
    Path("own.yaml").write_text("names: [pedestrian, car]\n")


def outcome(command, options="", b="b.json"):
    ran = run(f"{COMMANDS[command].replace('b.json', b)} {options}")
    assert ran.status == 0
    if command == "fit":
        # What the model holds of b's labels must serve without the options.
        given = SOURCES.replace("b.json", b)
        assert run(f"fuse --model out.json --frames truth.json {given} --out 2.json").err == ""
        return Path("2.json").read_text()
    return Path("out.json").read_text() if command == "fuse" else ran.out


@pytest.mark.parametrize("command", COMMANDS)
def test_ids_with_names_or_aliases_give_the_result_of_the_right_labels(command):
    right = outcome(command)
    assert outcome(command, "--names b=own.yaml --alias b=pedestrian=person", "ids.json") == right
    if command != "compare":
        assert outcome(command, "--names b=names.txt", "ids.json") == right
        assert outcome(command, "--alias b=0=person --alias b=1=car", "ids.json") == right


def test_a_source_s_gates_are_those_of_the_fuser():
    outcome("fuse", "--source-gate b=0.5 --source-gate b=car=0.8")
    assert_wrote(Fuser(sources={"b": Source(gate=0.5, gates={"car": 0.8})}), SCENE())


@pytest.mark.parametrize("command", ["focus", "fit", "compare"])
def test_a_source_s_gate_changes_the_result(command):
    assert outcome(command, "--source-gate b=0.7") != outcome(command)


@pytest.mark.parametrize("command", ["focus", "fuse", "fit", "compare"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--source-gate b=cra=0.5", "no source has the label 'cra'"),
        ("--source-gate b=high", "--source-gate 'high' is not a number"),
        ("--names b=names.txt", "has label ids (2) that its names lack"),
        ("--names b=absent.txt", "absent.txt: cannot be read"),
        ("--names b=empty.txt", "empty.txt: holds no names"),
    ],
)
def test_a_mistake_is_named(command, options, message):
    Path("empty.txt").touch()
    assert message in run(f"{COMMANDS[command]} {options}").status
