from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

from streamfuse import Detections, Fuser, Source, offline
from streamfuse.core.errors import InputError
from streamfuse.core.registry import METHODS
from tests.fitting.models import scene_model
from tests.fusion.scenes import assert_same, batch_of, columns, scene

BOX = [[0, 0, 10, 10]]


def eventful(rng):
    """Frames in which sources go missing, break, change scale and list their labels variously."""
    frames = scene(rng.integers(1000), frames=150, sources="abcd")()
    for at, frame in enumerate(frames):
        b, d = frame["b"], frame["d"]
        frame["b"] = Detections(b.boxes / (1 + (at > 50)), b.scores, b.labels)
        wild = d.scores * (5 if at == 70 else 1)
        frame["d"] = Detections(d.boxes, wild, d.labels, [*d.names, f"x{at % 3}"])
        if rng.random() < 0.2:
            del frame[rng.choice(list("abcd"))]
    return frames


@pytest.mark.parametrize(
    ("method", "weights"),
    [*product(METHODS, ["consensus"]), *product(["wbf"], ["focus", "shapley", "fixed"])],
)
@pytest.mark.parametrize("seed", range(4))
def test_cutting_batches_and_restoring_snapshots_changes_nothing(seed, method, weights):
    def fresh():
        model = scene_model() if seed % 2 else None
        return Fuser(model, sources="abcd", method=method, weights=weights, window=30)

    rng = np.random.default_rng(seed)
    frames = eventful(rng)
    streams = rng.choice(["east", "west", "north"], len(frames)).tolist()
    fuser, parts = fresh(), []
    whole = fresh().fuse_batch(batch_of(fuser, frames), streams)
    assert weights == "fixed" or whole.by_frame["weights"].min() < 1
    for start, stop in pairwise([0, *sorted(rng.integers(0, len(frames), 25)), len(frames)]):
        parts.append(fuser.fuse_batch(batch_of(fuser, frames[start:stop]), streams[start:stop]))
        if rng.random() < 0.5:
            before, fuser = fuser, fresh()
            for stream in sorted(before.streams.slots):
                fuser.streams.restore(stream, before.streams.snapshot(stream))
    assert columns(parts) == columns([whole])


def test_a_forgotten_stream_starts_afresh():
    fuser = Fuser(weights="focus", window=10)
    frame = {"a": Detections(BOX, [0.9]), "b": Detections()}
    first = fuser.fuse(frame, stream="east")
    assert fuser.weights("east") != first.weights
    fuser.streams.forget("east")
    assert fuser.fuse(frame, stream="west").weights == first.weights
    assert fuser.weights("east") == first.weights


def test_tables_in_small_batches_give_the_same_boxes_as_frame_after_frame(monkeypatch):
    monkeypatch.setattr(offline, "BATCH_BOXES", 100)
    given = scene(0, frames=60)
    gap = {name: t.select((t.frames < 20) | (t.frames > 33)) for name, t in given.tables.items()}
    given = given._replace(tables=gap)
    one, other = (Fuser(sources="abc", weights="focus", window=30) for _ in range(2))
    table = offline.fuse_tables(one, given.frames, given.tables).table
    for at, frame in enumerate(given()):
        got = table.select(table.frames == at)
        got = replace(got, labels=np.array(got.names)[got.labels])
        assert_same(got, other.fuse(frame, stream="camera", frame=at))
    assert one.streams.snapshot("camera") == other.streams.snapshot("camera")


@pytest.mark.parametrize(
    ("scale", "given", "expected"),
    [("auto", 0.3, 0.3), ("auto", 3, 0.875), ("percent", 30, 0.3), ("unbounded", 0, 0.5)],
)
def test_a_score_without_a_model_follows_its_sources_scale(scale, given, expected):
    fused = Fuser(sources={"a": Source(scores=scale)}).fuse({"a": Detections(BOX, [given])})
    assert fused.scores[0] == pytest.approx(expected)


def test_squashing_and_a_source_outside_the_model_are_each_logged_once(caplog):
    fuser = Fuser(scene_model())
    for _ in range(3):
        fuser.fuse({"svm": Detections(BOX, [4.0])})
    assert caplog.text.count("'svm' is not in the model") == 1
    assert caplog.text.count("'svm' has scores outside 0..1") == 1


def test_a_stray_invalid_box_now_and_then_gets_no_warning(caplog):
    fuser = Fuser()
    for at in range(40):
        fuser.fuse({"a": Detections(BOX if at % 4 else [[0, 0, 0, 0]], [0.5])})
    assert not caplog.text


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Fuser(method="vote"), "method is 'vote'; choose from evidence, dbf, wbf"),
        (lambda: Fuser(iou=50), "iou is 50"),
        (lambda: Fuser(window=1), "window is 1"),
        (lambda: Source(weight=float("nan")), "weight is nan"),
        (lambda: Fuser().fuse({"a": BOX}), "source 'a' is a list, not Detections"),
        (lambda: offline.fuse_tables(Fuser(), *scene(0)[:2]), "'a' is not one of the fuser's"),
    ],
)
def test_a_bad_argument_is_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
