import json
import random
import subprocess
import sys

import numpy as np
import pytest

from streamfuse.core.errors import InputError
from streamfuse.files import load
from streamfuse.files.names import read_names
from tests.files.samples import SOURCES, TRUTHS, load_source, result, rows, save, xml

MOT = "1,-1,10.5,20,30,40,0.9,-1,-1,-1\n3,-1,11,21,30,40,-0.25,-1,-1,-1\n"
TEXT = {
    "mot": (
        "s.txt",
        MOT,
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z",
        [("s/1", "person", (10.5, 20, 40.5, 60), 0.9), ("s/3", "person", (11, 21, 41, 61), -0.25)],
    ),
    "voc": (
        "d/comp4_det_test_potted_plant.txt",
        "007,0.9,10.5,20,30,40\né,0.25,11,21,31,41\n",
        "image,score,xmin,ymin,xmax,ymax",
        [
            ("007", "potted_plant", (10.5, 20, 30, 40), 0.9),
            ("é", "potted_plant", (11, 21, 31, 41), 0.25),
        ],
    ),
    "yolo": (
        "d/é 1.txt",
        "0,0.5,0.5,0.5,0.25,0.9\n2,0.25,0.5,0.5,1,0.25\n",
        "class,x_center,y_center,width,height,confidence",
        [("é 1", "0", (0.25, 0.375, 0.75, 0.625), 0.9), ("é 1", "2", (0, 0, 0.5, 1), 0.25)],
    ),
}
SAVINGS = {
    "clean": lambda text, header: text,
    "byte-order mark": lambda text, header: "\ufeff" + text,
    "CRLF": lambda text, header: text.replace("\n", "\r\n"),
    "CR": lambda text, header: text.replace("\n", "\r"),
    "no last newline": lambda text, header: text.strip(),
    "blank lines": lambda text, header: "\n" + text.replace("\n", "\n \n\n"),
    "empty cells": lambda text, header: text.replace("\n", ",,\n,,,,\n"),
    "header": lambda text, header: f"{header}\n{text}",
    "title": lambda text, header: f"Run 7 of 9 March 2026\n\n{header}\n{text}",
    "joined files": lambda text, header: "".join(f"{header}\n{row}\n" for row in text.split()),
    "comments": lambda text, header: "# by hand\n" + text.replace("\n", "\n# 1 2 3 4 5\n"),
    "spaces": lambda text, header: text.replace(",", "  "),
    "comma and space": lambda text, header: text.replace(",", ", "),
    "tabs": lambda text, header: f"{header}\n{text}".replace(",", "\t"),
    "semicolons": lambda text, header: text.replace(",", ";"),
    "decimal commas": lambda text, header: text.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda text, header: text.replace(",", "\t").replace(".", ","),
    "quoted": lambda text, header: "\n".join(
        f'"{row}"' for row in text.replace(",", '","').split()
    ),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("format", TEXT)
def test_text_reads_the_same_however_it_was_saved(tmp_path, format, saving):
    name, text, header, expected = TEXT[format]
    assert rows(load_source(tmp_path, {name: SAVINGS[saving](text, header)})) == expected


@pytest.mark.parametrize("files", SOURCES.values(), ids=SOURCES)
def test_upper_case_extensions_marks_and_stray_files_change_nothing(tmp_path, files):
    clean = rows(load_source(tmp_path / "clean", files))
    untidy = {}
    for name, content in files.items():
        stem, _, suffix = name.rpartition(".")
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        untidy[f"{stem}.{suffix.upper()}"] = "\ufeff" + text.replace("\n", "\r\n")
    if folder := next(iter(files)).rpartition("/")[0]:
        strays = [".DS_Store", "._a.txt", "a.jpg", "LICENSE", "README.txt", "plots/x.png"]
        untidy |= {f"{folder}/{name}": b"Version 2.0 \xff\x00" for name in strays}
    assert rows(load_source(tmp_path / "untidy", untidy)) == clean


def test_rows_are_sorted_by_frame_and_otherwise_keep_their_order(tmp_path):
    frames = random.Random(0).choices(range(1, 9), k=200)
    text = "".join(f"{frame}.0,-1,0,0,1,1,{row}\n" for row, frame in enumerate(frames))
    scores = load_source(tmp_path, {"s.txt": text}).sources["a"].scores
    assert scores.tolist() == sorted(range(200), key=frames.__getitem__)


@pytest.mark.parametrize(
    ("files", "streams", "ids"),
    [
        ({"s.txt": MOT}, ("s",), [1, 2, 3]),
        ({"s.txt": "0,-1,1,1,1,1,1\n2,-1,1,1,1,1,1"}, ("s",), [0, 1, 2]),
        ({"s.txt": "1,-1,1,1,1,1,1\n1700000000000,-1,1,1,1,1,1"}, ("s",), [1, 1700000000000]),
        ({"d/cam10.txt": MOT, "d/cam9.txt": ""}, ("cam9", "cam10"), [1, 1, 2, 3]),
        ({"d/S/det/det.txt": MOT, "d/S/gt/gt.txt": "9,1,1,1,1,1"}, ("S",), [1, 2, 3]),
        ({"S/det/det.txt": MOT, "S/seqinfo.ini": "[Sequence]\nseqLength=4"}, ("S",), [1, 2, 3, 4]),
    ],
)
def test_a_video_has_its_frames_without_rows(tmp_path, files, streams, ids):
    frames = load_source(tmp_path, files).frames
    assert (frames.streams, frames.ids.tolist(), all(frames.video)) == (streams, ids, True)


@pytest.mark.parametrize(
    ("tail", "ignored"),
    [
        (",1,1,0.5", [False]),
        *[(f",0,{kind},1", [True]) for kind in (2, 7, 8, 12)],
        (",0,1,1", []),
        (",0,3,1", []),
        (",0,6,1", []),
        (",1,-1,-1,-1", [False]),
        (",1,7,5.5,0", [False]),
        (",0,-1,-1,-1", []),
        ("", [False]),
    ],
)
def test_mot_truth_is_an_object_an_ignored_region_or_background(tmp_path, tail, ignored):
    truth = load({}, truth=save(tmp_path, {"gt.txt": f"1,1,10,10,20,20{tail}"})).truth
    assert truth.ignored.tolist() == ignored


def test_voc_truth_ignores_difficult_objects_and_skips_their_parts(tmp_path):
    part = "<part><name>head</name><bndbox><xmin>9</xmin></bndbox></part>"
    objects = [("b", (1, 2, 3, 4.5), part), ("é", (5, 6, 7, 8), "<difficult>1</difficult>")]
    dataset = load({}, truth=save(tmp_path, {"t/x.XML": xml(objects), "t/y.xml": ""}))
    assert rows(dataset, dataset.truth) == [
        ("x", "b", (1, 2, 3, 4.5), 1),
        ("x", "é", (5, 6, 7, 8), 1),
    ]
    assert dataset.truth.ignored.tolist() == [False, True]
    assert [image.size for image in dataset.images] == [(200, 100), None]


def test_coco_video_is_in_frame_order_and_stills_are_in_id_order(tmp_path):
    images = [{"id": "10"}, {"id": 9}, {"id": 8, "video_id": 1}]
    images += [
        {"id": id, "video_id": v, "frame_id": f} for id, v, f in [(1, 2, 0), (2, 1, 7), (3, 1, 5)]
    ]
    listing = save(tmp_path, {"f.json": {"images": images, "annotations": "not read"}})
    dataset = load({}, frames=listing)
    assert [image.id for image in dataset.images] == [3, 2, 1, 8, 9, "10"]
    assert dataset.frames.video == (True, True, False)
    assert dataset.frames.stream.tolist() == [0, 0, 1, 2, 2, 2]
    assert dataset.frames.ids.tolist() == [5, 7, 0, 0, 1, 2]


def test_coco_crowds_are_ignored_in_the_truth_and_left_out_of_a_source(tmp_path):
    annotations = [result(iscrowd=crowd) for crowd in (0, 1, True, False)]
    path = save(tmp_path, {"t.json": {"images": [{"id": 1}], "annotations": annotations}})
    dataset = load({"a": path}, truth=path)
    assert dataset.truth.ignored.tolist() == [False, True, True, False]
    assert len(dataset.sources["a"]) == 2


def test_a_coco_id_is_the_same_however_it_is_spelt(tmp_path):
    dataset = load_source(tmp_path, {"r.json": [result(id, id) for id in (7, 7.0, "7")]})
    assert (len(dataset.frames), dataset.sources["a"].names) == (1, ("7",))


@pytest.mark.parametrize("more", [{}, {"note": "},{"}, {"parts": [{}, {}]}, {"x": float("nan")}])
def test_a_long_results_list_is_read_whole_whatever_its_rows_hold(tmp_path, more):
    results = [result(row // 9, score=row, **more if row > 5000 else {}) for row in range(15000)]
    table = load_source(tmp_path, {"r.json": results}).sources["a"]
    assert table.scores.tolist() == list(range(15000))
    assert table.frames.tolist() == [row // 9 for row in range(15000)]


@pytest.mark.parametrize(
    "files",
    [
        {"s.txt": "1,-1,5,5,-4,-4,1\n1,-1,5,5,0,0,1\n1,-1,nan,5,1,1,1"},
        {"d/det_test_a.txt": "x 1 5 5 1 1\nx 1 5 5 5 5\nx 1 NaN 5 6 6"},
        {"r.json": [result(bbox=box) for box in ([5, 5, -4, -4], [5, 5, 0, 0], [None, 5, 1, 1])]},
        {"r.json": [result(bbox=box) for box in ([5, 5, -4, -4], [5, 5, 0, 0], [np.nan, 5, 1, 1])]},
    ],
)
def test_broken_detections_are_kept_for_the_fuser_to_count(tmp_path, files):
    boxes = load_source(tmp_path, files).sources["a"].boxes
    assert boxes[:2].tolist() == [[5, 5, 1, 1], [5, 5, 5, 5]]
    assert np.isnan(boxes[2, 0])


ROW = "1 0.5 0.5 0.2 0.2 0.9\n"


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"d/x.txt": ROW}, ("1",)),
        ({"d/x.txt": ROW, "d/classes.txt": "cat\r\nhot dog\r\n\r\n"}, ("cat", "hot dog")),
        ({"d/labels/x.txt": ROW, "d/data.yaml": "names: [no, 007]"}, ("007", "no")),
        ({"d/x.txt": ROW, "data.yaml": "names:\n  1: dog\n  5: eel"}, ("dog", "eel")),
        ({"d/x.txt": ROW, "d/classes.txt": " cat \nhot\u00a0dog"}, ("cat", "hot dog")),
        ({"d/det_val_a_b.txt": "x 1 1 1 9 9", "d/det_val_c.txt": ""}, ("a_b", "c")),
        ({"d/tv_set.txt": "000001 0.5 1 1 9 9", "d/train.txt": ""}, ("train", "tv_set")),
    ],
)
def test_a_source_knows_the_labels_that_its_files_show(tmp_path, files, names):
    assert load_source(tmp_path, files).sources["a"].names == names


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("\ufeff\rcat\rhot dog\r", (0, 1)),
        ("# Our classes\ncat\n# Food\nhot dog", (0, 1)),
        ('"cat";;\n"hot dog";;\n;;', (0, 1)),
        ("0  cat\n2\thot dog", (0, 2)),
        ("1: cat\n\n5: hot dog", (1, 5)),
        ("id,name\n2.0,cat\n1.0,hot dog", (2, 1)),
    ],
)
def test_a_list_of_names_reads_the_same_however_it_was_saved(tmp_path, text, ids):
    assert read_names(save(tmp_path, {"n.txt": text})) == {ids[0]: "cat", ids[1]: "hot dog"}


