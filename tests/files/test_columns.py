"""Text in other formats and other orders is read rightly or refused, and never misread."""

import re

import pytest

from streamfuse.core.errors import InputError
from streamfuse.files import load
from tests.files.samples import load_source, result, rows, save
from tests.files.scene import OBJECTS, by, coco, is_the_scene, one_file, read, results

CORNERS, SIZED = "{left} {top} {right} {bottom}", "{left} {top} {width} {height}"
CENTRED = "{ncx} {ncy} {nwidth} {nheight}"
ORIENTED = "{nleft} {ncy} {ncx} {ntop} {nright} {ncy} {ncx} {nbottom}"
POLYGON = "{ncx} {ntop} {nleft} {ncy} {nleft} {nbottom} {nright} {nbottom} {nright} {ncy}"
DIAMOND = "{left} {cy} {cx} {top} {right} {cy} {cx} {bottom}"
POINTS = "{ncx} {ntop} @ {nleft} {ncy} @ {nright} {ncy} @ {ncx} {nbottom} @"
VIDEO = {"t.json": coco(video=True)}


def csv(row):
    return row.replace(" ", ",")


def kaggle(row):
    strings = by("image", row, "{}")
    lines = (f"{image},{' '.join(text.split())}\n" for image, text in strings.items())
    return {"submission.csv": "image_id,PredictionString\n" + "".join(lines) + "cam_99,\n"}


READ = {
    "YOLO with ids": by("image", f"{{label}} {CENTRED} {{score}} {{id}}"),
    "YOLO oriented": by("image", f"{{label}} {ORIENTED} {{score}}"),
    "YOLO oriented with ids": by("image", f"{{label}} {ORIENTED} {{score}} {{id}}"),
    "YOLO polygons": by("image", f"{{label}} {POLYGON} {{score}}"),
    "YOLO polygons with ids": by("image", f"{{label}} {POLYGON} {{score}} {{id}}"),
    "YOLO key points": by("image", f"{{label}} {CENTRED} {POINTS.replace('@', '.9')} {{score}}"),
    "YOLO bare points": by("image", f"{{label}} {CENTRED} {POINTS.replace(' @', '')} {{score}}"),
    "KITTI objects": by("image", f"{{name}} -1 -1 -10 {CORNERS} 1 1 1 0 0 9 0 {{score}}"),
    "KITTI with numbered types": one_file(
        f"{{frame}} -1 {{label}} -1 -1 -10 {CORNERS} 1 1 1 0 0 9 0 {{score}}"
    ),
    "DeepStream with ids": by(
        "image", f"{{name}} {{id}} 0.0 0 0.0 {CORNERS}{' 0.0' * 7} {{score}}"
    ),
    "YOLO beside a log": by("image", f"{{label}} {CENTRED} {{score}}", "d/labels/{}.txt")
    | {"d/results.csv": "epoch,a,b,c,d\n1,.5,.2,.3,.4"},
    "a class further on": one_file(
        csv(f"{{frame}} {SIZED.replace('{left}', '-1 {left}')} {{score}} 0.5 {{label}}"),
        "cam.csv",
        "frame,id,left,top,w,h,conf,visibility,class\n",
    ),
    "DOTA task 1": by("name", f"{{image}} {{score}} {DIAMOND}", "d/Task1_{}.txt"),
    "DOTA task 2": by("name", f"{{image}} {{score}} {CORNERS}", "d/Task2_{}.txt"),
    "DOTA labels with scores": by("image", f"{DIAMOND} {{name}} {{score}}"),
    "Kaggle": kaggle(f"{{label}} {{score}} {CORNERS}"),
    "Kaggle fractions": kaggle("{name} {score} {nleft} {ntop} {nright} {nbottom}"),
    "BoxMOT": one_file(csv(f"{{frame}} {{id}} {SIZED} {{score}} {{label}} -1")),
    "VisDrone video": one_file(csv(f"{{frame}} -1 {SIZED} {{score}} {{label1}} -1 -1")),
    "MOT with names": one_file(csv(f"{{frame}} {{id}} {SIZED} {{score}} {{name}}")),
    "supervision": one_file(
        csv(f"{CORNERS} {{label}} {{score}} {{id}} {{name}} {{frame}}"),
        "cam.csv",
        "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,class_name,frame_index\n",
    ),
    "TensorFlow": one_file(
        csv(f"{{image}}.jpg 640 480 {{name}} {CORNERS} {{score}}"),
        "all.csv",
        "filename,width,height,class,xmin,ymin,xmax,ymax,score\n",
    ),
    "pandas": {
        name: ",xmin,ymin,xmax,ymax,confidence,class,name\n" + text
        for name, text in by(
            "image", csv(f"{{id}} {CORNERS} {{score}} {{label}} {{name}}"), "d/{}.csv"
        ).items()
    },
}


