import pytest

from benchmarks import breaking as faults
from benchmarks.faults import weigh
from streamfuse import Fuser, Source
from streamfuse.consensus.changes import LINES
from tests.consensus.scenes import breaking, changed, video, weights_over
from tests.fusion.scenes import batch_of


def outage():
    return breaking(video(frames=600), "b", faults.halved, 100, 300)


def test_the_log_says_when_and_why_a_source_loses_and_regains_its_weight(caplog):
    fuser = Fuser(sources="abc")
    weights_over(fuser, outage())
    assert caplog.messages == [
        "source 'b' lost weight on stream 'camera', since it is astray: "
        "the other sources agree, and its boxes are elsewhere, or it has none",
        "source 'b' regained its weight on stream 'camera', since it is no longer astray",
    ]
    assert [(r.source, r.stream, r.alarm) for r in caplog.records] == [
        ("b", "camera", "astray")
    ] * 2
    assert fuser.weigher.changes.counts == {("b", "lost"): 1, ("b", "regained"): 1}


def test_near_copies_are_logged_and_a_shadow_has_no_weight_to_lose(caplog):
    given = changed(outage(), d=faults.jittered(outage().tables["c"]))
    sources = dict.fromkeys("acd", Source()) | {"b": Source(shadow=True)}
    weights_over(Fuser(sources=sources), given)
    assert [(r.source, r.alarm) for r in caplog.records] == [("c", "near-copy"), ("d", "near-copy")]


def test_a_restore_repeats_no_line(caplog):
    given, first, second = outage(), Fuser(sources="abc"), Fuser(sources="abc")
    weigh(first, given.frames, given.tables, 0, 250)
    second.restore("camera", first.streams.snapshot("camera"), set())
    weigh(second, given.frames, given.tables, 250)
    assert [record.change for record in caplog.records] == ["lost", "regained"]


@pytest.mark.parametrize("size", [7, 10_000])
def test_hundreds_of_streams_give_a_few_lines_however_they_are_batched(size, caplog):
    fuser, names = Fuser(sources="abc"), [f"dock-{n}" for n in range(200)]
    frames = [f for f in breaking(video(frames=30), "b", faults.halved)() for _ in names]
    for at in range(0, len(frames), size):
        fuser.fuse_batch(batch_of(fuser, frames[at : at + size]), (names * 30)[at : at + size])
    assert [record.stream for record in caplog.records] == names[:LINES]
    assert "more such changes are counted but not logged" in caplog.messages[-1]
    assert fuser.weigher.changes.counts == {("b", "lost"): 200}