@pytest.mark.parametrize("names", [["1 euro", "2 euro"], ["1", "0"], ["name", "#"], ["cat, tabby"]])
def test_a_name_may_look_like_a_number_a_heading_or_a_comment(tmp_path, names):
    assert read_names(save(tmp_path, {"n.txt": "\n".join(names)})) == dict(enumerate(names))


@pytest.mark.parametrize(
    "text",
    [
        "[Sequence]\rseqLength=4\rimWidth=20\rimHeight=10",
        'Camera 2\n[sequence]\n  SEQLENGTH = "4"\nimWidth: 20.0 ; pixels\n\timHeight=10',
        "=====\nseqLength=9\nname=5%\n[Sequence];;\nseqLength=4;;\nimWidth=20#px\nimHeight=10",
    ],
)
def test_seqinfo_reads_the_same_however_it_was_saved(tmp_path, text):
    dataset = load_source(tmp_path, {"S/det/det.txt": MOT, "S/seqinfo.ini": text})
    assert [image.size for image in dataset.images] == [(20, 10)] * 4


def test_a_voc_image_name_may_hold_spaces(tmp_path):
    dataset = load_source(tmp_path, {"d/det_test_a.txt": "IMG 01 0.5 1 2 3 4\n"})
    assert rows(dataset) == [("IMG 01", "a", (1, 2, 3, 4), 0.5)]


