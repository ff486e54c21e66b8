"""Oriented and 3D boxes in files."""

import json
from pathlib import Path

import numpy as np
import pytest
from shapely import Polygon

from streamfuse.core.errors import InputError
from streamfuse.files import load, write, write_labels
from streamfuse.shapes.geometry import Geometry
from tests.files.samples import load_source, result, save

SIZE = 800, 200
# A rectangle of 100 by 25 around 400, 100, whose long side goes 80 right and 60 down.
TILTED = [367.5, 60, 447.5, 120, 432.5, 140, 352.5, 80]
ANGLE = np.arctan2(3, 4)
FRAMES = {
    "images": [{"id": 1, "file_name": "p.png", "width": SIZE[0], "height": SIZE[1]}],
    "categories": [{"id": 1, "name": "ship"}],
}


def spelt(numbers):
    return " ".join(map(str, np.ravel(numbers).tolist()))


def bare(**fields):
    return {"r.json": [{"image_id": 1, "category_id": 1, "score": 0.5, **fields}]}


YOLO = {"y/p.txt": f"0 {spelt(np.reshape(TILTED, (4, 2)) / SIZE)} 0.5", "y/classes.txt": "ship"}
ORIENTED = {
    "DOTA": {"d/Task1_ship.txt": f"p 0.5 {spelt(TILTED)}"},
    "the other winding": {"d/Task1_ship.txt": f"p 0.5 {spelt(np.reshape(TILTED, (4, 2))[::-1])}"},
    "YOLO": YOLO,
    "Ultralytics' poly": bare(poly=TILTED),
    "Ultralytics' rbox": bare(rbox=[400, 100, 25, 100, ANGLE + np.pi / 2]),
    "Detectron2": bare(bbox=[400, 100, 100, 25, -np.degrees(ANGLE)]),
    "a polygon of four corners": bare(bbox=[352.5, 60, 95, 80], segmentation=[TILTED]),
}


def oriented(folder, files, **options):
    frames = save(folder, {"frames.json": FRAMES})
    return load_source(folder, files, **{"frames": frames, "shape": "oriented", **options})


@pytest.mark.parametrize("name", ORIENTED)
def test_an_oriented_box_is_the_same_in_every_format(tmp_path, name):
    dataset = oriented(tmp_path, ORIENTED[name])
    x, y, *sides, angle = dataset.sources["a"].boxes[0]
    along = angle if sides[0] > sides[1] else angle + np.pi / 2
    assert (x, y, *sorted(sides), along % np.pi) == pytest.approx((400, 100, 25, 100, ANGLE))
    assert not dataset.warnings


@pytest.mark.parametrize("name", [*ORIENTED][:-1])
def test_without_a_shape_it_is_upright_and_one_warning_names_the_option(tmp_path, name):
    path, frames = save(tmp_path, ORIENTED[name]), save(tmp_path, {"frames.json": FRAMES})
    dataset = load({"a": path, "b": path}, frames=frames)
    assert dataset.sources["a"].boxes[0] == pytest.approx([352.5, 60, 447.5, 140])
    assert "masks" not in dataset.sources["a"].columns
    assert ["--shape oriented" in line for line in dataset.warnings] == [True]
    assert not load({"a": path}, frames=frames, shape="box").warnings


@pytest.mark.parametrize(("out", "format"), [("o.json", None), ("o", "dota"), ("o", "yolo")])
def test_oriented_boxes_are_read_back_as_they_were_written(tmp_path, out, format):
    dataset = oriented(tmp_path, ORIENTED["DOTA"])
    write(tmp_path / out, dataset, dataset.sources["a"], format=format)
    again = load({"a": tmp_path / out}, frames=tmp_path / "frames.json", shape="oriented")
    assert again.sources["a"].boxes == pytest.approx(dataset.sources["a"].boxes)
    assert "--shape oriented" in load({"a": tmp_path / out}, details=()).warnings[0]


