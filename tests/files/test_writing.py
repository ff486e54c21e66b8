import json
from dataclasses import replace

import numpy as np
import pytest

from streamfuse.core.batch import table_of
from streamfuse.core.errors import InputError
from streamfuse.files import load, write
from streamfuse.files.formats import coco
from tests.files.samples import SOURCES, TRUTHS, coco_results, load_source, result, rows, save

MOT = "2,-1,10.5,10,20,20,0.9\n"
GT = "2,1,10,10,20,20,1,1,1\n7,1,10,10,20,20,1,1,1\n"
VIDEOS = {"t/A.txt": GT, "t/B.txt": GT, "t/C.txt": GT}


def without_names(files):
    return {name: text for name, text in files.items() if "classes" not in name}


def echo(out, dataset, **options):
    write(out, dataset, dataset.sources["a"], **options)
    return out


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("out", ["out.json", "out"])
@pytest.mark.parametrize("with_truth", [False, True])
@pytest.mark.parametrize(
    ("truth", "source"),
    [
        (TRUTHS["voc"], SOURCES["voc"]),
        (TRUTHS["coco"], SOURCES["voc"]),
        *[(truth, SOURCES["yolo"]) for truth in TRUTHS.values()],
        (TRUTHS["yolo"], without_names(SOURCES["yolo"])),
        (without_names(TRUTHS["yolo"]), SOURCES["yolo"]),
        (without_names(TRUTHS["yolo"]), without_names(SOURCES["yolo"])),
        (VIDEOS, {"d/B.txt": MOT, "d/C.txt": MOT + "9" + MOT[1:]}),
        (VIDEOS, {"B.txt": MOT}),
        ({"gt.txt": GT}, {"det.txt": MOT}),
        ({"t/S/gt/gt.txt": GT}, {"det.txt": MOT}),
    ],
)
def test_written_results_line_up_with_the_truth(tmp_path, truth, source, with_truth, out):
    truth, source = save(tmp_path, truth), save(tmp_path, source)
    written = echo(tmp_path / out, load({"a": source}, truth=truth if with_truth else None))
    again, original = load({"a": written}, truth=truth), load({"a": source}, truth=truth)
    assert again.sources["a"].frames.tolist() == original.sources["a"].frames.tolist() != []
    assert [row[1:] for row in rows(again)] == [row[1:] for row in rows(original)]


@pytest.mark.parametrize("source", SOURCES)
def test_coco_results_carry_the_original_ids_and_nothing_else(tmp_path, source):
    dataset = load_source(tmp_path, SOURCES[source], frames=save(tmp_path, TRUTHS["coco"]))
    written = json.loads(echo(tmp_path / "new/out.json", dataset).read_text())
    assert written == sorted(coco_results(), key=lambda row: row["image_id"])


def test_ids_are_kept_without_a_list_of_frames(tmp_path):
    results = [result(2**62 + 1, 16777217), result("007", 0), result("é/1", "cat")]
    written = echo(tmp_path / "out.json", load_source(tmp_path, {"r.json": results}))
    assert sorted(json.loads(written.read_text()), key=str) == sorted(results, key=str)


def test_one_sequence_is_written_as_one_motchallenge_file(tmp_path):
    written = echo(tmp_path / "out.txt", load_source(tmp_path, {"s.txt": MOT}))
    assert written.read_text() == "2,-1,10.5,10,20,20,0.9,-1,-1,-1\n"


@pytest.mark.parametrize("format", ["voc", "yolo"])
def test_a_folder_can_be_in_another_format(tmp_path, format):
    truth = save(tmp_path, TRUTHS["coco"])
    dataset = load_source(tmp_path, SOURCES["coco"], truth=truth)
    again = load({"a": echo(tmp_path / "out", dataset, format=format)}, truth=truth)
    assert (rows(again), again.formats) == (rows(dataset), {format})