@pytest.mark.parametrize("kind", READ)
def test_a_known_format_is_read_with_no_option(tmp_path, kind):
    dataset = read(tmp_path, READ[kind])
    assert is_the_scene(dataset)
    has_ids = bool(re.search("ids|BoxMOT|MOT with|supervision", kind))
    assert ("track_ids" in dataset.sources["a"].columns) == has_ids


OTHER_ORDERS = {
    "class,score,cx,cy,width,height": by("image", f"{{label}} {{score}} {CENTRED}"),
    "class,left,top,right,bottom,score": by(
        "image", "{label} {nleft} {ntop} {nright} {nbottom} {score}"
    ),
    "class,left,top,width,height,score": by(
        "image", "{label} {nleft} {ntop} {nwidth} {nheight} {score}"
    ),
    "class,id,cx,cy,width,height,score": by("image", f"{{label}} {{id}} {CENTRED} {{score}}"),
    "class,cx,cy,width,height,id,score": by("image", f"{{label}} {CENTRED} {{id}} {{score}}"),
    "class,cx,cy,width,height,_,score": by("image", f"{{label}} {CENTRED} 0.5 {{score}}"),
    "class,cx,cy,width,height,score": by("image", "{label} {cx} {cy} {width} {height} {score}"),
    "class,score,left,top,right,bottom": by("image", f"{{name}} {{score}} {CORNERS}"),
    "cx,cy,width,height,score,class": by("image", f"{CENTRED} {{score}} {{label}}"),
    "id,left,top,right,bottom,frame,_,_,score,class": one_file(
        f'{{id}} {CORNERS} {{frame}} 0 0 {{score}} "{{name}}"'
    ),
    "left,top,right,bottom,score,class": by("image", f"{CORNERS} {{score}} {{label}}"),
    "left,top,width,height,score,class": by("image", csv(f"{SIZED} {{score}} {{label1}} -1 -1")),
    "x1,y1,x2,y2,x3,y3,x4,y4,class,score": by("image", f"{DIAMOND} {{label}} {{score}}"),
    "image,score,left,top,width,height": by("name", f"{{image}} {{score}} {SIZED}"),
    "image,left,top,right,bottom,score": by("name", f"{{image}} {CORNERS} {{score}}"),
    "image,left,top,right,bottom,class,score": one_file(
        csv(f"{{image}} {CORNERS} {{name}} {{score}}")
    ),
    "frame,class,left,top,right,bottom,score": one_file(
        csv(f"{{frame}} {{label1}} {CORNERS} {{score}}")
    ),
    "frame,class,left,top,width,height,score": one_file(
        csv(f"{{frame}} {{label}} {SIZED} {{score}}")
    ),
    "frame,id,left,top,right,bottom,score,class": one_file(
        csv(f"{{frame}} -1 {CORNERS} {{score}} {{label}}")
    ),
    "frame,id,cx,cy,width,height,score,class": one_file(
        "{frame},-1,{cx},{cy},{width},{height},{score},{label}"
    ),
    "frame,id,left,top,width,height,class,score": one_file(
        csv(f"{{frame}} -1 {SIZED} {{label}} {{score}}")
    ),
    "frame,id,class,left,top,width,height,score": one_file(
        csv(f"{{frame}} {{id}} {{label}} {SIZED} {{score}}")
    ),
    "frame,left,top,width,height,score,class": one_file(
        csv(f"{{frame}} {SIZED} {{score}} {{label}}")
    ),
    "frame,class,score,left,top,right,bottom": one_file(
        csv(f"{{frame}} {{label}} {{score}} {CORNERS}")
    ),
    "class,score,left,top,width,height": kaggle(f"{{label}} {{score}} {SIZED}"),
    "left,top,right,bottom": {"r.json": results(box=("left", "top", "right", "bottom"))},
    "top,left,bottom,right": {"r.json": results(box=("top", "left", "bottom", "right"))},
    "cx,cy,width,height": {"r.json": results(box=("cx", "cy", "width", "height"))},
}


