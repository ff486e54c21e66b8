"""Labels cost what a frame's own boxes need, whatever the vocabulary."""

import tracemalloc

import msgspec
import numpy as np
import pytest

from benchmarks import growth
from streamfuse import Detections, Fuser, Source
from streamfuse.core.inputs import SourceDetections, batch_of_frames
from streamfuse.core.labels import MOST_SHARED, SharedNames
from streamfuse.core.registry import METHODS
from streamfuse.wire.decoding import Decoder, MessageLimits
from tests.fitting.models import scene_model
from tests.fusion.scenes import batch_of, columns, scene

BOX = [[0, 0, 10, 10]]
MANY = [f"label {number}" for number in range(20_000)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("fitted", [False, True])
def test_narrowing_a_batch_to_its_own_labels_changes_no_box(method, fitted):
    rng, frames = np.random.default_rng(0), scene(0, frames=60, sources="abcd")()
    labels = frames[0]["a"].names
    lists = {"a": [*MANY[:9000], *labels], "b": [labels[0], *MANY], "c": [*MANY, "alias"]}
    for frame in frames:
        for name, d in frame.items():
            spelt = np.where(rng.random(len(d)) < 0.2, rng.choice(MANY[8990:9010]), d.labels)
            spelt[(spelt == labels[1]) & (name == "c")] = "alias"
            kept = rng.random(len(d)) < 0.5
            frame[name] = Detections(d.boxes[kept], d.scores[kept], spelt[kept], lists.get(name))
    sources = dict.fromkeys("abd", Source()) | {"c": Source(aliases={"alias": labels[1]})}
    options = {"sources": sources, "method": method, "carry": True, "gates": {MANY[9000]: 0.5}}
    whole, narrow = (Fuser(scene_model() if fitted else None, **options) for _ in range(2))
    batch = batch_of(whole, frames)
    parts = [narrow.fuse_batch(batch_of(narrow, [f]), [""], [at]) for at, f in enumerate(frames)]
    assert columns(parts) == columns(
        [whole.fuse_batch(batch, [""] * 60, range(60), all_names=True)]
    )
    assert max(len(part.names) for part in parts) < 20


def test_an_id_past_a_long_list_costs_only_its_box():
    report = SourceDetections.of(Detections(BOX * 2, [0.5, 0.9], [7, 8], MANY))
    report.labels = np.uint16([7, 30_000]).tobytes()
    fused = Fuser(sources="a").fuse_batch(batch_of_frames([[report]]), [""])
    assert ([fused.names[at] for at in fused.labels], fused.by_frame["dropped"].sum()) == (
        ["label 7"],
        1,
    )


@pytest.mark.parametrize(("last", "expected"), [("cat", ["7"]), ("-1", [7])])
def test_the_type_of_labels_goes_by_all_the_names(last, expected):
    given = Detections(BOX, [0.5], [7], [*range(5000), last])
    assert Fuser().fuse({"a": given}).labels.tolist() == expected


def test_a_list_of_names_that_its_owner_changes_is_read_again():
    names = ["cat", "dog"]
    assert Detections(BOX, [0.5], [1], names).labels.tolist() == ["dog"]
    names[1] = "fox"
    assert Detections(BOX, [0.5], [1], names).labels.tolist() == ["fox"]


@pytest.mark.parametrize("size", [20, 1000, 4585, None])
def test_labels_are_packed_exactly_and_a_steady_vocabulary_settles_on_one_list(size):
    shared, lists = SharedNames(), []
    for _, labels in zip(range(2000), growth.drawn(size and MANY[:size]), strict=False):
        packed, names = shared.pack(labels)
        assert [names.labels[at] for at in np.frombuffer(packed, "<u2")] == labels
        lists.append(names)
    assert sum(len(names.labels) for names in set(lists)) <= 2 * 2000 * growth.BOXES
    assert (len(set(lists[-100:])) == 1) == bool(size and size < MOST_SHARED)


def test_lists_that_never_repeat_take_bounded_memory():
    decoder, fuser = Decoder(MessageLimits()), Fuser(sources="a")

    def send(frame):
        names = [f"{frame} {number:0>250}" for number in range(2000)]
        fields = {"boxes": BOX, "scores": [0.5], "labels": [0], "names": names}
        record = decoder.pack(decoder.parse(msgspec.msgpack.encode(fields)))
        fuser.fuse_batch(batch_of_frames([[record]]), [""])

    send(-1)
    tracemalloc.start()
    try:
        for frame in range(150):  # 170 MB, if all were kept
            send(frame)
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()
