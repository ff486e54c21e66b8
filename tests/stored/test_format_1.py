"""Files that a release wrote must open, whole, for ever. Never write these again.

Two come from the demo's simulated scene: a model fitted on it, and one shard's checkpoint with
frame 119 of `cam` open, after source `a` had broken. `record` wrote the third, of made-up boxes.
"""

from pathlib import Path

import msgspec
import numpy as np
import pytest

from streamfuse import Fuser, files
from streamfuse.core.errors import InputError
from streamfuse.model.format import Model
from streamfuse.service.checkpoints import read_checkpoint
from streamfuse.streaming.engine import Snapshot
from tests.service.in_memory import InMemory

MODEL, CHECKPOINT = (Path(__file__).with_name(n) for n in ("model.json", "checkpoint.msgpack"))


def test_the_model_opens_under_the_same_id():
    model = Model.load(MODEL)
    assert (model.id, model.method, list(model.sources)) == ("92cd1988b335", "evidence", [*"abc"])
    assert model.methods["evidence"].memory


def test_the_recording_opens_with_every_frame_box_and_label():
    data = files.load({name: MODEL.with_name("recording") / f"{name}.jsonl" for name in "ab"})
    assert (data.frames.streams, data.frames.ids.tolist()) == (("cam", "dock"), [7000, 7001, 3])
    assert (data.versions["a"], data.images[0].size) == ("v1", (1920, 1080))
    a, b = data.sources["a"], data.sources["b"]
    assert (a.frames.tolist(), a.absent.tolist()) == ([0, 0, 1, 1], [2])
    np.testing.assert_allclose(a.boxes, [[10.5, 20.25, 110.1, 220], [300, 40, 360, 200]] * 2, 1e-6)
    np.testing.assert_allclose(a.scores, [0.9, 0.35] * 2, 1e-6)
    assert [a.names[label] for label in a.labels] == ["person", "Lkw/ü"] * 2
    assert (b.frames.tolist(), b.absent.tolist(), b.scores.tolist()) == ([0, 2], [], [-1.5, 0.5])
    assert b.boxes.tolist() == [[12, 21, 111, 219], [1, 2, 3, 4]]
    assert [b.names[label] for label in b.labels] == ["person", "7"]


def test_the_checkpoint_keeps_its_open_frame_weights_and_memory(tmp_path):
    site = InMemory(tmp_path, model=str(MODEL), kafka={"shards": 1}, fusion={"carry": True})
    for source in "abc":
        for _ in range(119 + (source == "b")):
            site.send_value(source, "cam", b"already accounted for")
    site.log.append(site.topic("state"), (b"name/0/1", CHECKPOINT.read_bytes(), ()), 0)
    site.start()
    [frame] = site.wait_for(1)
    assert (frame.stream, frame.epoch, frame.frame, frame.missing) == ("cam", 0, 119, ("a", "c"))
    assert frame.detections.carried.any()
    assert site.replicas[0].worker.session.engine.fuser.weights("cam")["a"] < 0.1
    assert not site.read("dead-letters")
    site.close()


def test_every_array_of_bare_bytes_is_restored_whole():
    data = CHECKPOINT.read_bytes()
    raw = msgspec.msgpack.decode(data)["state"]["memories"]["cam"]
    fuser = Fuser.load(MODEL)
    fuser.restore("cam", read_checkpoint(data, "state").state.states["cam"], set())
    assert raw["tracks"]
    restored = {name: fuser.streams[name][0] for name in raw}
    for name, columns in (
        ("standing", 9),
        ("ledger", 8),
        ("tracks", 15),
        ("last", 2),
    ):  # These have had more columns since.
        restored[name] = restored[name][..., :columns]
    assert {name: array.tobytes() for name, array in restored.items()} == raw


@pytest.mark.parametrize("rule", ["focus", "shapley"])
def test_a_window_of_bare_bytes_is_restored_whole(rule):
    raw = {"window": np.arange(40.0), "seen": np.array(17), "focus": np.array([1, 0.5])}
    memories = {"cam": {name: array.tobytes() for name, array in raw.items()}}
    fields = {"fuser": f'[["a","b"],"{rule}",300]', "memories": memories}
    fuser = Fuser(sources="ab", weights=rule)
    fuser.restore("cam", msgspec.convert(fields, Snapshot).states["cam"], set())
    assert {name: fuser.streams[name][0].tobytes() for name in raw} == memories["cam"]
    assert fuser.weights("cam") == {"a": 1, "b": 0.5}


@pytest.mark.parametrize(
    ("data", "said"), [(b"\x81\xa6format\x02", "needs a newer"), (b"junk", "holds no streamfuse")]
)
def test_a_checkpoint_that_cannot_be_read_is_refused_and_not_replaced(data, said):
    with pytest.raises(InputError, match=said):
        read_checkpoint(data, "state")
