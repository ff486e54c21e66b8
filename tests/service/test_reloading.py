import shutil
from itertools import groupby

import pytest

from streamfuse.model.format import Model
from streamfuse.service.reloader import PATIENCE, Reloader
from streamfuse.service.settings.loader import read_settings
from streamfuse.service.setup import Setup
from streamfuse.service.worker import Worker
from tests.service.deployment import by_stream
from tests.service.scraping import metric
from tests.stored.test_format_1 import MODEL

STREAMS = [f"cam-{number}" for number in range(10)]


def changed_model(path):
    model = Model.load(MODEL)
    model.methods["evidence"].iou = 0.51
    model.save(path)
    return model.id


@pytest.fixture
def running(in_memory, tmp_path):
    """A replica, and a call that has it look at its files."""
    shutil.copy(MODEL, tmp_path / "model.json")
    site = in_memory(model="model.json")
    replica = site.started()
    reloader = Reloader(replica.path, replica.worker)

    def reload(**changes):
        site.write_settings(**changes).replace(replica.path)
        for _ in range(5):
            reloader.look()
        site.run(0.05)

    return site, replica, reload


def test_a_swap_under_load_loses_no_frame_and_changes_the_id_once(on_kafka, tmp_path):
    shutil.copy(MODEL, path := tmp_path / "model.json")
    site = on_kafka(model="model.json", alignment={"timeout": "5s"})
    replica, sent = site.started(), 0

    def play():
        nonlocal sent
        site.play(range(sent, sent := sent + 5), STREAMS)
        return True

    site.until(lambda: play() and metric(replica, "frames_total") > 100)
    path.write_text('{"format": 1, "method"')
    site.until(lambda: play() and metric(replica, "change_refused"))
    new = changed_model(path)
    site.until(lambda: play() and metric(replica, "model_info", model=new))
    play()
    for frames in by_stream(site.wait_for(sent * len(STREAMS))).values():
        assert [(f.frame, f.closed) for f in frames] == [(n, "complete") for n in range(sent)]
        assert [id for id, _ in groupby(f.model for f in frames)] == [Model.load(MODEL).id, new]
    assert (metric(replica, "rebalances_total"), metric(replica, "change_refused")) == (1, 0)


def test_a_muted_source_is_neither_fused_nor_waited_for_until_it_is_unmuted(running):
    site, replica, reload = running
    site.play(range(5), fps=30)
    reload(sources={"b": {"muted": True}})
    site.play(range(5, 10), fps=30)
    site.play(range(10, 15), sources="ac", fps=30)
    reload()
    site.play(range(15, 20), fps=30)
    found = [(f.epoch, f.frame, f.closed, f.missing) for f in site.wait_for(20)]
    assert found == [(0, n, "complete", ("b",) * (5 <= n < 15)) for n in range(20)]
    assert metric(replica, "records_total", source="b", outcome="muted") == 5


def test_a_broken_source_stays_out_across_a_swap(running, tmp_path):
    site, replica, reload = running
    for frame in range(201):
        if frame == 200:
            new = changed_model(tmp_path / "model.json")
            reload()
        for source in "abc":
            tops = (50, 70) if source == "c" else (0, 20)
            boxes = [[100 * frame, top, 100 * frame + 99, top + 9] for top in tops]
            site.send(source, "cam", frame, boxes=boxes, scores=[90, 80], labels=["car"] * 2)
        site.run(0.01)
    last = site.wait_for(201)[-1]
    assert (last.model, metric(replica, "reloads_total", result="applied")) == (new, 1)
    assert last.detections.weights["c"] < 0.01


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"model": "absent.json"}, "cannot read the model"),
        ({"model": "others.json"}, "knows none of a, b, c"),
        ({"kafka": {"group": "other"}}, "changing kafka needs a restart"),
        ({"sources": {"c": None}}, "the sources or their topics needs a restart"),
        ({"sources": {"c": {"mute": True}}}, "did you mean muted?"),
        ({"sources": {name: {"muted": True} for name in "abc"}}, "every source is muted"),
    ],
)
def test_a_bad_change_is_refused_and_the_old_setup_stays(running, tmp_path, changes, said):
    site, replica, reload = running
    others = Model.load(MODEL)
    others.sources = {"x": others.sources["a"]}
    others.save(tmp_path / "others.json")
    reload(**changes)
    site.play(range(3))
    assert {(f.model, f.closed) for f in site.wait_for(3)} == {(Model.load(MODEL).id, "complete")}
    assert site.logs().count(said) == 1
    assert metric(replica, "change_refused") == 1
    reload()
    assert (
        metric(replica, "change_refused") == metric(replica, "reloads_total", result="applied") == 0
    )


HEAD = """kafka: {bootstrap_servers: "memory:0"}
output: {topic: fused}
sources: {a: {topic: a}, b: {topic: b}}
"""
TAIL = "model: model.json\nfusion:\n  labels:\n    - car\n    - bus\n  gate: 0.25\n"


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """A file, and a call that gives the settings wanted after some looks at it."""
    monkeypatch.setattr("streamfuse.service.reloader.prepare", lambda setup: None)
    shutil.copy(MODEL, tmp_path / "model.json")
    (path := tmp_path / "streamfuse.yaml").write_text(HEAD + TAIL)
    worker = Worker(Setup.of(read_settings(path)))
    reloader = Reloader(path, worker)

    def after(looks):
        for _ in range(looks):
            reloader.look()
        return worker.wanted.settings

    return path, after


def test_a_file_that_is_caught_half_written_is_not_applied_wherever_it_is_cut(watched):
    path, after = watched
    before, text = after(2), HEAD + TAIL.replace("car", "van")
    for end in range(len(HEAD) - 1, len(text)):
        path.write_text(text[:end])
        assert after(4) == before, text[:end]
    path.write_text(text)
    assert after(2).fusion.labels == ("van", "bus")


def test_a_last_setting_that_stays_away_was_removed_on_purpose(watched):
    path, after = watched
    path.write_text(HEAD + TAIL.removesuffix("  gate: 0.25\n"))
    assert after(PATIENCE).fusion.gate == 0.25
    assert after(1).fusion.gate == 0


def test_a_writer_that_dies_never_costs_the_model(watched, caplog):
    path, after = watched
    path.write_text(HEAD)
    assert after(2 * PATIENCE).model
    assert caplog.text.count("write `model: null`") == 1
    path.write_text(HEAD + "model: null\n")
    assert after(2 * PATIENCE).model is None


def test_a_file_behind_a_moved_link_is_whole(watched):
    path, after = watched
    path.with_name("next").write_text(HEAD)
    path.unlink()
    path.symlink_to("next")
    assert after(4).model is None