@pytest.mark.parametrize("format", OTHER_ORDERS)
def test_another_order_is_refused_until_the_option_names_it(tmp_path, format):
    with pytest.raises(InputError, match="--format a="):
        read(tmp_path, OTHER_ORDERS[format])
    assert is_the_scene(read(tmp_path, OTHER_ORDERS[format], format))


# These look like the usual order, but for how they lie on another input's boxes.
NEED_A_WITNESS = ("class,left,top,width,height,score", "frame,id,cx", "top,left")


@pytest.mark.parametrize(
    "format",
    [x for x in OTHER_ORDERS if x != "cx,cy,width,height" and not x.startswith(NEED_A_WITNESS)],
)
def test_another_order_is_refused_even_with_nothing_to_hold_it_against(tmp_path, format):
    with pytest.raises(InputError, match="--format a="):
        load_source(tmp_path, OTHER_ORDERS[format])


@pytest.mark.parametrize("score", [0.97, 0.6])
def test_one_yolo_row_with_the_score_second_is_never_a_silent_zero(tmp_path, score):
    source = {"d/x.txt": f"0 {score} 0.5 0.5 0.2 0.3"}
    truth = {"t/x.txt": "0 0.5 0.5 0.2 0.3"}
    with pytest.raises(InputError, match="--format a=class,score,cx,cy,width,height"):
        read(tmp_path, source, truth=truth)
    dataset = read(tmp_path, source, "class,score,cx,cy,width,height", truth)
    assert rows(dataset) == [("x", "0", (0.4, 0.35, 0.6, 0.65), score)]


def test_yolo_rows_that_are_ranked_by_their_second_column_are_asked_about(tmp_path):
    text = "".join(f"0 {0.6 - at / 100} .5 .5 .1 .1{at % 3}\n" for at in range(25))
    with pytest.raises(InputError, match="ranked by their second column"):
        load_source(tmp_path, {"d/x.txt": text})


def test_ab3dmot_rows_are_named_and_not_taken_for_people(tmp_path):
    row, car = "3,2,450,180,560,215,0.9", [("s/3", "Car", (450, 180, 560, 215), 0.9)]
    with pytest.raises(InputError, match=r"KITTI rows.*--format a=ab3dmot or --format a=mot"):
        load_source(tmp_path, {"s.txt": row})
    assert rows(load_source(tmp_path, {"s.txt": row}, formats={"a": "ab3dmot"})) == car
    assert rows(load_source(tmp_path, {"s.txt": row + ",1.5,1.6,4,2,1,9,-1.5,-1.8"})) == car


@pytest.mark.parametrize(
    ("tails", "scores", "ids"),
    [
        (["1", "2", "37"], [1, 1, 1], [1, 2, 37]),
        (["0.9 1", "0.8"], [0.9, 0.8], [1, -1]),
        (["1", "1", "0"], [1, 1, 0], None),
        (["87", "87", "40"], [87, 87, 40], None),
    ],
)
def test_a_whole_number_after_a_yolo_box_is_an_id_unless_it_repeats(tmp_path, tails, scores, ids):
    text = "".join(f"0 .5 .5 .1 .1 {tail}\n" for tail in tails)
    table = load_source(tmp_path, {"d/clip_1.txt": text}).sources["a"]
    assert table.scores.tolist() == scores
    assert ids == (table.columns["track_ids"].tolist() if "track_ids" in table.columns else None)


