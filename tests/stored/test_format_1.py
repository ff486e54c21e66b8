"""Files that a release wrote must open, whole, for ever. Never write these two again.

Both come from the demo's simulated scene: a model fitted on it, and one shard's checkpoint with
frame 119 of `cam` open, after source `a` had broken.
"""

from pathlib import Path

import pytest

from streamfuse.errors import InputError
from streamfuse.model.format import Model
from streamfuse.service.checkpoints import read_checkpoint
from tests.service.in_memory import InMemory

MODEL, CHECKPOINT = (Path(__file__).with_name(n) for n in ("model.json", "checkpoint.msgpack"))


def test_the_model_opens_under_the_same_id():
    model = Model.load(MODEL)
    assert (model.id, model.method, list(model.sources)) == ("92cd1988b335", "evidence", [*"abc"])
    assert model.methods["evidence"].memory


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


@pytest.mark.parametrize(
    ("data", "said"), [(b"\x81\xa6format\x02", "needs a newer"), (b"junk", "holds no streamfuse")]
)
def test_a_checkpoint_that_cannot_be_read_is_refused_and_not_replaced(data, said):
    with pytest.raises(InputError, match=said):
        read_checkpoint(data, "state")
