"""A box has one score. It ranks as its quality does, and takes the report's threshold anywhere."""

import json
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from streamfuse import Detections, Fuser
from streamfuse.core.inputs import SourceDetections
from streamfuse.fitting import fit_unlabelled
from streamfuse.model.format import Model
from streamfuse.wire.messages import write_message
from tests.cli.running import run, save_scene
from tests.fitting.models import scene_model, walk_model
from tests.fusion.scenes import scene, walk
from tests.report.scenes import compared
from tests.service.in_memory import InMemory
from tests.stored.test_format_1 import MODEL as RELEASED

# Of people only, since MOTChallenge text has one class.
FIT, TEST = (scene(seed, frames=25, shares=(0, 1)) for seed in (1, 2))
# By format: whether it is video, a row's file and text, and the column of the score in the output.
FORMATS = {
    "mot": (True, "camera.txt", "{n},-1,{x1},{y1},{w},{h},{score},-1,-1,-1", 6),
    "kitti": (
        True,
        "0000.txt",
        "{at} -1 person 0 0 0 {x1} {y1} {x2} {y2} 2 1 1 0 1 9 0 {score}",
        17,
    ),
    "voc": (False, "comp4_det_test_person.txt", "{at:06} {score} {x1} {y1} {x2} {y2}", 1),
    "yolo": (False, "{at:06}.txt", "1 {yolo} {score}", 5),
}


@cache
def promised(video):
    """The report's threshold, and the number of boxes that its F1 is of."""
    fit, test = (each._replace(frames=replace(each.frames, video=(video,))) for each in (FIT, TEST))
    ours = compared(test, fit).default
    return ours.threshold, int(ours.mistakes.found.sum()) + sum(ours.mistakes.false.values())


def assert_takes_the_threshold(scores, video):
    threshold, kept = promised(video)
    assert np.count_nonzero(np.array(scores) >= threshold) == kept < len(scores)


@pytest.fixture
def fuse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene_model().save(Path("model.json"))

    def fuse(path, options):
        sources = " ".join(f"--source {name}={path.format(name)}" for name in "abc")
        assert run(f"fuse --model model.json {sources} {options}").status == 0

    return fuse


@pytest.mark.parametrize("form", FORMATS)
def test_the_threshold_holds_in_text_files(fuse, form):
    video, file, line, column = FORMATS[form]
    for name, table in TEST.tables.items():
        Path(name).mkdir()
        for at, (x1, y1, x2, y2), score in zip(
            table.frames, table.boxes, table.scores, strict=True
        ):
            w, h = x2 - x1, y2 - y1
            yolo = " ".join(str(each / 1100) for each in (x1 + w / 2, y1 + h / 2, w, h))
            edges = {"x1": x1, "y1": y1, "x2": x2, "y2": y2, "w": w, "h": h}
            with Path(name, file.format(at=at)).open("a") as out:
                print(line.format(at=at, n=at + 1, score=score, yolo=yolo, **edges), file=out)
    aliases = [f"--alias {name}=1=person" for name in "abc" if form == "yolo"]
    fuse("{}", " ".join(["--out out", *aliases]))
    lines = [line for path in Path("out").rglob("*.txt") for line in path.read_text().splitlines()]
    rows = (line.replace(",", " ").split() for line in lines)
    assert_takes_the_threshold([float(row[column]) for row in rows if len(row) > 1], video)


def test_the_threshold_holds_in_coco_results(fuse):
    save_scene(Path(), TEST)
    fuse("{}.json", "--frames truth.json --out out.json")
    rows = json.loads(Path("out.json").read_text())
    assert_takes_the_threshold([row["score"] for row in rows], video=False)


def test_the_threshold_holds_in_python():
    fuser = Fuser(scene_model())
    fused = [fuser.fuse(found, frame=at) for at, found in enumerate(TEST())]
    assert_takes_the_threshold(np.concatenate([each.scores for each in fused]), video=True)


def test_the_threshold_holds_in_messages(tmp_path):
    scene_model().save(tmp_path / "model.json")
    with closing(InMemory(tmp_path, model=str(tmp_path / "model.json"))) as site:
        site.start()
        for at, frame in enumerate(TEST()):
            for name, found in frame.items():
                value = write_message("camera", at, SourceDetections.of(found))
                site.send_value(name, "camera", value)
        fused = site.wait_for(len(TEST.frames))
    assert_takes_the_threshold(np.concatenate([f.detections.scores for f in fused]), video=True)


def on_a_walk(model, **options):
    """Source b is slow, so that some boxes are held."""
    fuser = Fuser(model, **options)
    fused = [
        fuser.fuse(found | {"b": None} if at % 3 else found, frame=at)
        for at, found in enumerate(walk(2)())
    ]
    names = "scores", "quality", "labels"
    return (np.concatenate([getattr(each, name) for each in fused]) for name in names)


@pytest.mark.parametrize(
    "model",
    [lambda: None, walk_model, lambda: fit_unlabelled(*walk(1)[:2])],
    ids=["no model", "fitted", "fitted without labels"],
)
def test_scores_rank_each_label_as_the_quality_does(model):
    scores, quality, labels = on_a_walk(model(), carry=True)
    for label in set(labels):
        ranked = scores[labels == label][np.argsort(quality[labels == label])]
        assert (np.diff(ranked) >= -1e-7).all()
        assert len(set(ranked)) > 0.98 * len(set(quality[labels == label]))


def test_scores_fitted_without_labels_stay_as_high_as_the_fused_values():
    model = fit_unlabelled(*scene(1, sources="abcd")[:2])
    fit = structs.replace(model.methods["evidence"], quality_calibrations={})
    plain = structs.replace(model, methods={"evidence": fit})
    (scores, quality, _), (values, *_) = on_a_walk(model), on_a_walk(plain)
    gaps = [abs(np.sort(each) - np.sort(values)).mean() for each in (scores, quality)]
    assert gaps[0] < gaps[1] / 2


def test_a_released_model_still_publishes_its_calibrated_value():
    found = {"a": Detections([[100, 100, 150, 220]], [0.8], ["person"]), "b": Detections()}
    assert Fuser(Model.load(RELEASED)).fuse(found).scores == pytest.approx([0.7906], abs=1e-4)
