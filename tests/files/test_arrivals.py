"""A recording is read with the timing that the service would have seen."""

import json

import pytest

from streamfuse import files
from streamfuse.core.errors import InputError
from streamfuse.tools.replay import ticks

START = 1_800_000_000


def every(stride, delay, period=0.1, count=20):
    return {frame: frame * period + delay for frame in range(0, count, stride)}


@pytest.fixture
def load(tmp_path):
    def line(frame, at):
        times = {} if at is None else {"arrival_ns": 10**6 * round(1000 * (START + at))}
        return json.dumps({"stream": "cam", "frame": frame, "boxes": [], "scores": [], **times})

    def load(**sources):
        for name, sent in sources.items():
            (tmp_path / f"{name}.jsonl").write_text("\n".join(map(line, sent, sent.values())))
        return files.load({name: tmp_path / f"{name}.jsonl" for name in sources})

    return load


def late(table):
    return {frame: at for frame, at in enumerate(table.arrivals.tolist()) if at != frame}


def test_a_slow_source_s_records_arrive_by_later_frames_or_never(load):
    tables = load(a=every(1, 0), b=every(1, 0.15), c=every(5, 0.58)).sources
    assert (late(tables["a"]), late(tables["b"])) == ({}, {})
    assert late(tables["c"]) == {0: 5, 5: 10, 10: 15, 15: 20}
    assert tables["c"].absent.tolist() == [frame for frame in range(20) if frame % 5]


def test_only_the_records_that_miss_the_timeout_are_late(load):
    tables = load(a=every(1, 0), b=every(1, 0.02) | {7: 0.92, 8: 0.92, 9: 0.93}).sources
    assert late(tables["b"]) == {7: 8}


@pytest.mark.parametrize(
    ("sources", "warned"),
    [
        ({"a": every(1, 0), "b": every(1, 0.4), "c": every(1, 0.45)}, False),
        ({"a": every(1, 0, period=0), "b": every(1, 3, period=0)}, False),
        ({"a": every(1, 0), "b": dict.fromkeys(range(20))}, False),
        ({"a": every(1, 0), "b": every(1, 300)}, True),
    ],
    ids=["a slow majority", "a backlog", "no times", "another clock"],
)
def test_nothing_is_late_where_the_service_would_wait_or_the_times_say_nothing(
    load, sources, warned
):
    data = load(**sources)
    assert not any(len(table.arrivals) for table in data.sources.values())
    assert any("clock" in warning for warning in data.warnings) == warned


def test_a_replay_at_the_recorded_timing_needs_arrival_times(load):
    data = load(a=every(1, 0, count=3), b=every(2, 0.15, count=3))
    played = ticks(data.frames, data.sources, times=data.times, as_recorded=True)
    sent = [(tick.at, *(name for name, its in tick.records.items() if its)) for tick in played]
    assert sent == [(0, "a"), (0.1, "a"), (0.15, "b"), (0.2, "a"), (0.35, "b")]
    data = load(a=every(1, 0), b={0: None})
    with pytest.raises(InputError, match="'b' has records without an `arrival_ns`"):
        next(ticks(data.frames, data.sources, times=data.times, as_recorded=True))
