import json
from dataclasses import replace

import numpy as np
import pytest

from streamfuse.core.errors import InputError
from streamfuse.core.pacing import paced
from streamfuse.files import load, write
from tests.files.samples import load_source, result, rows, save

IN_3D = "1.5 1.6 4 -16 1.7 26 1.6"


def kitti(frame, id, type, box="10 20 60 70", state="0 0", score=""):
    return f"{frame} {id} {type} {state} -1.2 {box} {IN_3D} {score}".strip() + "\n"


TRACKED = {
    "mot": {"d/A.txt": "2,7,1,1,9,9,.5\n1,0,1,1,9,9,.5\n", "d/B.txt": "1,-1,1,1,9,9,.5\n"},
    "kitti": {
        "d/A.txt": kitti(1, 7, "Car", score=0.5) + kitti(0, 0, "Car", score=0.5),
        "d/B.txt": kitti(0, -1, "Tram", score=0.5),
    },
    "coco": {"r.json": [result(2, track_id="7"), result(1, track_id=0), result(3)]},
}


@pytest.mark.parametrize(
    ("format", "out"), [*((name, "o.json") for name in TRACKED), ("mot", "o"), ("kitti", "o")]
)
def test_track_ids_are_read_and_written(tmp_path, format, out):
    dataset = load_source(tmp_path, TRACKED[format])
    write(tmp_path / out, dataset, dataset.sources["a"])
    for table in dataset.sources["a"], load({"a": tmp_path / out}).sources["a"]:
        assert table.columns["track_ids"].tolist() == [0, 7, -1]
        assert table.columns["track_ids"].dtype == np.int64


@pytest.mark.parametrize(
    "files",
    [
        {"s.txt": "1,-1,1,1,9,9,.5"},
        {"s.txt": kitti(0, -1, "Car")},
        {"r.json": [result(track_id=-1)]},
    ],
)
def test_a_file_without_ids_has_no_such_column(tmp_path, files):
    dataset = load_source(tmp_path, files)
    write(tmp_path / "o.json", dataset, dataset.sources["a"])
    assert "track_ids" not in dataset.sources["a"].columns
    assert "track_id" not in json.loads((tmp_path / "o.json").read_text())[0]


def test_some_frames_of_a_data_set_keep_their_ids_and_timing(tmp_path):
    text = "".join(f"{frame},{frame},1,1,9,9,.5\n" for frame in range(1, 5))
    dataset = load_source(tmp_path, {"d/A.txt": text, "d/B.txt": text})
    slow = paced(dataset.frames, dataset.sources["a"], stride=2, delay=2)
    dataset = replace(dataset, sources={"a": slow})
    table = dataset.select(dataset.frames_on(lambda stream: stream == "B")).sources["a"]
    assert table.columns["track_ids"].tolist() == [1, 3]
    assert (table.absent.tolist(), table.arrivals.tolist()) == ([1, 3], [2, 3, 4, 4])


def test_ids_that_are_text_get_numbers_of_their_own(tmp_path):
    annotations = [result(track_id=id) for id in ("x", 4, "y", "x", None)]
    truth = load({}, truth=save(tmp_path, {"t.json": {"annotations": annotations}})).truth
    assert truth.columns["track_ids"].tolist() == [5, 4, 6, 5, -1]


def test_recorded_fused_messages_keep_their_ids(tmp_path):
    frame = {"stream": "s", "boxes": [[1, 1, 9, 9]] * 2, "scores": [0.5, 0.5]}
    lines = [frame | {"frame": 2, "track_ids": [4, -1]}, frame | {"frame": 1}]
    table = load_source(tmp_path, {"f.jsonl": "\n".join(map(json.dumps, lines))}).sources["a"]
    assert table.columns["track_ids"].tolist() == [-1, -1, 4, -1]


@pytest.mark.parametrize(
    ("row", "read"),
    [
        (kitti(0, 1, "Cyclist", state="0 2"), [("Cyclist", False)]),
        (kitti(0, 1, "Cyclist", state="0 3"), [("Cyclist", True)]),
        (kitti(0, 1, "Car", state="1 0"), [("Car", True)]),
        (kitti(0, 1, "Car", box="10 20 60 44"), [("Car", True)]),
        (kitti(0, 1, "Van"), [("Car", True)]),
        (kitti(0, 1, "Person"), [("Pedestrian", True)]),
        (kitti(0, -1, "DontCare"), [("Car", True), ("Pedestrian", True), ("Cyclist", True)]),
        (kitti(0, 1, "Tram"), []),
        (kitti(0, 1, "forklift", box="10 20 60 24"), [("forklift", False)]),
    ],
)
def test_kitti_truth_follows_the_rule_of_its_benchmark(tmp_path, row, read):
    truth = load({}, truth=save(tmp_path, {"t.txt": kitti(0, 0, "Car") + row})).truth
    found = zip(truth.labels, truth.ignored.tolist(), strict=True)
    assert [(truth.names[label], ignored) for label, ignored in found] == [("Car", False), *read]


@pytest.mark.parametrize("types", [("car", "person"), ("Car", "Person")])
def test_another_data_sets_people_in_kitti_text_are_objects(tmp_path, types):
    text = "".join(f"{type} 0 0 -1 1 1 9 9 -1 -1 -1 -1 -1 -1 -1\n" for type in types)
    truth = load({}, truth=save(tmp_path, {"t/x.txt": text})).truth
    assert (truth.names, truth.ignored.any()) == (types, False)


def test_low_detections_are_left_out_only_beside_a_kitti_truth(tmp_path):
    source = {"s.txt": kitti(0, -1, "Car", score=2) + kitti(0, -1, "Car", "1 1 9 25", score=3)}
    truth = save(tmp_path, {"t.txt": kitti(0, 1, "Car")})
    assert load_source(tmp_path, source).sources["a"].scores.tolist() == [2, 3]
    assert load_source(tmp_path, source, truth=truth).sources["a"].scores.tolist() == [2]


@pytest.mark.parametrize(("out", "file"), [("o", "o/0002.txt"), ("o.txt", "o.txt")])
def test_kitti_sources_are_answered_in_kitti_text(tmp_path, out, file):
    dataset = load_source(tmp_path, {"d/0002.txt": kitti(3, 5, "Car", score=0.25)})
    write(tmp_path / out, dataset, dataset.sources["a"])
    assert dataset.frames.ids.tolist() == [0, 1, 2, 3]
    unknown = "-1 -1 -1 -1000 -1000 -1000 -10"
    assert (
        tmp_path / file
    ).read_text() == f"3 5 Car -1 -1 -10 10.0 20.0 60.0 70.0 {unknown} 0.25\n"


def test_motchallenge_text_needs_one_label_among_the_boxes_that_are_written(tmp_path):
    images = [{"id": 1, "video_id": 1, "frame_id": 1}]
    annotations = [result(1, "person"), result(1, "car")]
    dataset = load_source(tmp_path, {"a.json": {"images": images, "annotations": annotations}})
    table = dataset.sources["a"]
    with pytest.raises(InputError, match="hold one label, and the boxes have 'car', 'person'"):
        write(tmp_path / "o.txt", dataset, table)
    write(tmp_path / "o.txt", dataset, table.select(slice(1)))
    assert rows(load({"a": tmp_path / "o.txt"})) == [("o/1", "person", (1, 2, 4, 6), 0.5)]
