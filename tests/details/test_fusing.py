from itertools import pairwise, permutations

import msgspec
import numpy as np
import pytest

from benchmarks import masks as yolact
from streamfuse import Detections, Fuser, Source, StreamfuseError, offline
from streamfuse.core.details import KINDS, Details, Mask, column_of
from streamfuse.core.inputs import SourceDetections, batch_as_arrived, batch_of_frames
from streamfuse.core.pacing import paced
from streamfuse.details import bitmap_of_mask, masking, moved
from streamfuse.holding.history import History
from streamfuse.shapes.planes import affine
from tests.details.pictures import block, noise, official
from tests.fusion.scenes import columns, walk
from tests.tracking.test_smoothing import NOTHING, watched
from tests.wire.reading import read

BOX, FAR = [20, 20, 60, 80], [120, 20, 160, 80]


def one(score, **details):
    return Detections([BOX], [score], **{kind: [entry] for kind, entry in details.items()})


def fuse(*given, size=None, **options):
    return Fuser(**options).fuse(dict(zip("abcde", given, strict=False)), size=size)


def fuse_reports(*details):
    """Past the checks of `Detections`, and surest first."""
    reports = [SourceDetections.of(one(0.9 - at / 100)) for at in range(len(details))]
    for report, its in zip(reports, details, strict=True):
        report.details = its
    return Fuser(sources="abcde"[: len(reports)]).fuse_batch(batch_of_frames([reports]), [""])


@pytest.mark.parametrize("method", ["evidence", "wbf", "dbf", "nms"])
def test_attributes_come_out_on_the_box_that_they_were_sent_with(method):
    boxes = [[0, 0, 0, 0], FAR, BOX]
    a = Detections(boxes, [1, 0.5, 0.9], ["car", "bus", "car"], attributes={"plate": list("XYZ")})
    b = Detections([BOX], [0.8], ["car"])
    fused = fuse(a, b, method=method)
    found = dict(zip(fused.labels, fused.attributes, strict=True))
    assert found == {"car": {"plate": "Z"}, "bus": {"plate": "Y"}}
    assert fused.masks is fused.keypoints is None


def test_a_box_has_the_union_of_its_members_attributes_and_the_surest_s_where_they_differ():
    sent = [
        one(0.6, attributes={"colour": "red", "plate": "AB 12", "vector": np.arange(2.0)}),
        one(0.9, attributes={"colour": "blue", "plate": None, "crop": b"\xff\0"}),
        one(0.7),
    ]
    union = {"colour": "blue", "plate": "AB 12", "vector": [0.0, 1.0], "crop": b"\xff\0"}
    for given in permutations(sent):
        assert fuse(*given).attributes == [union]
    assert fuse(*sent, sources={"a": Source(weight=3)}).attributes[0]["colour"] == "red"


def test_sources_own_track_ids_are_kept_apart():
    fused = fuse(one(0.9, attributes={"track_id": 7}), one(0.8, attributes={"track_id": "x"}))
    assert fused.attributes == [{"source_track_ids": {"a": 7, "b": "x"}}]


@pytest.mark.parametrize("seed", range(6))
def test_details_are_fused_alike_as_lists_as_they_are_read_and_out_of_a_checkpoint(seed):
    rng, sent = np.random.default_rng(seed), []
    for _ in range(3):
        # The first two may be taken for the pieces of one object.
        boxes = np.add([BOX, BOX, FAR], rng.normal(size=4)).tolist()
        own = {"track_ids": rng.integers(-1, 3, 3).tolist()}
        own["keypoints"] = [rng.uniform(1, 9, (rng.integers(3), 3)).tolist() for _ in boxes]
        if seed % 2 and rng.random() < 0.7:
            own["attributes"] = [{"n": n or None} for n in rng.integers(3, size=3).tolist()]
        sent.append(read({"stream": "s", "frame": 1, "boxes": boxes, "scores": [0.9] * 3} | own))

    def fused(change):
        reports = [msgspec.structs.replace(each, details=change(each.details)) for each in sent]
        found = Fuser(sources="cab").fuse_batch(batch_of_frames([reports]), [""])
        return msgspec.json.encode([found.columns[kind].tolist() for kind in KINDS[::2]])

    listed = fused(lambda its: Details.of(attributes=its.attributes, keypoints=its.keypoints))
    assert b"source_track_ids" in listed
    assert fused(lambda its: its) == listed
    codec = msgspec.msgpack
    assert fused(lambda its: codec.decode(codec.encode(its), type=Details)) == listed


