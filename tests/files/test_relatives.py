"""Other tools' exports of one simulated scene give that scene, or an error that names the cause."""

import numpy as np
import pytest

from streamfuse.core.errors import InputError
from streamfuse.files import load
from tests.files.samples import load_source, result, rows, save
from tests.files.scene import OBJECTS, by, coco, is_the_scene, one_file, read, results

CORNERS, SIZED = "{left},{top},{right},{bottom}", "{left},{top},{width},{height}"
EDGES = "<xmin>{left}</xmin><ymin>{top}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax>"
OBJECT = f"<object><name>{{name}}</name><conf>{{score}}</conf><bndbox>{EDGES}</bndbox></object>"
KITTI = "{} 0 0 0 {} 10 {} 90 0 0 0 0 0 0 0 0.5\n"


def xml(around):
    return {name: around.format(text) for name, text in by("image", OBJECT, "d/{}.xml").items()}


def annotations(place):
    moved = [place(row.pop("score")) | row for row in results()]
    return {"r.json": coco() | {"annotations": moved}}


@pytest.mark.parametrize(
    "files",
    [
        annotations(lambda score: {"confidence": score}),
        annotations(lambda score: {"attributes": {"occluded": False, "score": score}}),
        xml("<annotation>{}</annotation>"),
        one_file(
            "{image},xclick,{name},{score},{nleft},{nright},{ntop},{nbottom},0,0,0",
            header="ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,"
            "IsOccluded,IsGroupOf,IsInside\n",
        ),
    ],
)
def test_scores_and_boxes_are_found_where_other_tools_put_them(tmp_path, files):
    assert is_the_scene(read(tmp_path, files))


def test_a_last_column_that_is_not_read_may_follow_two_words(tmp_path):
    files = one_file(f"{{image}},{{name}},{CORNERS},{{score}},7")
    assert is_the_scene(read(tmp_path, files, "image,class,left,top,right,bottom,score,_"))


@pytest.mark.parametrize(
    ("files", "said", "format"),
    [
        ({"r.json": results(box=("top", "left", "height", "width"))}, "", "top,left,height,width"),
        (
            by("image", f"{{name}},{{score}},{SIZED}"),
            "class,score,left,top,right,bottom",
            "class,score,left,top,width,height",
        ),
        (
            by("image", "{name} {score} {left} {right} {top} {bottom}"),
            "class,score,left,top,right,bottom",
            "class,score,left,right,top,bottom",
        ),
    ],
)
def test_the_error_gives_the_order_that_fits_even_if_another_was_named(
    tmp_path, files, said, format
):
    with pytest.raises(InputError, match=f"--format a={format}"):
        read(tmp_path, files, said)
    assert is_the_scene(read(tmp_path, files, format))


@pytest.mark.parametrize("tail", ["1,{score},-1,-1", "-1,-1,-1,{score}"])
def test_a_score_after_the_seventh_column_is_not_lost(tmp_path, tail):
    files = one_file(f"{{frame}},{{id}},{SIZED},{tail}")
    with pytest.raises(InputError, match="its score seems to come") as refusal:
        load_source(tmp_path, files)
    format = str(refusal.value).split("--format a=")[1].split()[0]
    table = load_source(tmp_path, files, formats={"a": format}).sources["a"]
    assert table.scores.tolist() == [each["score"] for each in OBJECTS]


def test_the_shift_that_is_offered_for_a_file_with_a_header_reads_it(tmp_path):
    header = "x_min,y_min,x_max,y_max,confidence,class_name,frame_index\n"
    files = one_file(f"{CORNERS},{{score}},{{name}},{{frame0}}", header=header)
    truth = {"t.json": coco(video=True)}
    with pytest.raises(InputError, match=r"--format a=columns\+1"):
        read(tmp_path, files, truth=truth)
    assert is_the_scene(read(tmp_path, files, "columns+1", truth))


