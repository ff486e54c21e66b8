import pytest

from streamfuse.core.errors import InputError
from streamfuse.files import load
from tests.files.samples import BOXES, SOURCES, TRUTHS, load_source, result, rows, save, xml

MOT = "2,-1,10,10,20,20,0.9\n"
GT = "2,1,10,10,20,20,1,1,1\n"


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("truth", TRUTHS)
def test_any_source_lines_up_with_any_truth(tmp_path, truth, source):
    # Bare COCO ids need their list, and fractions beside pixels need sizes.
    needs_list = (source == "coco" != truth) or (truth, source) == ("yolo", "voc")
    frames = save(tmp_path, TRUTHS["coco"]) if needs_list else None
    true = save(tmp_path, TRUTHS[truth])
    dataset = load_source(tmp_path, SOURCES[source], truth=true, frames=frames)
    found = sorted(rows(dataset))
    assert [row[:3] for row in found] == sorted(row[:3] for row in rows(dataset, dataset.truth))
    assert dataset.normalised == (truth == source == "yolo")
    assert dataset.normalised or found == BOXES
    assert dataset.warnings == ()


def video(folders):
    images = [
        {"id": 10 * v + f, "video_id": v, "frame_id": f, "file_name": f"{name}/img1/{f:06}.jpg"}
        for v, name in enumerate(folders, 1)
        for f in (1, 2)
    ]
    annotations = [result(images[-1]["id"], 5)]
    categories = [{"id": 5, "name": "person"}]
    return {"t.json": {"images": images, "categories": categories, "annotations": annotations}}


@pytest.mark.parametrize(
    ("truth", "source"),
    [
        ({"gt.txt": GT}, {"yolo.txt": MOT}),
        ({"t/S/gt/gt.txt": GT}, {"yolo.txt": MOT}),
        ({"t/A.txt": "", "t/B.txt": GT}, {"B.txt": MOT}),
        ({"t/A.txt": "", "t/B.txt": GT}, {"d/B/det/det.txt": MOT}),
        ({"t/MOT17-02-DPM/gt/gt.txt": GT}, {"d/MOT17-02-SDP/det/det.txt": MOT}),
        ({"gt.txt": GT}, {"r.json": [result(2)]}),
        ({"t/A.txt": "", "t/B.txt": GT}, {"d/det_test_person.txt": "B_000002 1 1 1 9 9"}),
        (video(["A", "B"]), {"d/B.txt": MOT}),
        (video(["A", "B"]), {"d/2.txt": MOT}),
        (video(["A", "B"]), {"r.json": [result("B/2", "person")]}),
        (video(["A"]), {"any.txt": MOT}),
        ({"t/000001.xml": "", "t/000002.xml": xml([("person", (1, 1, 9, 9))])}, {"s.txt": MOT}),
        (
            {"t/01.xml": "", "t/02.xml": xml([("cat", (1, 1, 9, 9))])},
            {"r.json": [result(2, "cat")]},
        ),
        (
            {"t/a.xml": "", "t/e\u0301.xml": xml([("cat", (1, 1, 9, 9))])},
            {"d/cat.txt": "é 1 1 1 9 9"},
        ),
        (
            {"t/a.xml": "", "t/b.xml": xml([("cat", (1, 1, 9, 9))])},
            {"d/cat.txt": "x/b.jpg 1 1 1 9 9"},
        ),
    ],
)
def test_a_frame_is_found_under_the_names_that_it_goes_by(tmp_path, truth, source):
    dataset = load_source(tmp_path, source, truth=save(tmp_path, truth))
    assert [row[:2] for row in rows(dataset)] == [row[:2] for row in rows(dataset, dataset.truth)]
    assert len(dataset.truth) == 1
    assert all("has no file for" in line for line in dataset.warnings)


def test_coco_ids_are_not_mistaken_for_file_names(tmp_path):
    images = [{"id": 1, "file_name": "2.jpg"}, {"id": 2, "file_name": "1.jpg"}]
    frames = save(tmp_path, {"f.json": {"images": images}})
    by_id = load_source(tmp_path, {"r.json": [result(1)]}, frames=frames)
    by_name = load_source(tmp_path, {"d/det_test_a.txt": "1 1 1 1 9 9"}, frames=frames)
    assert (rows(by_id)[0][0], rows(by_name)[0][0]) == ("2", "1")


def test_the_order_of_sources_does_not_change_the_frames(tmp_path):
    paths = {
        "a": save(tmp_path, {"a.txt": MOT}),
        "b": save(tmp_path, {"b.txt": "4" + MOT[1:]}),
        "c": save(tmp_path, {"c.json": [result(3)]}),
    }
    one, other = load(paths), load(dict(reversed(paths.items())))
    assert list(other.sources) == ["c", "b", "a"]
    assert one.images == other.images
    assert [rows(one, table)[0][0] for table in one.sources.values()] == [2, 4, 3]