def test_a_checkpoint_that_has_its_details_as_lists_still_opens():
    lists = {"attributes": [{"a": 1}], "keypoints": [[(1.0, 2.0, 0.5)]]}
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(lists), type=Details) == Details.of(
        **lists
    )


def test_every_coarse_mask_of_a_frame_is_stretched_to_the_image():
    bitmaps = [block(*BOX), block(*FAR)]
    coarse = Detections([BOX, FAR], [0.9, 0.8], masks=[each[::2, ::2] for each in bitmaps])
    assert fuse(coarse, size=(200, 100)).masks == [*map(official, bitmaps)]


@pytest.mark.parametrize("source", [Source(shadow=True), Source(weight=0)])
def test_a_source_that_is_not_fused_gives_nothing(source):
    large = block(*BOX, (400, 800))
    rich = one(1, attributes={"plate": "X"}, masks=large, keypoints=[[30, 30]])
    fused = fuse(rich, one(0.5, masks=block(*BOX)), sources={"a": source})
    assert (fused.attributes, fused.keypoints) == (None, None)
    assert fused.masks == [official(block(*BOX))]


def test_a_box_that_only_its_track_carries_has_no_details():
    frame = NOTHING | {
        "a": Detections([[500, 500, 580, 580]], [0.8], ["car"], attributes={"n": [2]})
    }
    fused = watched(carry=True).fuse(frame, frame=30)
    assert dict(zip(fused.carried, fused.attributes, strict=True)) == {False: {"n": 2}, True: {}}