def test_yolo_corners_keep_their_place_in_an_image_whose_sides_are_unknown(tmp_path):
    dataset = load_source(tmp_path, YOLO, shape="oriented")
    write(tmp_path / "o", dataset, dataset.sources["a"])
    write_labels(tmp_path / "labels", dataset, dataset.sources["a"])
    given = Polygon(np.reshape(TILTED, (4, 2)) / SIZE)
    for folder in "o", "labels":
        corners = Polygon(np.loadtxt(tmp_path / folder / "p.txt")[1:9].reshape(4, 2))
        assert corners.hausdorff_distance(given) < 1e-7
    with pytest.raises(InputError, match="image of unknown size; give --frames"):
        write(tmp_path / "o.json", dataset, dataset.sources["a"])


def test_a_letterbox_is_undone_on_the_corners(tmp_path):
    inside = (np.reshape(TILTED, (4, 2)) + np.array([0, 300])) / 800
    files = {"y/p.txt": f"0 {spelt(inside)} 0.5", "y/classes.txt": "ship"}
    geometry = {"a": lambda _: Geometry(size=SIZE, letterbox=(640, 640))}
    found = oriented(tmp_path, files, geometry=geometry).sources["a"].boxes
    assert found[0] == pytest.approx([400, 100, 100, 25, ANGLE])


def test_an_upright_source_joins_oriented_ones_and_does_not_choose_the_format(tmp_path):
    upright = save(tmp_path, {"v/Task2_ship.txt": "p 0.5 10 20 50 30\np 0.5 50 30 10 20"})
    dataset = load({"a": save(tmp_path, ORIENTED["DOTA"]), "b": upright}, shape="oriented")
    assert dataset.sources["b"].boxes.tolist() == [[30, 25, 40, 10, 0], [30, 25, -40, -10, 0]]
    write(tmp_path / "o", dataset, dataset.sources["b"].select(slice(1)))
    written = (tmp_path / "o/Task1_ship.txt").read_text()
    assert written == "p 0.5 10.0 20.0 50.0 20.0 50.0 30.0 10.0 30.0\n"
    with pytest.raises(InputError, match="VOC files cannot hold oriented boxes"):
        write(tmp_path / "voc", dataset, dataset.sources["b"], format="voc")


def test_an_angle_that_may_be_radians_is_asked_about(tmp_path):
    files = bare(bbox=[400, 100, 100, 25, ANGLE])
    with pytest.raises(InputError, match="--format a=detectron2 or --format a=xywhr"):
        oriented(tmp_path, files)
    found = oriented(tmp_path, files, formats={"a": "xywhr"}).sources["a"].boxes
    assert found[0] == pytest.approx([400, 100, 100, 25, ANGLE])


def test_an_oriented_source_in_other_units_than_the_truth_is_refused(tmp_path):
    ships = [np.reshape(TILTED, (4, 2)) + 150 * at for at in range(24)]
    truth = save(tmp_path, {"t/p.txt": "".join(f"{spelt(x)} ship 0\n" for x in ships)})
    halved = {"d/Task1_ship.txt": "".join(f"p 0.5 {spelt(x / 2)}\n" for x in ships)}
    with pytest.raises(InputError, match="only if they are scaled"):
        load_source(tmp_path, halved, truth=truth, shape="oriented")


CAR = "Car -1 -1 -4.03 10 20 60 70 1.49 1.47 3.23 -16.69 1.73 21.41 -4.688"
FLAT = "Car -1 -1 -10 10 20 60 70 -1 -1 -1 -1000 -1000 -1000 -10"
IN_3D = {
    "tracking": {"k/0002.txt": f"0 -1 {CAR} 0.5"},
    "objects": {"k/000002.txt": f"{CAR} 0.5"},
    "AB3DMOT": {"k/0002.txt": "0,2,10,20,60,70,0.5,1.49,1.47,3.23,-16.69,1.73,21.41,-4.688,-4.03"},
}