@pytest.mark.parametrize(
    ("truth", "source", "frames"),
    [
        ({"gt.txt": GT}, {"s.txt": MOT + "5" + MOT[1:]}, 5),
        (TRUTHS["yolo"], SOURCES["yolo"] | {"yolo/z.txt": "0 .5 .5 .1 .1 .9"}, 3),
    ],
)
def test_a_truth_that_leaves_out_empty_frames_still_counts_boxes_there(
    tmp_path, truth, source, frames
):
    dataset = load_source(tmp_path, source, truth=save(tmp_path, truth))
    assert (len(dataset.frames), dataset.sources["a"].frames[-1]) == (frames, frames - 1)


@pytest.mark.parametrize(
    ("truth", "source", "kept", "warning"),
    [
        (TRUTHS["coco"], {"r.json": [result(10, 3), result(99, 3)]}, 1, "left out 1 of 2 boxes"),
        ({"t/A.txt": GT}, {"d/A.txt": MOT, "d/B.txt": MOT}, 1, "left out 1 of 2 boxes"),
        (TRUTHS["coco"], {"r.json": [result(10, 3), result(10, 0)]}, 2, "lacks: '0'"),
        (video(["A"]), {"r.json": [result(2, 5)]}, 1, "taken for the file names"),
        ({"t/A.txt": GT}, {"d/B.txt": MOT}, 1, "sequence 'B' was taken for 'A'"),
    ],
)
def test_a_partial_or_doubtful_match_is_warned_of(tmp_path, truth, source, kept, warning):
    dataset = load_source(tmp_path, source, truth=save(tmp_path, truth))
    assert len(dataset.sources["a"]) == kept
    assert [warning in line for line in dataset.warnings] == [True]


@pytest.mark.parametrize(
    ("truth", "source", "message"),
    [
        (TRUTHS["coco"], {"r.json": [result(99, 3)]}, "shares no image"),
        (TRUTHS["yolo"], {"d/z.txt": "0 .5 .5 .1 .1 .9"}, "shares no image"),
        ({"t/A.txt": GT, "t/C.txt": GT}, {"d/B.txt": MOT}, "shares no image"),
        (TRUTHS["coco"], {"r.json": [result(10, 4)]}, "shares no label"),
        (TRUTHS["voc"], {"d/a.txt": "0 .5 .5 .1 .1 .9"}, "shares no label"),
        (TRUTHS["yolo"], SOURCES["voc"], "no input gives the size of image 'a'"),
    ],
)
def test_a_source_that_cannot_be_lined_up_is_refused(tmp_path, truth, source, message):
    with pytest.raises(InputError, match=message):
        load_source(tmp_path, source, truth=save(tmp_path, truth))


@pytest.mark.parametrize(
    ("ids", "classes", "labels"),
    [
        ((0, 1), (1,), ["dog"]),
        ((1, 2), (0, 1), ["cat", "dog"]),
        ((1, 2), (1, 2), ["cat", "dog"]),
        ((1, 2), (1,), None),
    ],
)
def test_yolo_class_numbers_take_coco_names_only_where_one_reading_fits(
    tmp_path, ids, classes, labels
):
    categories = [{"id": id, "name": name} for id, name in zip(ids, ["cat", "dog"], strict=True)]
    frames = save(tmp_path, {"f.json": {"images": [{"id": "x"}], "categories": categories}})
    source = {"d/x.txt": "".join(f"{number} .5 .5 .1 .1 .9\n" for number in classes)}
    if labels is None:
        with pytest.raises(InputError, match=r"put a classes\.txt"):
            load_source(tmp_path, source, frames=frames)
    else:
        assert [row[1] for row in rows(load_source(tmp_path, source, frames=frames))] == labels


def test_categories_match_by_name_when_their_ids_differ(tmp_path):
    own = {"categories": [{"id": 3, "name": "traffic_light"}], "annotations": [result(10, 3)]}
    dataset = load_source(tmp_path, {"a.json": own}, truth=save(tmp_path, TRUTHS["coco"]))
    assert rows(dataset)[0][1] == "traffic_light"
    assert dataset.categories["traffic_light"] == 16777217


def test_progress_reaches_the_end_of_each_input(tmp_path):
    last = {}
    truth = save(tmp_path, TRUTHS["voc"])
    load_source(tmp_path, SOURCES["voc"], truth=truth, progress=lambda t, *n: last.update({t: n}))
    assert last == {"Reading the truth": (1, 1), 'Reading source "a"': (1, 1)}


def test_an_alias_counts_as_a_shared_label_but_renames_nothing(tmp_path):
    options = {"truth": save(tmp_path, TRUTHS["coco"]), "aliases": {"a": {"kitten": "cat"}}}
    dataset = load_source(tmp_path, {"r.json": [result(10, "kitten")]}, **options)
    assert (dataset.sources["a"].names, dataset.warnings) == (("kitten",), ())
