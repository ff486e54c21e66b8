"""The commands on oriented and 3D boxes, on masks and on a floor, scored by others' code."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import shapely
import yaml
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.cli.running import run
from tests.files.samples import result, save


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def done(line, *more):
    ran = run(line, *more)
    assert ran.status == 0, ran
    return ran


def sources(folder, *names, suffix=""):
    return [part for name in names for part in ("--source", f"{name}={folder / name}{suffix}")]


def quadrilateral(fields):
    return shapely.Polygon(np.array(fields, float).reshape(4, 2)).convex_hull


def dota_ap50(truth, results):
    """All-point AP with the classes pooled. A match with a difficult object does not count."""
    objects, found = defaultdict(list), []
    for file in truth.iterdir():
        for *corners, label, difficult in map(str.split, file.read_text().splitlines()[2:]):
            objects[file.stem, label].append((quadrilateral(corners), difficult != "0"))
    for file in sorted(results.iterdir()):
        for image, score, *corners in map(str.split, file.read_text().splitlines()):
            found.append((float(score), (image, file.stem[6:]), quadrilateral(corners)))
    taken, hits = set(), []
    for _, key, outline in sorted(found, key=lambda each: -each[0]):
        true = np.array([each for each, _ in objects[key]], object)
        shared = shapely.area(shapely.intersection(true, outline))
        ious = shared / (shapely.area(true) + outline.area - shared)
        if ious.max(initial=0) < 0.5:
            hits.append(False)
        elif not objects[key][best := ious.argmax()][1]:
            hits.append((key, best) not in taken)
            taken.add((key, best))
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    count = sum(not difficult for each in objects.values() for _, difficult in each)
    return np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / count


@pytest.mark.xdist_group("shape-oriented")
def test_fused_dota_results_are_no_worse_than_the_better_source(data):
    dota, names = data / "dota", ("bbavectors", "dlpnet")
    done("fuse --shape oriented --out fused", *sources(dota, *names))
    best = max(dota_ap50(dota / "truth", dota / name) for name in names)
    assert best == pytest.approx(0.898, abs=0.001)
    assert dota_ap50(dota / "truth", Path("fused")) >= best


def driving(seed, score=" 0.9"):
    """Two simulated cars. Each source writes the heading with its own number of turns."""
    noise = np.random.default_rng(seed).normal(0, 0.03, (12, 2)) * bool(score)
    return "".join(
        f"{frame} {-1 if score else car} Car 0 0 0 {100 * car} 20 {100 * car + 60} 70 1.5 1.6 4 "
        f"{6 * car + noise[frame, car]} 1.7 {20 + frame / 2} {1.5 - 2 * np.pi * seed}{score}\n"
        for frame in range(12)
        for car in range(2)
    )


@pytest.mark.xdist_group("shape-box3d")
@pytest.mark.parametrize("given", ["--shape box3d", "--config s.yaml"])
def test_kitti_text_is_fused_in_3d_to_the_same_form_with_ids(tmp_path, given):
    settings = {"sources": {"a": {}, "b": {}}, "fusion": {"shape": "box3d"}}
    files = {"a/0.txt": driving(0), "b/0.txt": driving(1), "t/0.txt": driving(0, score="")}
    save(tmp_path, files | {"s.yaml": yaml.safe_dump(settings)})
    assert not done(f"fuse --source a=a --source b=b {given} --out o").err
    frame, id, *rest = np.loadtxt("o/0.txt", usecols=[0, 1, *range(5, 17)]).T
    alpha, left, _, _, _, *box = rest
    car = left / 100
    expected = np.broadcast_arrays(1.5, 1.6, 4, 6 * car, 1.7, 20 + frame / 2, 1.5)
    assert np.array(box) == pytest.approx(np.array(expected), abs=0.15)
    assert alpha == pytest.approx(1.5 - np.arctan2(box[3], box[5]), abs=0.01)
    assert len({*zip(id[frame > 2], car[frame > 2], strict=True)}) == len({*id} - {-1}) == 2
    scores = json.loads(done(f"evaluate --truth t --source o=o {given} --json").out)["o"]
    assert min(scores["ap50"], scores["idf1"]) > 0.9


@pytest.mark.xdist_group("shape-box3d")
def test_a_model_brings_its_shape(tmp_path):
    save(tmp_path, {"a/0.txt": driving(0), "b/0.txt": driving(1)})
    done("fit --source a=a --source b=b --shape box3d --out m.json")
    done("fuse --source a=a --source b=b --model m.json --out o")
    assert np.loadtxt("o/0.txt", usecols=12) == pytest.approx(4, abs=0.1)
    other = run("fuse --source a=a --source b=b --model m.json --shape box --out p")
    assert "fitted on the shape 'box3d'" in other.status


@pytest.mark.parametrize(
    "command",
    [
        "fit --out m.json",
        "fuse --out o.json",
        "evaluate --truth t",
        "compare --truth t --fit-truth t --fit-source a=a.json --out r.html",
        "focus",
        "replay --config s.yaml",
    ],
)
def test_every_command_reads_the_shape_that_it_is_given(tmp_path, command):
    kafka, topic = {"bootstrap_servers": "memory:0"}, {"topic": "a"}
    settings = {"kafka": kafka, "sources": {"a": topic}, "output": {"topic": "out"}}
    save(tmp_path, {"a.json": [result()], "t/0.txt": driving(0, ""), "s.yaml": settings})
    assert "a.json: holds no 3D boxes" in run(f"{command} --source a=a.json --shape box3d").status


def mask_ap(truth, results):
    true = COCO(truth)
    rows = json.loads(Path(results).read_text())
    scoring = COCOeval(true, true.loadRes([x for x in rows if x["image_id"] in true.imgs]), "segm")
    scoring.params.catIds = [1]
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[0]


def test_fused_masks_are_no_worse_than_the_best_source(data):
    folder = data / "coco-masks"
    names = [file.stem for file in sorted(folder.glob("yolact*"))]
    done("fuse --out fused.json", *sources(folder, *names, suffix=".json"))
    truth = folder / "truth_person_masks.json"
    best = max(mask_ap(truth, folder / f"{name}.json") for name in names)
    assert best == pytest.approx(0.684, abs=0.001)
    assert mask_ap(truth, "fused.json") >= best


def test_attributes_and_key_points_come_out_on_their_box(tmp_path):
    far = result(bbox=[50, 50, 9, 9], score=0.9)
    a = [far, result(text="AB 123", keypoints=[2, 3, 1])]
    b = [result(track_id=7, keypoints=[3, 4, 1]), far]
    save(tmp_path, {"a.json": a, "b.json": b})
    done("fuse --source a=a.json --source b=b.json --out o.json")
    other, plate = json.loads(Path("o.json").read_text())
    assert plate["attributes"].items() >= {"text": "AB 123", "source_track_ids": {"b": 7}}.items()
    assert plate["keypoints"] == pytest.approx([2.5, 3.5, 1])
    assert "attributes" not in other
    save(tmp_path, {"s.yaml": {"sources": {"a": {}, "b": {}}, "output": {"details": []}}})
    done("fuse --source a=a.json --source b=b.json --out o.json --config s.yaml")
    assert json.loads(Path("o.json").read_text())[1].keys() == other.keys() - {"keypoints"}


@pytest.mark.xdist_group("shape-floor")
def test_cameras_are_fitted_fused_and_scored_on_a_floor(tmp_path):
    """Simulated: each camera sees 10 m at 100 pixels a metre, and the east one starts 5 m on."""
    random, files, cameras = np.random.default_rng(0), {}, {}
    people = [(f, id, x, 2 + f / 20) for f in range(1, 41) for id, x in enumerate([2, 6, 8, 13])]
    files["t/site.txt"] = "".join(f"{f},{id},-1,-1,-1,-1,1,{x},{y},0\n" for f, id, x, y in people)
    for name, start in ("west", 0), ("east", 5):
        homography = [[0.01, 0, start], [0, 0.01, 0], [0, 0, 1]]
        cameras[name] = {"geometry": {"size": [1000, 800], "homography": homography}}
        files[f"{name}/site.txt"] = "".join(
            f"{f},-1,{100 * (x - start) - 20 + random.normal(0, 3)},{100 * y - 90},40,90,0.9\n"
            for f, _, x, y in people
            if 0 < x - start < 10
        )
    files["s.yaml"] = yaml.safe_dump({"sources": cameras, "floor": {"radius": 0.5}})
    save(tmp_path, files)
    given = "--config s.yaml --source west=west --source east=east"
    done(f"fit {given} --truth t --try wbf --out m.json")
    for model in "", "--model m.json":
        assert not done(f"fuse {given} {model} --out o").err
        rows = np.loadtxt("o/site.txt", delimiter=",")
        last = rows[rows[:, 0] == 40]
        assert sorted(last[:, 7]) == pytest.approx([2, 6, 8, 13], abs=0.1)
        # Nobody is doubted for being where only one camera looks.
        assert (np.ptp(last[:, 6]) < 0.1, len({*last[:, 1]})) == (True, 4)
    scores = json.loads(done(f"evaluate {given} --source o=o --truth t --json").out)
    assert [round(each["ap50"], 2) for each in scores.values()] == [0.75, 0.75, 1]
    assert "a --config that has `floor`" in run("evaluate --truth t --source o=o").status