def test_whole_numbers_that_may_be_ids_or_scores_are_asked_about(tmp_path):
    source = {"d/x.txt": "0 .5 .5 .1 .1 87\n0 .2 .2 .1 .1 40"}
    with pytest.raises(InputError, match="--format a=yolo-track or --format a=yolo"):
        load_source(tmp_path, source)
    tables = (load_source(tmp_path, source, formats={"a": x}) for x in ("yolo", "yolo-track"))
    assert [each.sources["a"].scores.tolist() for each in tables] == [[87, 40], [1, 1]]


@pytest.mark.parametrize(
    "files",
    [
        by("image", f"{{label}} {POLYGON}", "t/{}.txt"),
        by("image", f"{{label}} {ORIENTED}", "t/{}.txt"),
        by("image", f"{{label}} {CENTRED} {POINTS.replace('@', '2')} 0 0 0", "t/{}.txt"),
        by("image", f"{{label}} {CENTRED}", "t/{}.txt")
        | by("image", f"{{label}} {POLYGON}", "t/{}.txt", OBJECTS[:6]),
        by("image", f"{{label}} {CENTRED}", "t/obj_train_data/{}.txt")
        | {"t/train.txt": "data/obj_train_data/a.jpg", "t/obj.data": "classes = 3"},
        by("image", f"{{label}} {CENTRED}", "t/labels/val/{}.txt"),
        by("image", f"{DIAMOND} {{name}} 0", "t/labelTxt/{}.txt"),
        by("image", f"{{name}} 0.0 0 0 {CORNERS} 0 0 0 0 0 0 0", "t/label_2/{}.txt"),
        one_file(csv(f"{{frame}} {{id}} {SIZED} 1 {{label1}} 1.0"), "t/gt/gt.txt")
        | {"t/gt/labels.txt": "head\nhelmet\nperson"},
        one_file(csv(f"{{frame}} {{id}} {SIZED} 1 {{label1}} 0 2"), "t/cam.txt"),
    ],
)
def test_a_truth_in_any_such_form_has_the_same_objects(tmp_path, files):
    source = {"a.json": coco()}
    dataset = read(tmp_path, source, truth=files)
    assert is_the_scene(dataset)
    true, found = (
        sorted((*row[:2], *(round(x) for x in row[2])) for row in rows(dataset, table))
        for table in (dataset.truth, dataset.sources["a"])
    )
    assert true == found
    assert not dataset.truth.ignored.any()


def test_dota_labels_have_notes_above_them_and_difficult_objects(tmp_path):
    notes = "imagesource:GoogleEarth\ngsd:0.11\n"
    files = {
        "t/P1.txt": notes + "9 5 5 9 1 5 5 1 ship 0\n19 5 15 9 11 5 15 1 ship 1",
        "t/P2.txt": notes,
    }
    dataset = load({}, truth=save(tmp_path, files))
    assert [row[1:3] for row in rows(dataset, dataset.truth)] == [
        ("ship", (1, 1, 9, 9)),
        ("ship", (11, 1, 19, 9)),
    ]
    assert (dataset.truth.ignored.tolist(), len(dataset.frames)) == ([False, True], 2)


@pytest.mark.parametrize(
    ("name", "format", "ignored"),
    [("MOT20-01", "", [False, True]), ("x", "mot20", [False, True]), ("MOT17-02", "", [False])],
)
def test_only_mot20_ignores_vehicles_without_a_motor(tmp_path, name, format, ignored):
    text = "1,1,100,50,80,200,1,1,1\n1,2,300,50,80,200,0,6,1\n"
    path = save(tmp_path, {f"t/{name}/gt/gt.txt": text})
    assert load({}, truth=path, formats={"truth": format}).truth.ignored.tolist() == ignored


