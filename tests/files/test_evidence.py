"""Class and image numbers are lined up only as the boxes bear out."""

import json
import re

import numpy as np
import pytest

from streamfuse.core.errors import InputError
from streamfuse.files import load, write
from tests.files.samples import load_source, result, rows, save
from tests.files.scene import NAMES, OBJECTS, by, coco, is_the_scene, one_file, read, results

BOX = "{ncx} {ncy} {nwidth} {nheight}"
MOT = "{left},{top},{width},{height}"
YOLO = by("image", f"{{label}} {BOX} {{score}}")
ULTRALYTICS = {"predictions.json": results(image="image", file_name="{image}.jpg")}
YOLO_TRUTH = by("image", f"{{label}} {BOX}", "t/labels/val/{}.txt")
LISTED = {"t/data.yaml": f"names: {NAMES}"}


def roboflow():
    file = coco()
    children = [each | {"supercategory": "workers"} for each in file["categories"]]
    return file | {"categories": [{"id": 0, "name": "workers", "supercategory": "none"}, *children]}


def sizes(folder):
    return save(folder, {"frames.json": {"images": coco()["images"]}})


@pytest.mark.parametrize("given_as", ["truth", "frames"])
def test_roboflows_unused_parent_is_no_class(tmp_path, given_as):
    assert is_the_scene(
        load_source(tmp_path, YOLO, **{given_as: save(tmp_path, {"t.json": roboflow()})})
    )


@pytest.mark.parametrize(
    "truth", [YOLO_TRUTH | LISTED, {"t.json": coco(0)}, {"t.json": coco(1)}, {"t.json": roboflow()}]
)
def test_ultralytics_results_count_classes_from_one(tmp_path, truth):
    assert is_the_scene(read(tmp_path, ULTRALYTICS, truth=truth, frames=sizes(tmp_path)))


def test_the_boxes_decide_where_numbers_fit_in_two_ways(tmp_path):
    some = {"p.json": [row for row in ULTRALYTICS["predictions.json"] if row["category_id"] < 3]}
    listing = {"t.json": coco(0)}
    assert {row[1] for row in rows(read(tmp_path, some, truth=listing))} == {"head", "helmet"}
    with pytest.raises(InputError, match=r"cannot be told .* --names a=FILE"):
        load_source(tmp_path, some, frames=save(tmp_path, listing))


def test_numbers_without_any_names_meet_as_the_boxes_do(tmp_path):
    dataset = read(tmp_path, ULTRALYTICS, truth=YOLO_TRUTH, frames=sizes(tmp_path))
    assert [row[1] for row in rows(dataset)] == [row[1] for row in rows(dataset, dataset.truth)]


def test_cocos_own_ids_find_their_place_among_its_80_names(tmp_path):
    truth = {"t/x.txt": "79 .5 .5 .5 .5", "t/classes.txt": "\n".join(f"c{at}" for at in range(80))}
    source = {"r.json": [result("x", 90, [0.25, 0.25, 0.5, 0.5])]}
    assert rows(read(tmp_path, source, truth=truth))[0][1] == "c79"


def numbered_from_zero():
    file = coco()
    images = [each | {"file_name": f"{each['id'] - 1:06}.jpg"} for each in file["images"]]
    return {"t.json": file | {"images": images}}


def test_a_results_file_name_decides_over_its_image_id(tmp_path):
    source = {"p.json": results(image="frame0", file_name="{frame0:06}.jpg")}
    assert is_the_scene(read(tmp_path, source, truth=numbered_from_zero()))


@pytest.mark.parametrize("skipped", [0, 6])
def test_ids_that_are_the_numbers_of_files_are_asked_about(tmp_path, skipped):
    truth = numbered_from_zero()
    truth["t.json"]["annotations"] = [
        x | {"bbox": [40 * x["image_id"], 9, 30, 30]} for x in results()[::6]
    ]
    source = {
        "p.json": [
            x | {"image_id": x["image_id"] - 1} for x in truth["t.json"]["annotations"][skipped:]
        ]
    }
    with pytest.raises(InputError, match="--format a=ultralytics"):
        read(tmp_path, source, truth=truth)
    assert read(tmp_path, source, "ultralytics", truth).sources["a"].frames.tolist() == [
        *range(skipped, 12)
    ]


def test_equal_ids_do_not_join_files_of_unrelated_names(tmp_path):
    assert is_the_scene(read(tmp_path, {"a.json": coco(file="val2014_cam_{}.jpg")}))
    with pytest.raises(InputError, match="shares no image"):
        read(tmp_path, {"a.json": coco(file="other{}.jpg")})


def peers(folder, bare, named=None):
    named = named or by("image", f"{{label}} {BOX} {{score}}", "b/{}.txt")
    return load(
        {"a": save(folder, bare), "b": save(folder, named | {"b/classes.txt": "\n".join(NAMES)})}
    )


FIRE = "{label} 0.9 0.9 0.1 0.1 0.8"


def test_a_peers_names_are_borrowed_where_the_boxes_bear_them_out(tmp_path):
    assert peers(tmp_path, YOLO).sources["a"].names == tuple(NAMES)


def test_fire_is_not_called_by_a_peers_first_name(tmp_path):
    dataset = peers(tmp_path, by("image", FIRE, objects=OBJECTS[::6]))
    assert dataset.sources["a"].names == ("0",)
    both = dataset.sources["b"].renamed({"person": "0"})
    write(tmp_path / "o.json", dataset, both)
    ids = {
        row["category_name"]: row["category_id"]
        for row in json.loads((tmp_path / "o.json").read_text())
    }
    assert ids == {"head": 0, "helmet": 1, "0": 2}