@pytest.mark.parametrize(
    "files", [{"r.json": []}, {"s.txt": ""}, {"d/.keep": ""}, {"d/x.txt": "\n"}]
)
@pytest.mark.parametrize("truth", TRUTHS)
def test_an_empty_source_saw_nothing(tmp_path, files, truth):
    dataset = load_source(tmp_path, files, truth=save(tmp_path, TRUTHS[truth]))
    assert len(dataset.sources["a"]) == 0
    assert "has no boxes" in dataset.warnings[0]


def refusal(read):
    with pytest.raises(InputError) as caught:
        read()
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"s.txt": MOT + "\n4,-1,1,x,1,1,1"}, "s.txt, line 4: top is 'x'"),
        ({"s.txt": "1,-1,1,x,1,1,1\n" + MOT}, "s.txt, line 1: top is 'x'"),
        ({"s.txt": MOT + "4,-1,1,1"}, "s.txt, line 3: 4 columns"),
        ({"s.txt": MOT + MOT.replace("\n", ",")}, "s.txt, line 3: 20 columns"),
        ({"s.txt": "title\n" + MOT + "\n1.5,-1,1,1,1,1,1"}, "s.txt, line 5: the frame is not"),
        ({"s.txt": "frame,id,x1,y1,x2,y2,score\n" + MOT}, "line 1: the header has 'x2'"),
        ({"s.txt": "1;-1;1,250;20;30;40;1"}, "s.txt, line 1: left is '1,250'"),
        ({"s.txt": "1;-1;1.250;20;30;40;1;0,5"}, "s.txt, line 1: left is '1.250'"),
        ({"s.txt": "Dear reader,\nhello"}, "s.txt, line 1: 'Dear reader,' is not a row"),
        ({"s.txt": MOT.encode("utf-16")}, "s.txt, line 1: not UTF-8"),
        ({"s.txt": b"1\r2\r\n\xe9"}, "s.txt, line 3: not UTF-8"),
        ({"s.txt": MOT.replace(",21,", ",,").replace(",", "\t")}, "s.txt, line 2: 9 columns"),
        ({"S/det/det.txt": MOT, "S/seqinfo.ini": "\nimWidth=x"}, "ini, line 2: imWidth is 'x'"),
        ({"d/x.txt": ROW, "d/classes.txt": "Classes\na\nb"}, "line 1: 'Classes' may be a heading"),
        ({"d/x.txt": ROW, "d/classes.txt": "1: a\n1: b"}, "line 2: class 1 is listed twice"),
        ({"d/s.txt": MOT, "d/s.csv": MOT}, "sequence 's' is also in"),
        ({"d/det_test_a.txt": "x 1 1 1 9 9\nx 0.5 1 1 9 9 9"}, "_a.txt, line 2: 7 columns"),
        ({"d/x.txt": ROW, "d/y.txt": "\n" + ROW + "0.5" + ROW[1:]}, "y.txt, line 3: the class"),
        ({"d/x.txt": ROW, "d/y.txt": ROW[:-4]}, "y.txt, line 1: no score"),
        ({"d/001.txt": "0 50 50 20 20 0.9"}, "in 001.txt, fit no known format"),
        ({"d/x.txt": ROW, "d/classes.txt": "cat"}, "x.txt, line 1: the class is not in"),
        ({"d/x.txt": ROW, "d/classes.txt": "cat\n\ndog"}, "classes.txt, line 2: a blank line"),
        ({"d/x.txt": ROW, "d/data.yaml": "a: 1\nnames: b: c"}, "data.yaml, line 2: not valid"),
        ({"d/x.xml": "\n<annotation>\n<a></annotation>"}, "x.xml, line 3: not valid XML"),
        ({"d/x.xml": xml([("a", (1, 2, "wide", 4))])}, "x.xml, object 1: <xmax> is 'wide'"),
        ({"d/x.xml": "<annotations/>"}, "x.xml: a VOC file opens with <annotation>"),
        ({"r.json": "[\n{]"}, "r.json, line 2, column 2: not valid JSON"),
        ({"r.json": ""}, "r.json, line 1, column 1: not valid JSON"),
        ({"r.json": [result(), result(bbox=[1] * 5)]}, "length 4 - at `$[1].bbox`"),
        ({"r.json": {"images": [], "annotations": [result()]}}, 'image_id 1 is not in "images"'),
        ({"r.json": {"images": [{"id": 1}] * 2, "annotations": []}}, "id 1 is listed twice"),
        ({"d/r.json": []}, "give the file itself"),
    ],
)
def test_a_bad_source_gets_one_line_with_the_place_and_the_cause(tmp_path, files, message):
    assert message in refusal(lambda: load_source(tmp_path, files))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (SOURCES["coco"], "a list of results cannot be the truth"),
        (SOURCES["voc"], "VOC results cannot be the truth"),
        (SOURCES["yolo"], "a.txt, line 1: 6 columns"),
        ({"gt.txt": "1,1,1,1,9,9\n1,1,nan,1,9,9"}, "line 2: a true box is not finite"),
        ({"d/.keep": ""}, "the truth must have at least one image"),
    ],
)
def test_a_bad_truth_gets_one_line_with_the_place_and_the_cause(tmp_path, files, message):
    assert message in refusal(lambda: load({}, truth=save(tmp_path, files)))


