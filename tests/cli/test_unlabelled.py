"""Working without truth: `fit`, `focus`, gates and pseudo-labels."""

import json
from pathlib import Path

import pytest
import yaml
from pycocotools.coco import COCO

from streamfuse import Detections, Fuser
from streamfuse.model.format import Model
from tests.cli.running import run

P, R, OUTSIDE = [10, 10, 10, 10], [30, 30, 10, 10], [90, 40, 20, 20]
GIVEN = "--frames frames.json --source a=a.json --source b=b.json"


@pytest.fixture(autouse=True)
def beside_two_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = [{"id": n, "file_name": f"day/{n}.png", "width": 100, "height": 50} for n in (4, 9)]
    categories = [{"id": 3, "name": "car"}, {"id": 8, "name": "bike"}]
    Path("frames.json").write_text(json.dumps({"images": images, "categories": categories}))
    boxes = {
        "a": [(3, P, 0.5), (3, R, 0.9), (8, OUTSIDE, 0.1)],
        "b": [(3, P, 0.5), (8, OUTSIDE, 0.1)],
    }
    for name, rows in boxes.items():
        fields = [{"image_id": 4, "category_id": c, "bbox": b, "score": s} for c, b, s in rows]
        Path(f"{name}.json").write_text(json.dumps(fields))


def focus(line):
    return json.loads(run(f"focus {GIVEN} --json {line}").out)


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("--label car", [1.4, 0.5]),
        ("", [1.5, 0.6]),
        ("--gate 0.5", [1.4, 0.5]),
        ("--gate 0.6 --gate bike=0.1", [1.0, 0.1]),
    ],
)
def test_focus_counts_the_target_labels_that_pass_their_gates(line, values):
    assert [each["focus"] for each in focus(line).values()] == pytest.approx(values)


def test_focus_weighs_by_training_set_size():
    found = focus("--label car --size a=1000 --size b=2800")
    assert [each["weight"] for each in found.values()] == pytest.approx([0.5, 0.5])
    printed = run(f"focus {GIVEN} --label car --size a=1000 --size b=2800").out
    assert printed.endswith("--weights fixed --source-weight a=0.5 --source-weight b=0.5\n")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--size a=5", "--size is missing for 'b'"),
        ("--size a=many --size b=1", "--size of 'a' is 'many'"),
        ("--gate high", "--gate 'high' is not a number"),
        ("--gate car=2", "the gate of 'car' is 2.0"),
        ("--label Cat", "no source has the label 'Cat'; they have 'bike', 'car'"),
    ],
)
def test_focus_refuses_a_mistake(line, said):
    assert said in run(f"focus {GIVEN} {line}").status


def test_focus_gives_the_values_of_the_paper_s_sample(data):
    folders = sorted(path for path in (data / "consensus-focus").iterdir() if path.is_dir())
    sources = " ".join(f"--source {folder.name}={folder}" for folder in folders)
    found = json.loads(run(f"focus {sources} --json").out).values()
    assert [round(each["focus"], 2) for each in found] == [2639.02, 2609.99, 2157.47, 411.88]
    assert [round(each["shapley"], 2) for each in found] == [2573.47, 2534.92, 2094.92, 386.05]


def test_a_gated_box_is_not_invalid_and_members_still_index_the_input():
    found = Detections([[0, 0, 1, 1], [2, 2, 3, 3], [4, 4, 5, 5]], [0.2, 0.9, 0.3], ["x", "y", "x"])
    fused = Fuser(labels=["x"], gate=0.3).fuse({"a": found})
    assert (fused.members.tolist(), fused.boxes.tolist(), fused.dropped) == (
        [[2]],
        [[4, 4, 5, 5]],
        0,
    )


def test_coco_pseudo_labels_open_in_pycocotools_with_the_inputs_own_ids():
    assert not run(f"fuse {GIVEN} --method wbf --pseudo-labels --out labels.json").status
    coco = COCO("labels.json")
    assert [image["file_name"] for image in coco.imgs.values()] == ["day/4.png", "day/9.png"]
    assert [(a["image_id"], a["category_id"], a["bbox"]) for a in coco.anns.values()] == [(4, 3, P)]
    assert "Model-labelled" in coco.dataset["info"]["description"]


def test_yolo_pseudo_labels_are_within_the_image_and_read_back_as_truth():
    assert not run(
        f"fuse {GIVEN} --pseudo-labels --min-score 0 --min-support 2 --out labels"
    ).status
    assert Path("labels/4.txt").read_text() == "0 0.15 0.3 0.1 0.2\n1 0.95 0.9 0.1 0.2\n"
    assert Path("labels/9.txt").read_text() == ""
    assert yaml.safe_load(Path("labels/data.yaml").read_text()) == {"names": {0: "car", 1: "bike"}}
    scores = run("evaluate --truth labels --frames frames.json --source b=b.json --json").out
    assert json.loads(scores)["b"]["classes"]["car"]["ap"] == pytest.approx(1)


def test_a_model_fitted_on_recordings_has_their_versions():
    for name, shift in ("a", 0), ("b", 1):
        fields = {"stream": "cam", "scores": [0.9, 0.2], "version": f"{name}-1"}
        boxes = [[shift, 0, 20, 20], [50 + 40 * shift, 0, 70 + 40 * shift, 20]]
        lines = [
            json.dumps({**fields, "frame": n, "boxes": boxes}) for n in range(0, 99, 1 + shift)
        ]
        Path(f"{name}.jsonl").write_text("\n".join(lines))
    ran = run("fit --source a=a.jsonl --source b=b.jsonl --out model.json")
    assert (ran.status, ran.err) == (0, "")
    sources = Model.load(Path("model.json")).sources
    assert [each.version for each in sources.values()] == ["a-1", "b-1"]
