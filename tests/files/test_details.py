"""Attributes, masks and key points in files."""

import json

import numpy as np
import pytest
import yaml
from pycocotools import mask as coco_mask

from streamfuse.core.errors import InputError
from streamfuse.details import bitmap_of_mask
from streamfuse.files import load, write, write_labels
from streamfuse.shapes.geometry import Geometry
from tests.files.samples import load_source, result, save

WIDTH, HEIGHT = 40, 20
FRAMES = {
    "images": [{"id": 1, "file_name": "p.png", "width": WIDTH, "height": HEIGHT}],
    "categories": [{"id": 1, "name": "cat"}],
}
ELL = [4, 2, 20, 2, 20, 8, 10, 8, 10, 16, 4, 16]
BITMAP = np.zeros((HEIGHT, WIDTH), bool)
BITMAP[2:8, 4:20] = BITMAP[2:16, 4:10] = True
POINTS = [(8, 4, 0.9), (0, 0, 0), (12, 10, 0.25)]


def encoded(bitmap):
    found = coco_mask.encode(np.asfortranarray(bitmap, np.uint8))
    return found | {"counts": found["counts"].decode()}


def bare(**fields):
    return {"r.json": [{"image_id": 1, "category_id": 1, "score": 0.5, **fields}]}


def yolo(*numbers, settings="names: [cat]"):
    return {"y/p.txt": " ".join(map(str, [0, *numbers, 0.5])), "y/data.yaml": settings}


def framed(folder, files, **options):
    return load_source(folder, files, frames=save(folder, {"frames.json": FRAMES}), **options)


def written(folder, dataset):
    write(folder / "o.json", dataset, dataset.sources["a"])
    return json.loads((folder / "o.json").read_text())


IN_FRACTIONS = np.divide(ELL, [WIDTH, HEIGHT] * 6).tolist()
BOX = [4, 2, 16, 14]
MASKED = {
    "run lengths": bare(bbox=BOX, segmentation=encoded(BITMAP)),
    "no box": bare(segmentation=encoded(BITMAP)),
    "an empty box": bare(bbox=[], segmentation=[ELL]),
    "half the resolution": bare(bbox=BOX, segmentation=encoded(BITMAP[::2, ::2])),
    "polygons": bare(bbox=BOX, segmentation=[ELL]),
    "annotations": {"a.json": FRAMES | {"annotations": [result(bbox=BOX, segmentation=[ELL])]}},
    "YOLO": yolo(*IN_FRACTIONS),
}


@pytest.mark.parametrize("name", MASKED)
def test_a_mask_in_any_form_is_written_with_the_pixels_of_its_image(tmp_path, name):
    [row] = written(tmp_path, framed(tmp_path, MASKED[name]))
    assert (row["bbox"], row["segmentation"]) == (BOX, encoded(BITMAP))
    assert "attributes" not in row


@pytest.mark.parametrize("read", [framed, load_source])
def test_a_box_without_a_mask_gets_an_empty_one_if_its_label_has_masks(tmp_path, read):
    [masked] = MASKED["run lengths"]["r.json"]
    rows = [masked, *(bare(bbox=[2, 2, 4, 4], category_id=id)["r.json"][0] for id in (1, 2))]
    found = [row.get("segmentation") for row in written(tmp_path, read(tmp_path, {"r.json": rows}))]
    assert found == [encoded(BITMAP), encoded(BITMAP & False), None]


def test_polygons_of_an_image_of_unknown_size_stay_polygons(tmp_path):
    [row] = written(tmp_path, load_source(tmp_path, MASKED["polygons"]))
    [drawn] = coco_mask.frPyObjects(row["segmentation"], HEIGHT, WIDTH)
    assert coco_mask.iou([drawn], [encoded(BITMAP)], [0]) == 1


def test_another_sources_mask_tells_the_size_for_polygons(tmp_path):
    paths = {"a": save(tmp_path / "a", MASKED["polygons"]), "b": save(tmp_path, MASKED["no box"])}
    assert written(tmp_path, load(paths))[0]["segmentation"] == encoded(BITMAP)


def test_yolo_polygons_need_no_image_size(tmp_path):
    dataset = load_source(tmp_path, MASKED["YOLO"])
    write(tmp_path / "o", dataset, dataset.sources["a"])
    again = load({"a": tmp_path / "o"}, frames=save(tmp_path, {"frames.json": FRAMES}))
    assert np.array_equal(bitmap_of_mask(again.sources["a"].columns["masks"][0]), BITMAP)


def test_one_yolo_row_holds_all_the_parts_of_a_mask(tmp_path):
    parts = BITMAP.copy()
    parts[12:18, 30:36] = parts[1:4, 25:38] = True
    rows = [result(bbox=BOX, segmentation=encoded(parts)), result(bbox=[2, 2, 4, 4])]
    dataset = framed(tmp_path, {"r.json": rows})
    write(tmp_path / "o", dataset, dataset.sources["a"], format="yolo")
    again = load({"a": tmp_path / "o"}, frames=tmp_path / "frames.json").sources["a"]
    first, box = map(bitmap_of_mask, again.columns["masks"])
    assert (np.array_equal(first, parts), box.sum()) == (True, 16)


