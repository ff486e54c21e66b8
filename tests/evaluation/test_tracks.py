from dataclasses import replace

import motrics
import numpy as np
import pytest

from streamfuse.core.batch import Frames, table_of
from streamfuse.core.errors import InputError
from streamfuse.evaluation import evaluate_tracks
from tests.fusion.scenes import one_video, random_boxes

HERE, THERE, BIG = [0, 0, 10, 10], [50, 0, 60, 10], [40, 0, 90, 50]


def table(*rows):
    """Each row is a frame, an id and a box, and then perhaps a label and whether it is ignored."""
    whole = sorted(((*row, *(0, False)[len(row) - 3 :]) for row in rows), key=lambda row: row[0])
    frames, ids, boxes, labels, ignored = map(np.array, zip(*whole, strict=True))
    columns = {"track_ids": ids, "ignored": ignored}
    return table_of(frames, boxes * 1.0, np.zeros(len(ids)), labels, ("car", "bus"), **columns)


STEADY = [(frame, 7, HERE) for frame in range(4)]


def scored(truth, tracks):
    return evaluate_tracks(one_video(4), table(*truth), table(*tracks))


def test_an_id_that_changes_half_way_halves_the_association():
    got = scored(STEADY, [(frame, frame // 2, HERE) for frame in range(4)])
    assert (got.hota, got.deta, got.assa) == pytest.approx((0.5**0.5, 1, 0.5))
    assert (got.idf1, got.mota, got.switches, got.false, got.missed) == (0.5, 0.75, 1, 0, 0)


def test_every_box_with_an_id_counts_and_no_other():
    got = scored(STEADY, [*STEADY[:3], (3, -1, HERE), (0, -1, THERE), (1, 0, THERE)])
    assert (got.false, got.missed) == (1, 1)


def test_a_box_that_is_not_finite_is_false():
    got = scored(STEADY, [*STEADY[:3], (3, 7, [0, 0, np.inf, np.nan])])
    assert (got.false, got.missed, got.idf1) == (1, 1, 0.75)


@pytest.mark.parametrize(
    ("ignored", "false"),
    [((0, 9, THERE), 1), ((0, 9, BIG), 2), ((0, -1, BIG), 0), ((0, -1, [58, 0, 90, 50]), 2)],
    ids=["an object excuses one", "and none inside it", "a region all", "but not at its edge"],
)
def test_what_is_ignored_excuses_boxes_as_in_trackeval(ignored, false):
    got = scored([*STEADY, (*ignored, 0, True)], [*STEADY, (0, 1, THERE), (0, 2, THERE)])
    assert (got.false, got.missed) == (false, 0)


def test_an_object_inside_an_ignored_region_is_still_found():
    assert scored([*STEADY, (0, -1, [0, 0, 99, 99], 0, True)], STEADY).hota == 1


def test_labels_count_alike_and_match_in_any_spelling():
    truth, tracks = table(*STEADY, (0, 7, THERE, 1)), table(*STEADY).renamed({"car": "CAR"})
    got = evaluate_tracks(one_video(4), truth, tracks)
    assert (got.hota, got.missed, got.classes["car"].hota, got.classes["bus"].hota) == (
        0.5,
        1,
        1,
        0,
    )


def test_videos_that_reuse_ids_score_as_one_in_which_all_ids_differ():
    rng, at = np.random.default_rng(0), np.repeat(np.arange(30), 5)
    frames = Frames(("a", "b"), (True, True), (np.arange(30) >= 8) * 1, np.arange(30))
    true_ids, boxes = np.tile(np.arange(5), 30), random_boxes(rng, 150)
    truth = table_of(at, boxes, np.ones(150), at * 0, ("car",), track_ids=true_ids)
    tracks = replace(truth, boxes=boxes + rng.normal(0, 6, boxes.shape))
    tracks = tracks.with_columns(track_ids=true_ids + at // 11 * 5).select(rng.random(150) < 0.8)

    def as_one(side):
        ids = side.columns["track_ids"] + 100 * frames.stream[side.frames]
        rows = [side.frames == frame for frame in range(30)]
        return motrics.Frames([ids[r].tolist() for r in rows], [side.boxes[r] for r in rows])

    got, one = (
        evaluate_tracks(frames, truth, tracks),
        motrics.evaluate(*map(as_one, (truth, tracks))),
    )
    expected = one.hota.hota, one.hota.deta, one.hota.assa, one.identity.idf1, one.clear.mota
    assert (got.hota, got.deta, got.assa, got.idf1, got.mota) == pytest.approx(expected)


def test_an_id_on_two_boxes_of_a_frame_is_named():
    with pytest.raises(InputError, match="id 7 is on 2 boxes of the detections in frame 2 of 'cam"):
        scored(STEADY, [*STEADY, (2, 7, THERE)])


def test_a_side_without_ids_is_named():
    truth = table(*STEADY)
    with pytest.raises(InputError, match="no track ids in the truth"):
        evaluate_tracks(one_video(4), replace(truth, columns={"frame": truth.frames}), truth)