def test_kaggle_boxes_of_one_class_take_the_label_of_a_truth_that_has_one(tmp_path):
    truth = coco() | {"categories": [{"id": id, "name": "wheat"} for id in (1, 2, 3)]}
    dataset = read(tmp_path, kaggle(f"{{score}} {SIZED}"), truth={"t.json": truth})
    assert is_the_scene(dataset, labelled=False)
    assert (dataset.sources["a"].names, dataset.aliases) == (("wheat",), {"a": {"object": "wheat"}})


def test_ultralytics_oriented_results_are_their_upright_boxes(tmp_path):
    row = {key: value for key, value in result().items() if key != "bbox"}
    dataset = load_source(tmp_path, {"r.json": [row | {"poly": [9, 5, 5, 9, 1, 5, 5, 1]}]})
    assert rows(dataset) == [(1, "1", (1, 1, 9, 9), 0.5)]


@pytest.mark.parametrize(
    ("files", "format", "message"),
    [
        (
            {"d/det_test_a.txt": "x\t.5\t1\t1\t9\t9\nTotal\t.5\t1\t1\t9\t9"},
            "",
            "line 2: 'Total' is no image",
        ),
        (
            {"d/x.txt": "0 .5 .5 .1 .1", "d/classes.txt": "Hard hat classes\nhead\nhelmet"},
            "",
            "line 1: 'Hard hat classes' may be a heading",
        ),
        (
            {"d/x.txt": "0 .5 .5 .1 .1", "d/classes.txt": "Site 4, as of May\nhead\nhot dog"},
            "",
            "may be a heading",
        ),
        (
            {"s.csv": "image,x,y,w,h,kind\na,1,1,9,9,cat"},
            "",
            "leaves open what 'x', 'y', 'kind' means.*a=image,left,top,width,height,_",
        ),
        ({"s.csv": "image_id,PredictionString\na,0.9 1 1 9 9"}, "", "cannot be told"),
        (
            {"d/obj_train_data/x.txt": "", "d/obj_valid_data/x.txt": ""},
            "",
            "give one of its folders",
        ),
        (
            {f"d/{n}_x.txt": "cat .5 1 1 9 9" for n in (1, 2)},
            "",
            "a=class,score,left,top,right,bottom",
        ),
        ({"a.json": {"shapes": [], "imagePath": "a.jpg"}}, "", "seems to be LabelMe's"),
        ({"a.xml": "<annotations><image/></annotations>"}, "", "seems to be CVAT's"),
        ({"s.txt": "1 2 3 4 5"}, "yolov8", "a=yolov8 is none of"),
        ({"s.txt": "1 2 3 4 5"}, "class,x,y,w,h", "'x' is none of"),
        ({"s.txt": "1 2 3 4 5"}, "class,left,top,width,score", "a box needs"),
        ({"d/x.txt": "0 .5 .5 .1 .1"}, "yolo+1", "stills, which have no frame numbers"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, files, format, message):
    with pytest.raises(InputError, match=message):
        load_source(tmp_path, files, formats={"a": format})


@pytest.mark.parametrize(
    "text", ["PredictionString;id\n.5 20 20 4 4;x", "id,PredictionString,note\nx,.5 20 20 4 4,ok"]
)
def test_a_kaggle_file_may_have_its_columns_in_any_order(tmp_path, text):
    assert rows(load_source(tmp_path, {"s.csv": text})) == [("x", "object", (20, 20, 24, 24), 0.5)]


@pytest.mark.parametrize("filler", ["\u22121", "n/a", "0", "1", "3.5"])
def test_what_only_fills_motchallenges_eighth_column_is_no_class(tmp_path, filler):
    dataset = load_source(tmp_path, {"s.txt": f"1,0,9,9,5,5,.5,{filler},-1,-1\n" * 2})
    assert (dataset.sources["a"].names, [*dataset.sources["a"].columns]) == (("person",), ["frame"])


def test_a_tracker_that_writes_minus_one_for_every_score_has_none(tmp_path):
    dataset = load_source(tmp_path, {"s.txt": "1 4 9 9 5 5 -1 -1 -1 0"})
    assert (dataset.sources["a"].scores.tolist(), len(dataset.warnings)) == ([1], 1)
