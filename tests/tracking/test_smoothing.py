"""The tracker: smoothing, carried boxes, and what clears it."""

from itertools import pairwise

import numpy as np
import pytest

from streamfuse import Detections, Fuser
from streamfuse.core.errors import InputError
from streamfuse.core.records import AlignedFrame
from streamfuse.core.state import Streams
from streamfuse.core.timeline import timeline_of
from streamfuse.evaluation import evaluate
from streamfuse.fusion.clusters import DISCARDED
from streamfuse.fusion.ranking import CARRIED_BOX
from streamfuse.jit.kernel import COMPILED
from streamfuse.model.format import Memory
from streamfuse.offline import fuse_tables
from streamfuse.tracking.tracker import Tracker
from streamfuse.tracking.tuning import LONGEST_UNSEEN
from streamfuse.wire.encoding import Encoder
from streamfuse.wire.fused import parse_fused, read_fused
from tests.fitting.models import walk_model
from tests.fusion.scenes import assert_same, batch_of, columns, large, walk

NOTHING = dict.fromkeys("abc", Detections())


def walker(frame):
    return dict.fromkeys("abc", Detections([[2 * frame, 0, 2 * frame + 80, 80]], [0.9], ["car"]))


def watched(**options):
    fuser = Fuser(walk_model(), **options)
    for frame in range(30):
        fuser.fuse(walker(frame), frame=frame)
    return fuser


@large
def test_smoothing_and_carrying_each_raise_ap():
    frames, tables, truth = walk(0, frames=150)
    plain, smoothed, carried = (
        evaluate(truth, fuse_tables(Fuser(walk_model(), **options), frames, tables).table).ap
        for options in ({"smooth": False}, {}, {"carry": True})
    )
    assert plain + 0.02 < smoothed < carried - 0.02


def test_without_smoothing_the_boxes_are_those_of_stills():
    video, stills = Fuser(walk_model(), smooth=False), Fuser(walk_model())
    for at, frame in enumerate(walk(0)()):
        got, expected = video.fuse(frame, frame=at).boxes, stills.fuse(frame).boxes
        assert sorted(got.tolist()) == sorted(expected.tolist())


def test_carried_boxes_are_marked_and_change_no_other_box():
    plain, carrying, carried = Fuser(walk_model()), Fuser(walk_model(), carry=True), 0
    for at, frame in enumerate(walk(0)()):
        seen, every = plain.fuse(frame, frame=at), carrying.fuse(frame, frame=at)
        assert not seen.carried.any()
        np.testing.assert_array_equal(every.boxes[~every.carried], seen.boxes)
        np.testing.assert_array_equal(every.scores[~every.carried], seen.scores)
        carried += every.carried.sum()
    assert carried


@pytest.mark.parametrize("gap", [1, 6])
def test_an_unseen_object_moves_on_by_the_gap_in_frame_ids_and_keeps_its_label(gap):
    fused = watched(carry=True).fuse(NOTHING, frame=29 + gap)
    assert (fused.labels.tolist(), fused.carried.tolist()) == (["car"], [True])
    np.testing.assert_allclose(fused.boxes, walker(29 + gap)["a"].boxes, atol=2)


def test_a_carried_box_fades_and_then_goes():
    fuser = watched(carry=True)
    scores = [fuser.fuse(NOTHING, frame=30 + at).scores.sum() for at in range(LONGEST_UNSEEN + 1)]
    assert scores[0] > scores[10] > scores[-1] == 0


@pytest.mark.parametrize(("frame", "epoch"), [(30, 1), (29, 0), (3, 0), (30 + LONGEST_UNSEEN, 0)])
def test_a_new_epoch_an_earlier_frame_or_a_long_gap_clears_the_tracks(frame, epoch):
    fuser = watched(carry=True)
    assert not len(fuser.fuse_batch(batch_of(fuser, [NOTHING]), [""], [frame], [epoch]).scores)


def test_stills_other_streams_and_forgotten_streams_get_nothing_from_tracks():
    fuser, expected = watched(), Fuser(walk_model()).fuse(walker(33))
    assert_same(watched().fuse(walker(33)), expected)
    assert_same(fuser.fuse(walker(33), stream="other", frame=30), expected)
    assert not np.array_equal(watched().fuse(walker(33), frame=30).boxes, expected.boxes)
    fuser.streams.forget("")
    assert sum(map(len, fuser.streams["tracks"])) == 1  # the other stream's


@pytest.mark.parametrize("form", ["msgpack", "json"])
def test_quality_and_carried_marks_reach_a_consumer(form):
    frame = NOTHING | {"a": Detections([[500, 500, 580, 580]], [0.8], ["car"])}
    fuser, expected = watched(carry=True), watched(carry=True).fuse(frame, frame=30)
    fused = fuser.fuse_batch(batch_of(fuser, [frame]), [""], [30])
    closed = AlignedFrame("east", 0, 30, [], "complete")
    [value] = Encoder(fuser.sources, None, form).encode([closed], fused, 1 << 20)
    assert list(map(bool, parse_fused(value).carried)) == expected.carried.tolist()
    assert sorted(expected.carried) == [False, True]
    np.testing.assert_array_equal(read_fused(value).detections.quality, expected.quality)