def test_a_missing_path_is_named(tmp_path):
    assert "nope: cannot be read: No such file" in refusal(lambda: load({"a": tmp_path / "nope"}))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("files", [*SOURCES.values(), TRUTHS["voc"], {"s.txt": MOT}])
def test_damaged_files_are_read_or_refused_but_never_crash(tmp_path, files):
    chance = random.Random(1)
    path = save(tmp_path, files)
    pieces = [
        b"",
        b"\n",
        b"\r",
        b",",
        b";",
        b" ",
        b'"',
        b"-",
        b"e999",
        b"nan",
        b"\xff",
        b"\0",
        b"#",
    ]
    refused = 0
    for _ in range(150):
        file = tmp_path / chance.choice(list(files))
        clean = file.read_bytes()
        at = chance.randrange(len(clean))
        file.write_bytes(
            clean[:at] + chance.choice(pieces) + clean[at + chance.choice([0, 1, 9]) :]
        )
        try:
            load({"a": path})
        except InputError as error:
            refused += 1
            assert str(tmp_path) in str(error)
        file.write_bytes(clean)
    assert 0 < refused < 150


def test_reading_files_loads_no_numba():
    script = "import sys, streamfuse.files; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("name", ["det.txt", "det.xz", "det"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_tidy_file_below_a_title_is_read_whatever_its_name_and_line_ending(tmp_path, name, end):
    text = end.join(["\ufeffCaméra 1", "", "1,-1,10,20,30,40,0.5", "2,-1,1,2,3,4,0.25", ""])
    table = load({"a": save(tmp_path, {name: text})}).sources["a"]
    assert table.boxes.tolist() == [[10, 20, 40, 60], [1, 2, 4, 6]]
    assert table.scores.tolist() == [0.5, 0.25]