POSE = [0.3, 0.45, 0.4, 0.7]
POINTS_IN_FRACTIONS = np.divide(POINTS, [WIDTH, HEIGHT, 1])
POSED = {
    "COCO": bare(bbox=BOX, keypoints=np.ravel(POINTS).tolist()),
    "YOLO": yolo(*POSE, *POINTS_IN_FRACTIONS.flat, settings="kpt_shape: [3, 3]\nnames: [cat]"),
}


@pytest.mark.parametrize("name", POSED)
def test_key_points_go_from_either_format_to_either(tmp_path, name):
    dataset = framed(tmp_path, POSED[name])
    assert written(tmp_path, dataset)[0]["keypoints"] == pytest.approx(np.ravel(POINTS))
    write(tmp_path / "o", dataset, dataset.sources["a"], format="yolo")
    expected = [0, *POSE, *POINTS_IN_FRACTIONS.flat, 0.5]
    assert np.loadtxt(tmp_path / "o/p.txt") == pytest.approx(expected)


def test_key_points_without_a_box_get_the_one_around_those_that_are_there(tmp_path):
    dataset = framed(tmp_path, bare(keypoints=np.ravel(POINTS).tolist()))
    assert dataset.sources["a"].boxes.tolist() == [[8, 4, 12, 10]]


def test_a_label_with_key_points_has_them_on_every_row_as_pycocotools_needs(tmp_path):
    rows = [result(keypoints=[1, 2, 2]), result(), result(category_id=2)]
    found = written(tmp_path, load_source(tmp_path, {"r.json": rows}))
    assert [row.get("keypoints") for row in found] == [[1, 2, 1], [0, 0, 0], None]


def test_pseudo_labels_have_only_the_key_points_that_are_sure(tmp_path):
    dataset = framed(tmp_path, POSED["COCO"])
    for out in "o.json", "o":
        write_labels(tmp_path / out, dataset, dataset.sources["a"])
    [row] = json.loads((tmp_path / "o.json").read_text())["annotations"]
    assert (row["keypoints"], row["num_keypoints"]) == ([8, 4, 2, *[0] * 6], 1)
    assert np.loadtxt(tmp_path / "o/p.txt")[5:].tolist() == [0.2, 0.2, 2, *[0] * 6]
    assert yaml.safe_load((tmp_path / "o/data.yaml").read_text())["kpt_shape"] == [3, 3]


@pytest.mark.parametrize(("padding", "top"), [("centre", 10), ("corner", 0)])
@pytest.mark.parametrize("as_polygon", [True, False])
def test_masks_and_key_points_leave_a_letterbox_with_their_box(tmp_path, padding, top, as_polygon):
    inside = encoded(np.pad(BITMAP, [(top, 20 - top), (0, 0)]).repeat(2, 0).repeat(2, 1))
    outline = [(2 * np.add(ELL, [0, top] * 6)).tolist()]
    files = bare(
        bbox=[8, 4 + 2 * top, 32, 28],
        segmentation=outline if as_polygon else inside,
        keypoints=[16, 8 + 2 * top, 1, 0, 0, 0],
    )
    geometry = Geometry(size=(WIDTH, HEIGHT), letterbox=(80, 80), padding=padding)
    [row] = written(tmp_path, framed(tmp_path, files, geometry={"a": lambda _: geometry}))
    assert (row["bbox"], row["keypoints"]) == (BOX, [8, 4, 1, 0, 0, 0])
    assert row["segmentation"] == encoded(BITMAP)


def test_other_keys_and_track_ids_are_attributes(tmp_path):
    said = {"text": "AB 123", "embedding": [0.5, 1.5], "track_id": "x7"}
    rows = [result(id=1, area=12), result(**said, attributes={"colour": "red"})]
    found = written(tmp_path, load_source(tmp_path, {"r.json": rows}))
    assert [row.get("attributes") for row in found] == [None, said | {"colour": "red"}]
    text = load_source(tmp_path, {"s.txt": "1,4,1,1,9,9,.5\n1,-1,1,1,9,9,.5"}).sources["a"]
    assert text.columns["attributes"].tolist() == [{"track_id": 4}, {}]


def test_masks_that_nothing_uses_are_not_read(tmp_path):
    row = result(segmentation={"size": [2, 2], "counts": "broken"})
    truth = save(tmp_path, {"t.json": FRAMES | {"annotations": [row]}})
    dataset = load_source(tmp_path, {"r.json": [row]}, truth=truth, details=())
    assert "masks" not in dataset.truth.columns | dataset.sources["a"].columns


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"segmentation": {"size": [2, 2], "counts": "9"}}, r"2 by 2 .* `\$\[2\].segmentation`"),
        ({"segmentation": [[1, 2, 3]]}, r"polygon is not x, y.* `\$\[2\].segmentation`"),
        ({"segmentation": [[0, 0, 9, 0, 1e12, 9]]}, r"image 1: a mask is"),
        ({"keypoints": [1, 2, 3, 4]}, r"x, y and a visibility - at `\$\[2\].keypoints`"),
    ],
)
def test_a_bad_detail_is_refused_with_its_place(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        load_source(tmp_path, {"r.json": [result(), result(), result(**fields), result()]})