def test_a_class_of_its_own_keeps_its_number_beside_one_that_is_shared(tmp_path):
    heads = by("image", f"0 {BOX} {{score}}\n1 0.9 0.9 0.1 0.1 0.8", objects=OBJECTS[::6])
    assert peers(tmp_path, heads).sources["a"].names == ("1", "head")


@pytest.mark.parametrize("names", [{}, {"d/classes.txt": "helmet\nno-helmet"}])
def test_a_specialist_on_a_peers_boxes_is_no_error(tmp_path, names):
    people = by("image", f"2 {BOX} {{score}}", "b/{}.txt")
    finer = [each | {"label": int(each["id"] == 1)} for each in OBJECTS]
    dataset = peers(
        tmp_path, by("image", f"{{label}} {BOX} {{score}}", objects=finer) | names, people
    )
    assert dataset.sources["a"].names == (("helmet", "no-helmet") if names else ("0", "1"))


def test_peers_may_dispute_one_label(tmp_path):
    people = by("image", f"2 {BOX} {{score}}", "b/{}.txt")
    heads = by("image", f"0 {BOX} {{score}}") | {"d/classes.txt": "\n".join(NAMES)}
    assert {row[1] for row in rows(peers(tmp_path, heads, people))} == {"head"}


@pytest.mark.parametrize(
    "source",
    [
        YOLO | {"d/classes.txt": "helmet\nperson\nhead"},
        YOLO | {"d/classes.txt": "helmet\nhead\nperson"},
        YOLO | {"d/classes.txt": "kopf\nhelm\nperson"},
        {"r.json": results("label")},
    ],
)
@pytest.mark.parametrize("role", ["truth", "peer"])
def test_boxes_under_other_labels_are_an_error_that_shows_what_fits(tmp_path, source, role):
    other, path = save(tmp_path, {"t.json": coco()}), save(tmp_path, source)

    def loaded(aliases):
        sources = {"a": path} | ({"b": other} if role == "peer" else {})
        return load(sources, truth=other if role == "truth" else None, aliases={"a": aliases})

    with pytest.raises(InputError, match="under other labels") as caught:
        loaded({})
    *fitting, meant = re.findall(r"--alias a=(\w+)=(\w+)", str(caught.value))
    dataset = loaded(dict(fitting))
    dataset.sources["a"] = dataset.sources["a"].renamed(dict(fitting))
    assert is_the_scene(dataset)
    assert not is_the_scene(loaded(dict([meant])))


def test_lesser_labels_on_the_same_boxes_are_no_error(tmp_path):
    noisy = by("image", f"{{label1}} {BOX} 0.01\n{{label}} {BOX} {{score}}\n0 {BOX} 0.02")
    assert (
        len(read(tmp_path, noisy | {"d/classes.txt": "\n".join([*NAMES, "vest"])}).sources["a"])
        == 216
    )


def test_motchallenge_classes_are_their_numbers_without_a_list(tmp_path):
    truth = one_file(f"{{frame}},{{id}},{MOT},1,{{label1}},1", "gt.txt")
    dataset = read(tmp_path, one_file(f"{{frame}},-1,{MOT},{{score}},{{label}},-1"), truth=truth)
    assert [row[1] for row in rows(dataset)] == [str(each["label1"]) for each in OBJECTS]
    assert dataset.truth.names == ("1", "2", "3")


def test_rows_without_a_class_take_the_truths_only_one(tmp_path):
    truth = one_file(f"{{frame}},{{id}},{MOT},1,1,1", "t/gt/gt.txt") | {"t/gt/labels.txt": "car"}
    dataset = read(tmp_path, one_file(f"{{frame}},-1,{MOT},{{score}}"), truth=truth)
    assert dataset.sources["a"].names == dataset.truth.names == ("car",)


def test_frames_counted_from_zero_are_asked_about(tmp_path):
    truth = one_file(f"{{frame}},{{id}},{MOT}", "gt.txt")
    source = one_file(f"{{frame0}},-1,{MOT},{{score}}")
    with pytest.raises(InputError, match=r"count frames from 0.*--format a=mot\+1"):
        read(tmp_path, source, truth=truth)
    assert is_the_scene(read(tmp_path, source, "mot+1", truth), labelled=False)
    assert len(read(tmp_path, source, "mot", truth).frames) == 13


def test_a_source_without_a_sequences_file_is_missing_there(tmp_path):
    row = "2,-1,1,1,9,9,1"
    truth = {f"t/{name}.txt": row for name in "ABC"}
    dataset = read(tmp_path, {"d/A.txt": row, "d/C.txt": ""}, truth=truth)
    assert np.array_equal(dataset.sources["a"].absent, [2, 3])
    assert ["has no file for 'B', so it is missing" in line for line in dataset.warnings] == [True]


@pytest.mark.parametrize("tail", ["1,1,1", "1,0,0,0", "1,-1,-1,-1"])
def test_motchallenge_text_of_one_class_meets_a_truth_that_has_none(tmp_path, tail):
    truth = one_file(f"{{frame}},{{id}},{MOT},{tail}", "gt.txt")
    dataset = read(tmp_path, one_file(f"{{frame}},-1,{MOT},{{score}},2,-1"), truth=truth)
    assert dataset.sources["a"].names == dataset.truth.names == ("person",)
    assert len(dataset.truth) == len(OBJECTS)
