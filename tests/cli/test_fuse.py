import json
from pathlib import Path

import numpy as np
import pytest

from streamfuse import Fuser, Source
from tests.cli.running import SOURCES, run, save_scene
from tests.fitting.models import scene_model
from tests.fusion.scenes import scene

SCENE = scene(0, tied=False)
FUSE = f"fuse {SOURCES} --frames truth.json --out out.json"


@pytest.fixture(autouse=True)
def beside_a_scene(tmp_path, monkeypatch):
    save_scene(tmp_path, SCENE)
    scene_model().save(tmp_path / "model.json")
    monkeypatch.chdir(tmp_path)


def assert_wrote(fuser, frames):
    rows, fused = json.loads(Path("out.json").read_text()), [fuser.fuse(f) for f in frames]
    assert [row["image_id"] for row in rows] == [at for at, f in enumerate(fused) for _ in f.scores]
    values = np.concatenate([f.scores for f in fused])
    for field in "score", "probability":
        np.testing.assert_array_equal(np.float32([row[field] for row in rows]), values)
    boxes = np.concatenate([f.boxes for f in fused])
    np.testing.assert_allclose([row["bbox"][:2] for row in rows], boxes[:, :2], atol=1e-3)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("", {}),
        ("--method dbf --iou 0.8 --nms-iou 0.9", {"method": "dbf", "iou": 0.8, "nms_iou": 0.9}),
        ("--confidence max", {"confidence": "max"}),
        ("--weights focus --window 20", {"weights": "focus", "window": 20}),
        ("--source-weight b=3", {"sources": {"b": Source(weight=3)}}),
        ("--scores c=unbounded", {"sources": {"c": Source(scores="unbounded")}}),
    ],
)
def test_it_writes_what_the_fuser_gives(line, options):
    ran = run(f"{FUSE} {line}")
    assert (ran.status, ran.err) == (0, "")
    assert_wrote(Fuser(**options), SCENE())


def test_a_source_of_the_model_that_is_not_given_is_missing():
    ran = run(FUSE.replace("--source b=b.json", "--model model.json"))
    assert ran.err == "warning: source 'b' of the model is not given, so it is missing\n"
    assert_wrote(Fuser(scene_model()), [frame | {"b": None} for frame in SCENE()])


def test_aliases_join_a_source_with_labels_of_its_own():
    run(FUSE.replace("b.json", "b-own.json") + " --alias b=auto=car --alias b=pedestrian=person")
    assert_wrote(Fuser(), SCENE())


def test_it_says_what_was_dropped_and_what_was_squashed():
    rows = json.loads(Path("c.json").read_text())
    rows[0]["bbox"][2], rows[1]["bbox"][3], rows[2]["score"] = 0, -5, 7
    Path("c.json").write_text(json.dumps(rows))
    ran = run(FUSE)
    assert "Dropped boxes with no area or no finite value: 2 of c." in ran.out
    assert "warning: source 'c' has scores outside 0..1" in ran.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--model a.json", "a.json is not a model"),
        ("--model model.json --out model.json", "would change the input model.json"),
        ("--out a.json", "would change the input"),
        ("--weights equal", "weights is 'equal'; choose from consensus, focus, shapley, fixed"),
        ("--source-weight z=1", "must start with a source's name and '=': a, b, c"),
        ("--source-weight a=heavy", "'heavy', not a number"),
        ("--source-weight a=-1", "source 'a': weight is -1.0"),
        ("--source-weight a=0 --source-weight b=0 --source-weight c=0", "0 for every source"),
        ("--scores a=logit", "source 'a': scores is 'logit'"),
        ("--alias a=car", "is not NAME=LABEL=MEANT"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(line, message):
    error = run(f"{FUSE} {line}").status
    assert message in error
    assert "\n" not in error
    assert not Path("out.json").exists()