@pytest.mark.parametrize("seed", range(4))
def test_the_vote_on_runs_is_the_vote_on_bitmaps(seed):
    rng = np.random.default_rng(seed)
    for _ in range(15):
        scores = np.sort(rng.choice([0.25, 0.5, 0.75, 1], rng.integers(1, 6)))[::-1]
        scales = rng.choice([1, 2, 3], len(scores))
        small = [noise(rng, (12 // scale, 18 // scale)) for scale in scales]
        # Of equal members, the one further left is the surer.
        given = [
            Detections([np.add(BOX, at / 10)], [score], masks=[bitmap])
            for at, (score, bitmap) in enumerate(zip(scores, small, strict=True))
        ]
        [mask] = fuse(*given, size=(18, 12), method="wbf").masks or [None]
        votes = [
            (score, bitmap.repeat(scale, 0).repeat(scale, 1))
            for score, bitmap, scale in zip(scores, small, scales, strict=True)
            if bitmap.any()
        ]
        if votes:
            pulls, bitmaps = zip(*votes, strict=True)
            won = np.average(bitmaps, axis=0, weights=pulls) > 0.45
        assert mask == (official(won if won.any() else votes[0][1]) if votes else None)


@pytest.mark.parametrize(("score", "right"), [(0.9, 70), (0.8, 70), (0.6, 60)])
def test_two_masks_are_united_unless_one_is_much_surer(score, right):
    fused = fuse(one(0.9, masks=block(*BOX)), one(score, masks=block(30, 20, 70, 80)))
    assert fused.masks == [official(block(20, 20, right, 80))]


def test_without_an_image_size_masks_meet_at_the_largest_and_one_without_does_not_vote():
    half = one(0.9, masks=block(10, 10, 30, 40, (50, 100)))
    square = Detections(
        [FAR], [0.9], masks=[[[120, 20, 160, 20, 160, 80, 120, 80]]], size=(200, 100)
    )
    assert fuse(half, one(1), one(1), square).masks == [
        official(block(*BOX)),
        official(block(*FAR)),
    ]


def test_masks_of_shifted_cameras_meet_where_their_boxes_do():
    left = Details(masks=[official(block(*BOX, (100, 100)))])
    right = Details(masks=[official(block(5, 20, 45, 80, (100, 100)))])
    fused = fuse_reports(moved(left, affine(1, 1), None), moved(right, affine(1, 1, 15), None))
    assert fused.columns["masks"].tolist() == [official(block(*BOX, (100, 115)))]


@pytest.mark.parametrize("bad", [Mask((100, 200), "oo"), Mask((100, 200), "1"), Mask((0, 0), "0")])
def test_a_malformed_mask_that_gets_as_far_as_fusion_is_all_that_is_lost(bad):
    good = official(block(*BOX))
    fused = fuse_reports(Details([{"n": 1}], [bad]), Details(masks=[good]))
    assert [fused.columns[kind][0] for kind in KINDS[:2]] == [{"n": 1}, good]


def test_stretching_cannot_make_a_frame_s_masks_grow_without_bound(monkeypatch):
    stripes = (np.arange(1000) % 2 == 0)[:, None]
    assert fuse(one(0.9, masks=stripes), size=(16000, 16000)).masks is None
    monkeypatch.setattr(masking, "MOST_EDGES", 1000)
    both = Detections([BOX, FAR], [0.9, 0.8], masks=[stripes] * 2)
    assert [mask is None for mask in fuse(both, size=(10, 1000)).masks] == [False, True]


def test_an_image_too_large_for_a_mask_gets_a_coarser_one():
    [mask] = fuse(one(0.9, masks=block(*BOX)), size=(2_000_000, 1_000_000)).masks
    assert mask.size[1] == pytest.approx(2 * mask.size[0], abs=1)


def test_key_points_are_a_mean_by_pull_and_confidence():
    a = one(1.0, keypoints=[[30, 30, 0.25], [0, 0, 0.4], [50, 50, 0], [np.nan, 1, 1]])
    b = one(0.5, keypoints=[[40, 50, 1.0], [44, 44, 0.5], [9, 9, 0], [1, 1, -1]])
    unlike = one(0.9, keypoints=[[55, 55]] * 3)
    [points] = fuse(a, b, unlike, method="wbf").keypoints
    expected = [(30 + 20 / 3, 30 + 40 / 3, 0.5), (44, 44, 0.5), (0, 0, 0), (0, 0, 0)]
    assert np.array(points) == pytest.approx(np.array(expected))


def test_key_points_in_fractions_become_pixels_with_their_boxes():
    fractions = Detections([[0.1, 0.2, 0.3, 0.8]], [0.9], keypoints=[[[0.2, 0.5]]])
    fused = fuse(fractions, one(0.9, keypoints=[[40, 50]]), size=(200, 100))
    assert fused.keypoints[0][0] == pytest.approx((40, 50, 1))
    assert fractions.keypoints == [[(0.2, 0.5, 1)]]


@pytest.mark.parametrize(("delay", "unit", "coarse"), [(0, 1, 1), (3, 1, 2), (3, (400, 100), 1)])
def test_a_slow_source_s_details_move_with_their_box_and_survive_a_restore(delay, unit, coarse):
    def boxes(frame):
        return np.array([[20 + 2 * frame, 20, 60 + 2 * frame, 80], [340, 20, 380, 80]])

    def seen(frame, **details):
        return Detections(boxes(frame) / np.resize(unit, 4), [0.9, 0.8], **details)

    vectors, fuser = np.random.default_rng(0).random((2, 512)), Fuser(sources=["quick", "slow"])
    for frame in range(40):
        given, own = {"quick": seen(frame)}, frame - delay
        if due := own >= 0 and not own % 5:
            given["slow"] = seen(
                own,
                attributes={"plate": ["MOVES", "STAYS"], "vector": vectors},
                masks=[block(*box, (100, 400))[::coarse, ::coarse] for box in boxes(own)],
                keypoints=(boxes(own)[:, None, :2] + 10) / unit,
            )
        size = (400, 100) if coarse > 1 else None
        fused = fuser.fuse(given, frame=frame, late={"slow": own} if due else None, size=size)
        state, fuser = fuser.streams.snapshot(""), Fuser(sources=["quick", "slow"])
        fuser.restore("", state, set())
        for at, row in enumerate(fused.boxes[:, 0].argsort() if frame > 10 else ()):
            plate, box = ("MOVES", "STAYS")[at], boxes(frame)[at]
            assert fused.attributes[row] == {"plate": plate, "vector": vectors[at].tolist()}
            y, x = bitmap_of_mask(fused.masks[row]).nonzero()
            assert [x.min(), y.min(), x.max() + 1, y.max() + 1] == pytest.approx(box, abs=1)
            assert np.multiply(fused.keypoints[row][0][:2], unit) == pytest.approx(
                box[:2] + 10, abs=1
            )


def detailed_walk(count=40):
    """Simulated. Each row's attribute says which it is."""
    frames, tables, _ = walk(0, count)
    for name in "ac":
        table, rng = tables[name], np.random.default_rng(0)
        tables[name] = table.with_columns(
            attributes=column_of([{name: row} for row in range(len(table))]),
            masks=column_of([official(noise(rng, (6, 8))) for _ in table.scores]),
            keypoints=column_of([[(x, y, 0.5)] for x, y in table.boxes[:, :2].tolist()]),
        )
    return frames, tables


def test_tables_details_do_not_depend_on_batches(monkeypatch):
    frames, tables = detailed_walk()
    tables["a"] = tables["a"].select(tables["a"].frames > 10)
    tables["c"] = paced(frames, tables["c"], 3, 4)
    whole = offline.fuse_tables(Fuser(sources="abc"), frames, tables).table
    monkeypatch.setattr(offline, "BATCH_FRAMES", 3)
    cut = offline.fuse_tables(Fuser(sources="abc"), frames, tables).table
    for kind in KINDS:
        assert any(whole.columns[kind])
        assert whole.columns[kind].tolist() == cut.columns[kind].tolist()
    pairs = [
        (row, each["a"]) for row, each in enumerate(whole.columns["attributes"]) if "a" in each
    ]
    fused, own = np.array(pairs).T
    assert sorted(own) == [each["a"] for each in tables["a"].columns["attributes"]]
    assert (whole.frames[fused] == tables["a"].frames[own - own.min()]).all()


def test_a_source_that_is_down_for_a_time_is_held_as_any_other(monkeypatch):
    def run():
        fuser, parts = Fuser(sources="abc"), []
        for start, stop in pairwise([0, 1, 7, 20, 21, 40]):
            ids, batch = batch_as_arrived(list(tables.values()), start, stop)
            parts.append(fuser.fuse_batch(batch, ["xy"[id % 2] for id in ids], ids, all_names=True))
            states.append([fuser.streams.snapshot(name) for name in sorted(fuser.streams.slots)])
        return columns(parts)

    (_, tables, _), states = walk(0, 40), []
    for name, absent in ("b", np.arange(4, 24)), ("c", np.arange(34)):
        tables[name] = tables[name].select(~np.isin(tables[name].frames, absent))
        tables[name].absent = absent
    quick = run()
    monkeypatch.setattr(History, "lets_pass", lambda *_: False)
    assert (run(), states[5:]) == (quick, states[:5])


@pytest.mark.parametrize(
    ("details", "message"),
    [
        ({"attributes": [{}, {}]}, "1 boxes, but 2 attributes"),
        ({"attributes": {"plate": "X"}}, "values of 'plate' are a str"),
        ({"attributes": [{1: 2}]}, "plain data under names"),
        ({"attributes": [{"a": object()}]}, "plain data"),
        ({"attributes": [{"a": 1 << 70}]}, "plain data"),
        ({"masks": [{"size": [2, 2], "counts": "3"}]}, "add up"),
        ({"masks": [[[0, 0, 9, 0, 9, 9]]]}, "width and height"),
        ({"keypoints": [[1, 2, 3]]}, r"shape \(3,\)"),
    ],
)
def test_bad_details_are_refused_with_their_cause(details, message):
    with pytest.raises(StreamfuseError, match=message):
        Detections([BOX], [1], **details)


def test_details_that_no_longer_go_with_their_boxes_are_refused():
    given = Detections([BOX, FAR], [0.1, 0.9], attributes={"plate": ["X", "Y"]})
    given.boxes, given.scores, given.labels = given.boxes[1:], given.scores[1:], given.labels[1:]
    with pytest.raises(StreamfuseError, match="1 boxes, but 2 attributes"):
        fuse(given)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_fused_person_masks_are_no_worse_than_the_best_source_s(data):
    results = yolact.read()
    best = max(map(yolact.person_ap, results.values()))
    assert best == pytest.approx(68.4, abs=0.05)
    assert yolact.person_ap(yolact.fused_results(yolact.frames_of(results))) >= best


@pytest.mark.parametrize("scale", [(4, 4), (0.5, 0.5), (2, 1)])
def test_a_held_mask_follows_its_box_in_an_image_of_unstated_size(scale):
    fuser, size = Fuser(sources=["quick", "slow"]), (int(200 / scale[1]), int(400 / scale[0]))
    for frame in range(25):
        box = np.array([20 + 8 * frame, 40, 100 + 8 * frame, 160])
        pixels = (box / np.tile(scale, 2)).astype(int)
        given = {"quick": Detections([box], [0.9])}
        if not frame % 5:
            given["slow"] = Detections([box], [0.9], masks=[block(*pixels, size)])
        fused = fuser.fuse(given, frame=frame)
    y, x = bitmap_of_mask(fused.masks[0]).nonzero()
    assert [x.min(), y.min(), x.max() + 1, y.max() + 1] == pytest.approx(pixels, abs=2)


def test_the_pieces_of_a_tiled_source_give_the_details_of_the_whole():
    pieces = [[20, 20, 44, 80], [36, 20, 60, 80], FAR]
    tiled = Detections(
        pieces,
        [0.9, 0.8, 0.5],
        attributes=[{"track_id": 1, "plate": None}, {"track_id": 2, "plate": "X"}, {"far": 1}],
        masks=[block(*piece) for piece in pieces],
        keypoints=[[[25, 30, 1], [43, 30, 0.1]], [[0, 0, 0], [55, 30, 1]], None],
    )
    fused = fuse(tiled, one(0.9), sources={"a": Source(tiled=True)})
    assert fused.attributes[0] == {"plate": "X", "source_track_ids": {"a": 1}}
    assert fused.masks[:2] == [official(block(*BOX)), official(block(*FAR))]
    assert np.array(fused.keypoints[0]) == pytest.approx(np.array([[25, 30, 1], [55, 30, 1]]))


def test_a_heap_of_equal_boxes_is_not_taken_for_pieces():
    heap = Detections(
        [BOX] * 50, np.linspace(1, 0.5, 50), attributes=[{f"{n}": 1} for n in range(50)]
    )
    assert fuse(heap).attributes[0] == {"0": 1}


def test_each_box_of_a_frame_keeps_a_skeleton_of_its_own_length():
    boxes = [BOX, FAR, [220, 20, 260, 80]]
    a = Detections(boxes, [0.9, 0.8, 0.7], keypoints=[[[30, 30]], None, [[230, 30], [240, 40]]])
    b = Detections(boxes, [0.9, 0.8, 0.7], keypoints=[[[32, 30]], None, [[232, 30], [0, 0]]])
    first, none, last = fuse(a, b, method="wbf").keypoints
    assert none is None
    assert np.array(first + last) == pytest.approx(
        np.array([[31, 30, 1], [231, 30, 1], [240, 40, 1]])
    )


def test_coco_s_visibility_of_2_is_a_confidence_of_1():
    fused = fuse(one(0.9, keypoints=[[30, 30, 2]]), one(0.9, keypoints=[[40, 30, 1]]))
    assert fused.keypoints[0][0] == pytest.approx((35, 30, 1))


def test_masks_may_be_any_library_s_arrays_with_mask_r_cnn_s_channel_axis():
    class Tensor:
        def __array__(self, dtype=None, copy=None):
            return 0.9 * block(*BOX)[None]

    assert one(1, masks=Tensor()).masks == [official(block(*BOX))]