@pytest.mark.parametrize("name", IN_3D)
def test_a_kitti_box_stands_on_its_position_and_is_written_back_with_wrapped_angles(tmp_path, name):
    dataset = load_source(tmp_path, IN_3D[name], shape="box3d")
    table, ry = dataset.sources["a"], 2 * np.pi - 4.688
    assert table.boxes[0, :6] == pytest.approx([21.41, 16.69, 1.49 / 2 - 1.73, 3.23, 1.47, 1.49])
    # In the camera's x and z, it heads along cos(ry) and -sin(ry).
    yaw = table.boxes[0, 6]
    assert (-np.sin(yaw), np.cos(yaw)) == pytest.approx((np.cos(ry), -np.sin(ry)))
    table.boxes = table.boxes.astype(np.float32).astype(np.float64)
    write(tmp_path / "o", dataset, table)
    row = (tmp_path / "o" / Path(*IN_3D[name]).name).read_text().split()
    assert (
        " ".join(row[-12:]) == "10.0 20.0 60.0 70.0 1.49 1.47 3.23 -16.69 1.73 21.41 1.595185 0.5"
    )
    assert float(row[-13]) == pytest.approx(2 * np.pi - 4.03, abs=0.01)
    assert len(row) == (16 if name == "objects" else 18)


def test_3d_boxes_go_through_coco_results(tmp_path):
    dataset = load_source(tmp_path, IN_3D["objects"], shape="box3d")
    write(tmp_path / "o.json", dataset, dataset.sources["a"])
    again = load({"a": tmp_path / "o.json"}, shape="box3d")
    assert again.sources["a"].boxes == pytest.approx(dataset.sources["a"].boxes)
    assert len(json.loads((tmp_path / "o.json").read_text())[0]["bbox"]) == 4


def test_in_3d_every_object_counts_however_hard_it_is_to_see(tmp_path):
    rest = "1.5 1.6 4 -16 1.7 26 1.6"
    rows = [
        "0 -1 DontCare -1 -1 -10 1 1 9 9 -1000 -1000 -1000 -10 -1 -1 -1",
        f"0 1 Car 2 3 0 10 20 60 25 {rest}",
        *(f"0 2 {type} 0 0 0 10 20 60 70 {rest}" for type in ("Van", "Person", "Tram")),
    ]
    truth = save(tmp_path, {"t.txt": "\n".join(rows)})
    low = {"s.txt": f"0 -1 Car -1 -1 0 10 20 60 25 {rest} 0.5"}
    dataset = load_source(tmp_path, low, truth=truth, shape="box3d")
    true = dataset.truth
    found = [(true.names[at], x) for at, x in zip(true.labels, true.ignored, strict=True)]
    assert found == [("Car", False), ("Car", True), ("Pedestrian", True)]
    assert len(dataset.sources["a"]) == 1


@pytest.mark.parametrize(
    "files", [{"s.txt": f"0 -1 {FLAT} 0.5"}, {"r.json": [result()]}, ORIENTED["DOTA"]]
)
def test_a_source_without_3d_boxes_is_refused(tmp_path, files):
    with pytest.raises(InputError, match="holds no 3D boxes"):
        load_source(tmp_path, files, shape="box3d")


def test_3d_is_suggested_only_if_every_source_has_it(tmp_path):
    deep, flat = save(tmp_path, IN_3D["tracking"]), save(tmp_path, {"f/0002.txt": f"0 -1 {FLAT} 1"})
    assert ["--shape box3d" in line for line in load({"a": deep, "b": deep}).warnings] == [True]
    assert not load({"a": deep, "b": flat}).warnings


def test_a_small_scene_without_image_boxes_raises_no_alarm(tmp_path):
    def rows(score):
        each = ((frame, at) for frame in range(30) for at in range(4))
        row = "{} -1 Car 0 0 0 0 0 0 0 0.1 0.1 0.2 {} 0.1 0.9 0.3 {}\n"
        return "".join(row.format(frame, 0.3 * at, score) for frame, at in each)

    truth = save(tmp_path, {"t.txt": rows("")})
    dataset = load_source(tmp_path, {"s.txt": rows(0.5)}, truth=truth, shape="box3d")
    assert not dataset.warnings
    assert np.array_equal(dataset.sources["a"].boxes, dataset.truth.boxes)


def test_a_box_without_members_has_the_last_image_box_of_its_track(tmp_path):
    text = "".join(f"{frame} {id} {CAR} 0.5\n" for frame, id in [(0, 7), (1, 7), (1, 8)])
    dataset = load_source(tmp_path, {"s.txt": text}, shape="box3d")
    dataset.sources["a"].columns["attributes"][1:] = {}
    write(tmp_path / "o.txt", dataset, dataset.sources["a"])
    assert np.loadtxt(tmp_path / "o.txt", usecols=6).tolist() == [10, 10, -1]
