"""The simulation on a few seeds, and proof that it can fail. `make simulate` runs 10,000."""

import pytest

from streamfuse.core.state import Streams
from streamfuse.streaming.adoption import Adoption
from streamfuse.streaming.closing import Closing
from streamfuse.streaming.engine import Engine
from streamfuse.streaming.snapshot import Saver
from streamfuse.streaming.watermarks import Partition
from tests.service.in_memory import FaultyBus
from tests.service.simulation import first_failure


def test_the_promises_hold_under_random_faults(tmp_path):
    assert first_failure(range(150), tmp_path) is None


def test_a_quick_source_beside_slow_ones_is_not_left_out(tmp_path):
    """In the first they skip frames. In the others a pause in reading hides its pace."""
    assert first_failure([548, 3343, 3806], tmp_path) is None


async def nothing(*_):
    pass


def by_the_clock(self, records, fetched, end, as_of, now, extend=Partition.extend):
    extend(self, records, fetched, end, as_of, now)
    self.watermark = now


def as_if_keyed(self, stream, key, frame, now, reason=Closing.reason):
    return reason(self, stream, key, frame, now) if frame.awaited else "complete"


def without_open_frames(self, stream, save=Saver.save):
    saved = save(self, stream)
    for state in saved.states.values():
        state.records.clear()
    return saved


def without_weights(self, stream, state, changed, restore=Streams.restore):
    restore(self, stream, state, {"weights", "window"})


def without_matches(self, fuser, stream, apply=Adoption.apply):
    self.matched = {}
    apply(self, fuser, stream)
    self.sightings = []


@pytest.mark.parametrize(
    ("owner", "name", "fault", "symptom"),
    [
        (Engine, "note_published", lambda *_: None, "twice"),
        (FaultyBus, "flush", nothing, "lost|twice"),
        (Saver, "save", without_open_frames, "lost|has|weights"),
        (Partition, "extend", by_the_clock, "lost|has|mixed"),
        (Closing, "reason", as_if_keyed, "lost"),
        (Streams, "restore", without_weights, "weights"),
        (Engine, "note_ids", lambda *_: None, "is reused|has changed"),
        (Adoption, "apply", without_matches, "has changed"),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, tmp_path, owner, name, fault, symptom):
    monkeypatch.setattr(owner, name, fault)
    failure = first_failure(range(100, 500), tmp_path)
    assert failure
    assert any(word in failure for word in symptom.split("|"))
