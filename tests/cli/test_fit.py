import json
from pathlib import Path

import pytest

from benchmarks.splits import source_paths
from streamfuse.model.format import Model
from tests.cli.running import SOURCES, run, save_scene
from tests.fusion.scenes import scene

FIT = f"fit --truth truth.json {SOURCES} --out model.json"


@pytest.fixture(autouse=True)
def beside_a_scene(tmp_path, monkeypatch):
    save_scene(tmp_path, scene(0))
    monkeypatch.chdir(tmp_path)


def test_it_prints_each_methods_ap_and_writes_the_model():
    ran, model = run(FIT), Model.load(Path("model.json"))
    assert (ran.status, ran.err) == (0, "")
    methods, *_, ingredients, _ = ran.out.split("\n\n")
    rows = dict(line.split()[:2] for line in methods.splitlines()[1:])
    for trial, line in zip(
        model.methods["evidence"].trials, ingredients.splitlines()[1:], strict=True
    ):
        assert line.startswith(trial.ingredient)
        assert line.endswith("kept") == trial.kept
    assert rows == {name: f"{100 * fit.ap:.1f}" for name, fit in model.methods.items()}
    assert f"{model.id} to model.json. Its method is {model.method}" in ran.out


def test_only_the_methods_to_try_are_fitted_and_another_gets_a_warning():
    run(f"{FIT} --try nms,wbf")
    assert Model.load(Path("model.json")).methods.keys() == {"nms", "wbf"}
    ran = run(f"fuse --model model.json {SOURCES} --method dbf --out out.json")
    assert "no fit for dbf" in ran.err


def test_a_source_is_added_to_a_model_without_the_others_files():
    run(FIT.replace("--source b=b.json", ""))
    before = Model.load(Path("model.json"))
    run("fit --truth truth.json --source b=b.json --update model.json --out model.json")
    after = Model.load(Path("model.json"))
    assert after.sources.pop("b")
    assert after == before


def test_the_papers_thresholds_can_be_set():
    run(f"{FIT} --method dbf --iou 0.3 --nms-iou 0.3")
    model = Model.load(Path("model.json"))
    assert (model.method, model.methods["dbf"].iou, model.methods["dbf"].nms_iou) == (
        "dbf",
        0.3,
        0.3,
    )


def test_aliases_given_to_fit_serve_fuse_too():
    own = SOURCES.replace("b.json", "b-own.json")
    aliases = "--alias b=auto=car --alias b=pedestrian=person"
    assert run(f"fit --truth truth.json {own} {aliases} --out own.json").status == 0
    run(FIT)
    assert run(f"fuse --model own.json {own} --frames truth.json --out 1.json").err == ""
    run(f"fuse --model model.json {SOURCES} --frames truth.json --out 2.json")
    assert Path("1.json").read_text() == Path("2.json").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"fit {SOURCES} --frames truth.json --try nms --out model.json", "give --truth"),
        (FIT.replace("truth.json", "empty.json"), "empty.json: the truth has no objects"),
        (FIT.replace("model.json", "truth.json"), "would change the input truth.json"),
        (FIT.replace("model.json", "."), "is a folder"),
        (FIT.replace("model.json", "a.json/model.json"), "cannot write the model"),
        (f"{FIT} --method vote", "method is 'vote'; choose from evidence, dbf, wbf"),
        (f"{FIT} --try wbf,vote", "method is 'vote'"),
        (f"{FIT} --update old.json --try wbf", "--update keeps"),
        (f"{FIT} --iou 55", "iou is 55"),
    ],
)
def test_a_mistake_gets_one_line_and_no_model(line, message):
    truth = json.loads(Path("truth.json").read_text())
    Path("empty.json").write_text(json.dumps(truth | {"annotations": []}))
    error = run(line).status
    assert message in error
    assert "\n" not in error
    assert not Path("model.json").exists()


@pytest.mark.parametrize(("name", "floor"), [("mot17", 0.572), ("voc2007", 0.529)])
def test_dbf_reaches_its_accuracy_floor_on_real_detections(data, name, floor):
    def sources(split):
        return [f"--source={s}={path}" for s, path in source_paths(data / name / split).items()]

    run("fit --try dbf --out model.json --truth", data / name / "fit/truth", *sources("fit"))
    run("fuse --model model.json --out fused.json", *sources("test"))
    ran = run("evaluate --json --source dbf=fused.json --truth", data / name / "test/truth")
    assert json.loads(ran.out)["dbf"]["ap"] >= floor