def test_extra_columns_become_fields_of_coco_results(tmp_path):
    dataset = load_source(tmp_path, {"r.json": [result(), result()]})
    extra = {"support": np.array([2, 1]), "member boxes": np.array([[0, 4], [-1, 3]])}
    written = json.loads(echo(tmp_path / "out.json", dataset, extra=extra).read_text())
    assert [(row["support"], row["member boxes"]) for row in written] == [(2, [0, 4]), (1, [-1, 3])]


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("source", "out"),
    [
        ({"s.txt": MOT}, "o.json"),
        ({"s.txt": MOT}, "o.txt"),
        (SOURCES["voc"], "o"),
        (SOURCES["yolo"], "o"),
    ],
)
def test_scores_keep_their_ranking_and_boxes_their_place(tmp_path, source, out, precision):
    random = np.random.default_rng(0)
    base = np.concatenate([random.random(2000), 10.0 ** random.uniform(-40, 30, 1000), [0, 1, -3]])
    base = base.astype(precision)
    scores = np.concatenate([base, np.nextafter(base, precision(2)), base]).astype(np.float64)
    boxes = np.sort(random.random((len(scores), 4)).astype(np.float32)).astype(np.float64)
    dataset = load_source(tmp_path, source)
    zeros = np.zeros(len(scores), dtype=np.int32)
    table = table_of(zeros.astype(np.int64), boxes, scores, zeros, dataset.sources["a"].names)
    write(tmp_path / out, dataset, table)
    again = load({"a": tmp_path / out}).sources["a"]
    assert np.array_equal(again.scores.astype(precision), scores)
    ranks = [np.unique(each, return_inverse=True)[1] for each in (again.scores, scores)]
    assert np.array_equal(*ranks)
    assert np.allclose(again.boxes, boxes, rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    ("source", "out"),
    [(SOURCES["coco"], "o.json"), ({"s.txt": MOT}, "o.txt"), (SOURCES["yolo"], "o")],
)
def test_no_boxes_can_be_written_and_read(tmp_path, source, out):
    dataset = load_source(tmp_path, source)
    write(tmp_path / out, dataset, dataset.sources["a"].select(np.zeros(0, dtype=np.int64)))
    assert len(load({"a": tmp_path / out}).sources["a"]) == 0


@pytest.mark.parametrize("name", ["../../up", "/root", "..", "a\\b", ".hidden", "nul\0"])
@pytest.mark.parametrize("format", ["mot", "voc", "yolo"])
def test_names_never_leave_the_output_folder(tmp_path, format, name):
    image = {"id": name, "video_id": name, "frame_id": 1, "width": 10, "height": 10}
    listing = {"images": [image], "categories": [{"id": 1, "name": name}]}
    frames = save(tmp_path, {"f.json": listing})
    dataset = load_source(tmp_path, {"r.json": [result(name)]}, frames=frames)
    out = tmp_path / "a/b/out"
    out.parent.mkdir(parents=True)
    before = snapshot(tmp_path)
    echo(out, dataset, format=format)
    assert {path.parent for path in snapshot(tmp_path).keys() - before.keys() - {out}} == {out}
    again = load({"a": out})
    kept = {
        "mot": again.frames.streams,
        "voc": again.sources["a"].names,
        "yolo": [again.images[0].id],
    }
    assert list(kept[format]) == [name]


def test_a_second_run_replaces_the_first_and_spares_other_files(tmp_path):
    dataset = load_source(tmp_path, SOURCES["voc"])
    out = echo(tmp_path / "out", dataset)
    save(out, {"plot.png": "mine"})
    write(out, dataset, replace(dataset.sources["a"], scores=np.full(3, 0.125)))
    assert load({"a": out}).sources["a"].scores.tolist() == [0.125] * 3
    assert (out / "plot.png").read_text() == "mine"


@pytest.mark.parametrize(
    ("files", "out", "message"),
    [
        (SOURCES["coco"], "results.json", "would change the input"),
        (SOURCES["voc"], "voc", "would change the input"),
        ({"d/A.txt": MOT}, "d/fused.txt", "would change the input"),
        ({"A.txt": MOT}, ".", "holds an input"),
        ({"d/A.txt": MOT, "out/A.txt": "old", "out/B.txt": MOT}, "out", r"read along .*'B\.txt'"),
        ({"d/A.txt": MOT, "out": "a file"}, "out", "is not a folder"),
        ({"d/A.txt": MOT, "out": "a file"}, "out/x.json", "cannot be written"),
        ({"d/A.txt": MOT, "d/B.txt": MOT}, "out.txt", "one file holds one sequence"),
        (SOURCES["voc"], "out.txt", "these frames are stills"),
        (SOURCES["voc"], "out.xlsx", r"cannot write \.xlsx"),
        (SOURCES["coco"], "out", r"ends in \.json"),
    ],
)
def test_a_refused_write_changes_nothing(tmp_path, files, out, message):
    dataset = load_source(tmp_path, files)
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=message):
        echo(tmp_path / out, dataset)
    assert snapshot(tmp_path) == before


def test_an_input_is_safe_under_another_name(tmp_path):
    dataset = load_source(tmp_path, SOURCES["coco"])
    (tmp_path / "link.json").symlink_to(tmp_path / "results.json")
    with pytest.raises(InputError, match="would change the input"):
        echo(tmp_path / "link.json", dataset)


def test_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fill(*arguments):
        yield b"["
        raise OSError(28, "No space left on device")

    dataset = load_source(tmp_path, SOURCES["coco"] | {"out.json": "earlier"})
    before = snapshot(tmp_path)
    monkeypatch.setattr(coco, "write", fill)
    with pytest.raises(InputError, match="No space left"):
        echo(tmp_path / "out.json", dataset)
    assert snapshot(tmp_path) == before
