import numpy as np
import pytest

from streamfuse import Detections, Fuser, Source
from streamfuse.core.state import Part, Streams

TRACK = Part(np.zeros(2, np.float32), ("model",), ragged=True)


def saved():
    streams = Streams({"sums": Part(np.zeros((2, 2)), ("window",)), "tracks": TRACK})
    [slot] = streams.slots_of(["cam"])
    streams["sums"][slot], streams["tracks"][slot] = [[1, 2], [3, 4]], np.float32([[5, 6]])
    return streams.snapshot("cam")


def restored(sums, track=TRACK, changed=frozenset()):
    streams = Streams({"sums": sums, "new": Part(np.array(7), ()), "tracks": track})
    streams.restore("cam", saved(), changed)
    assert streams["new"].tolist() == [7]
    return streams["sums"][0].tolist(), streams["tracks"][0].tolist()


def test_a_stored_state_outlasts_more_columns_another_dtype_and_more_arrays():
    wider = Part(np.full((2, 3), -1, np.float32), ()), Part(np.full(3, -1.0), (), ragged=True)
    assert restored(*wider) == ([[1, 2, -1], [3, 4, -1]], [[5, 6, -1]])


def test_each_array_goes_stale_by_its_own_settings_and_version():
    sums, kept, fresh = Part(np.zeros((2, 2)), ("window",)), [[1, 2], [3, 4]], [[0, 0], [0, 0]]
    assert restored(sums, changed={"model"}) == (kept, [])
    assert restored(sums, changed={"window"}) == (fresh, [[5, 6]])
    assert restored(Part(sums.fresh, (), version=2)) == (fresh, [[5, 6]])


@pytest.mark.parametrize("rule", ["fixed", "consensus", "focus"])
def test_a_changed_weight_shows_as_soon_as_a_stream_is_restored(rule):
    frame = dict.fromkeys("ab", Detections([[0, 0, 9, 9]], [0.9]))
    before = Fuser(weights=rule)
    before.fuse(frame)
    after = Fuser(sources={"a": Source(), "b": Source(weight=0.25)}, weights=rule)
    after.restore("", before.streams.snapshot(""), set())
    assert after.health().weights.tolist() == [[1, 0.25]]
    assert after.weights() == after.fuse(frame).weights == {"a": 1, "b": 0.25}