def test_carrying_without_frame_numbers_is_refused():
    with pytest.raises(InputError, match="`carry` needs video"):
        Fuser(walk_model(), carry=True).fuse(NOTHING)


@pytest.mark.parametrize("seed", range(6 if COMPILED else 2))
def test_tracks_do_not_depend_on_batches_restores_or_label_numbers(seed):
    def fresh():
        return Fuser(walk_model(), carry=bool(seed % 2), window=30)

    rng, frames = np.random.default_rng(seed), walk(seed, frames=150)()
    for at, frame in enumerate(frames):
        # Undeclared labels that come and go renumber the labels of a batch.
        for name, given in frame.items():
            labels = np.where(given.labels == "car", "car" if at % 9 else f"a{at}", given.labels)
            frame[name] = Detections(given.boxes, given.scores, labels)
        if rng.random() < 0.2:
            del frame[rng.choice(list("abc"))]
    streams = rng.choice(["east", "west", "north"], len(frames)).tolist()
    ids, epochs = np.arange(len(frames)), np.arange(len(frames)) // 100
    fuser, parts = fresh(), []
    whole = fresh().fuse_batch(batch_of(fuser, frames), streams, ids, epochs)
    for start, stop in pairwise([0, *sorted(rng.integers(0, len(frames), 40)), len(frames)]):
        cut = slice(start, stop)
        batch = batch_of(fuser, frames[cut])
        parts.append(fuser.fuse_batch(batch, streams[cut], ids[cut], epochs[cut]))
        if rng.random() < 0.5:
            before, fuser = fuser, fresh()
            for stream in sorted(before.streams.slots):
                fuser.streams.restore(stream, before.streams.snapshot(stream))
    assert columns(parts) == columns([whole])


@large
def test_a_crowd_of_thousands_is_carried_whole_in_a_small_checkpoint():
    corner = 100.0 * np.stack(np.divmod(np.arange(3000), 60), axis=1)
    crowd = Detections(np.hstack([corner, corner + 80]), [0.9] * 3000, ["car"] * 3000)
    fuser = Fuser(walk_model(), carry=True)
    for frame in range(5):
        seen = fuser.fuse(dict.fromkeys("abc", crowd), frame=frame)
    carried = fuser.fuse(NOTHING, frame=5)
    assert len(seen) == carried.carried.sum() == 3000
    np.testing.assert_allclose(np.sort(carried.boxes, 0), np.sort(seen.boxes, 0), atol=0.01)
    assert sum(map(len, fuser.streams.snapshot("").values())) < 140 * 3000


@pytest.mark.parametrize(
    "box", [[-3e38, -3e38, 3e38, 3e38], [0, 0, 1e-44, 1e-44], [1e7, 0, 1e7 + 1, 1]]
)
def test_boxes_at_the_limits_of_float32_give_finite_results(box):
    fuser = Fuser(walk_model(), carry=True)
    for at in range(6):
        frame = dict.fromkeys("abc", Detections([box], [0.9], ["car"])) if at < 4 else NOTHING
        fused = fuser.fuse(frame, frame=at)
        assert np.isfinite([*fused.boxes.ravel(), *fused.scores, *fused.quality]).all()


@pytest.mark.parametrize("method", ["wbf", "dbf", "nms"])
def test_the_tracker_smooths_and_carries_the_clusters_of_any_method(method):
    fuser = Fuser(walk_model(), method=method)
    carrying = Fuser(walk_model(), carry=True).plan
    tracker = Tracker(carrying, Memory(agility=1.0, smooth=True))
    streams, lefts = Streams(tracker.parts | fuser.calibrator.parts), []
    # A surer object stands still, so that discarded rows lie before the walker's.
    for number, at in enumerate([*range(20), 25, None]):
        x = -500 if at is None else 2 * at
        seen = Detections([[900, 0, 980, 80], [x, 0, x + 80, 80]], [0.95, 0.9], ["car"] * 2)
        batch, slots = batch_of(fuser, [dict.fromkeys("abc", seen)]), streams.slots_of([""])
        space = fuser.spaces.whole(batch.lists)
        groups, _ = fuser.calibrator.calibrate(batch, space.lookup, slots, streams)
        clusters = fuser.method.fuse(groups, np.ones((1, 3)), space)
        tracked = tracker.update(
            groups, clusters, space, timeline_of(slots, [number], None), streams
        )
        lefts.append(clusters.boxes[clusters.value != DISCARDED, 0].min())
    assert 40 < lefts[20] < 49.9
    assert tracked.carried[:, CARRIED_BOX] == pytest.approx([lefts[20] + 2], abs=2)
