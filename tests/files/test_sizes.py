"""Inputs that state different sizes for one image."""

import json

import pytest

from streamfuse.files import load
from tests.files.samples import result, save, xml

BOX = [20, 10, 60, 50]


def scaled(width, height):
    """BOX, which is in 200 by 100 pixels, in another size."""
    return [edge * ratio for edge, ratio in zip(BOX, [width / 200, height / 100] * 2, strict=True)]


def coco(width, height):
    left, top, right, bottom = scaled(width, height)
    return {
        "images": [{"id": 1, "file_name": "x.jpg", "width": width, "height": height}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [result(bbox=[left, top, right - left, bottom - top])],
    }


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", [(100, 50), (50, 50), (100, 200)])
def test_sources_meet_in_the_largest_size_or_the_wider_of_equals(tmp_path, other, order):
    sources = [
        ("a", save(tmp_path, {"a/x.xml": xml([("cat", scaled(*other))], other)})),
        ("b", save(tmp_path, {"b.json": coco(200, 100)})),
    ]
    dataset = load(dict(sources[::order]))
    assert [table.boxes.tolist() for table in dataset.sources.values()] == [[BOX]] * 2
    assert dataset.images[0].size == (200, 100)
    [warning] = dataset.warnings
    assert warning.startswith('source "a"')
    assert warning.endswith("from {}x{} to 200x100".format(*other))


@pytest.mark.parametrize("role", ["truth", "frames"])
def test_the_truth_or_the_frames_file_sets_the_size_even_if_it_is_smaller(tmp_path, role):
    sources = {
        "large": save(tmp_path, {"a.json": coco(400, 400)}),
        "fractions": save(tmp_path, {"b/x.txt": "0 0.2 0.3 0.2 0.4 1", "b/classes.txt": "cat"}),
        "sizeless": save(tmp_path, {"c.json": coco(200, 100)["annotations"]}),
    }
    dataset = load(sources, **{role: save(tmp_path, {"t.json": coco(200, 100)})})
    for table in dataset.sources.values():
        assert table.boxes.tolist() == [pytest.approx(BOX)]


def test_a_video_keeps_its_size_while_the_larger_source_is_missing(tmp_path):
    def recording(name, size, frames):
        same = {"width": size[0], "height": size[1], "boxes": [scaled(*size)], "scores": [1]}
        lines = [json.dumps({"stream": s, "frame": frame, **same}) for s, frame in frames]
        return save(tmp_path, {name: "\n".join(lines)})

    small = recording("a.jsonl", (100, 50), [("cam", 1), ("cam", 2), ("cam", 3), ("other", 1)])
    dataset = load({"a": small, "b": recording("b.jsonl", (200, 100), [("cam", 2)])})
    assert dataset.sources["a"].boxes.tolist() == [BOX, BOX, BOX, scaled(100, 50)]


def test_a_size_that_a_source_stated_once_does_not_hold_for_its_whole_video(tmp_path):
    def recording(name, sizes):
        box = {"stream": "cam", "boxes": [BOX], "scores": [0.9]}
        lines = [json.dumps({**box, "frame": frame, **size}) for frame, size in enumerate(sizes)]
        return save(tmp_path, {f"{name}.jsonl": "\n".join(lines)})

    usual, once = {"width": 200, "height": 100}, {"width": 400, "height": 200}
    data = load({"a": recording("a", [usual] * 4), "b": recording("b", [{}, once, {}, {}])})
    assert [image.size[0] for image in data.images] == [200, 400, 200, 200]