@pytest.mark.parametrize("factors", [(0.5, 0.5), (416 / 640, 416 / 480)])
def test_boxes_of_a_resized_image_are_refused_until_they_are_vouched_for(tmp_path, factors):
    scaled = [row | {"bbox": (np.tile(factors, 2) * row["bbox"]).tolist()} for row in results()]
    with pytest.raises(InputError, match=r"only if they are scaled.*--format a=coco"):
        read(tmp_path, {"r.json": scaled})
    assert len(read(tmp_path, {"r.json": scaled}, "coco").sources["a"]) == len(OBJECTS)


def test_a_source_that_misses_the_truth_is_an_error_unless_another_meets_it(tmp_path):
    random = np.random.default_rng(0)
    noise = [result(1 + at % 12, 1, random.uniform(1, 9, 4).tolist()) for at in range(120)]
    truth = save(tmp_path, {"t.json": coco() | {"annotations": 2 * results()}})
    bad, good = save(tmp_path, {"a.json": noise}), save(tmp_path, {"b.json": results()})
    with pytest.raises(InputError, match=r"hardly any box.*--format a=coco"):
        load({"a": bad}, truth=truth)
    for dataset in (
        load({"a": bad, "b": good}, truth=truth),
        load({"a": bad}, truth=truth, formats={"a": "coco"}),
    ):
        assert ["hardly any box" in line for line in dataset.warnings] == [True]


def test_padded_boxes_still_lie_on_the_truth(tmp_path):
    boxes = [np.array(row["bbox"]) for row in results()]
    padded = [
        row | {"bbox": [*(box[:2] - 0.3 * box[2:]), *(1.6 * box[2:])]}
        for row, box in zip(results(), boxes, strict=True)
    ]
    truth = {"t.json": coco() | {"annotations": 2 * results()}}
    assert not read(tmp_path, {"r.json": 2 * padded}, truth=truth).warnings


@pytest.mark.parametrize("side", [20, 50])
def test_a_crowd_is_not_refused_where_its_best_boxes_come_last(tmp_path, side):
    places = [(x / side, y / side) for y in range(1, side) for x in range(1, side)]
    true = [f"0 {x} {y} .01 .01" for x, y in places]
    found = [f"{row} {0.2 + at / 4000}" for at, row in enumerate(true)]
    dataset = read(tmp_path, {"d/x.txt": "\n".join(found)}, truth={"t/x.txt": "\n".join(true)})
    assert (len(dataset.sources["a"]), dataset.warnings) == (len(places), ())


def test_a_total_is_an_object_only_if_it_is_not_the_sum_of_the_rows(tmp_path):
    above = KITTI.format("date", 10, 50) + KITTI.format("shop", 20, 60)
    dataset = load_source(tmp_path, {"d/x.txt": above + KITTI.format("total", 25, 70)})
    assert [row[1] for row in rows(dataset)] == ["date", "shop", "total"]
    with pytest.raises(InputError, match="line 3: a total of the rows above"):
        load_source(tmp_path, {"d/x.txt": above + KITTI.format("Total", 30, 110)})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (xml("<annotation><objects>{}</objects></annotation>"), "each box is in an <object>"),
        ({"s.csv": "file,width,height,left,top,w,h\na,64,48,1,1,9,9"}, "open what 'width'"),
        ({"s.csv": "file,x1,y1,x2,y2,conf,score\na,1,1,9,9,.5,1"}, "open what 'conf', 'score'"),
        ({"d/x.txt": "0 .5 .5 .1 .1", "d/classes.txt": "Hard hats\nhead\nhat"}, "a heading"),
        ({"r.json": [{"objects": [{"relative_coordinates": {}}]}]}, "darknet's"),
        ({"d/a.json": {"labels": [], "scores": [], "bboxes": []}}, "MMDetection's"),
        ({"d/a.json": {"shapes": []}}, "LabelMe's"),
        ({"a.odgt": '{"ID": "a", "gtboxes": []}'}, "CrowdHuman's"),
        ({"d/a.txt": "a.jpg\n1\n5 5 20 20 0.9"}, "WIDER FACE's"),
        ({"d/a.xml": '<sequence name="a"/>'}, "UA-DETRAC's"),
    ],
)
def test_a_stranger_is_refused_by_name(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load_source(tmp_path, files)
