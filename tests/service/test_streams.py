"""The section `streams`, and `output.min_score`."""

import shutil

import numpy as np
import pytest

from streamfuse.core.errors import InputError
from streamfuse.model.format import Model
from streamfuse.service.reloader import Reloader
from streamfuse.service.settings.loader import read_settings
from streamfuse.service.setup import Setup
from streamfuse.service.worker import Worker
from tests.service.deployment import ALL, answers, by_stream
from tests.service.test_reloading import HEAD, MODEL

STREAMS = "dock-1", "dock-2", "gate"


def film(site, frames, streams=STREAMS, **fields):
    """Three objects, on which `c` is astray."""
    for frame in frames:
        for stream in streams:
            for number, source in enumerate(ALL):
                top = 500 * (source == "c")
                boxes = [
                    [200 * at + frame, top, 200 * at + frame + 90, top + 99] for at in range(3)
                ]
                scores = [0.9, 0.6 + number / 10, 0.2 + frame % 5 / 20]
                seen = {"boxes": boxes, "scores": scores, "labels": ["x"] * 3}
                site.send(source, stream, frame, **seen, **fields)
        site.run(0.02)


def other_model(path, version=None):
    model = Model.load(MODEL)
    model.sources["a"].version = version or path.stem
    model.save(path)
    return model.id


def reloaded(site, replica, reloader):
    for _ in range(6):
        reloader.look()
    site.run(0.2)
    return replica.worker.status


def test_each_stream_is_fused_as_by_a_deployment_with_its_settings_alone(in_memory, tmp_path):
    other_model(tmp_path / "dock.json")
    own = {
        "dock-2": {
            "model": None,
            "fusion": {"weights": "fixed"},
            "sources": {"b": {"weight": 0.3}},
        },
        "dock-*": {"model": "dock.json", "output": {"min_score": 0.3}},
    }
    site = in_memory(model=str(MODEL), streams=own)
    replica = site.started()
    film(site, range(40))
    replica.kill()
    site.started()
    film(site, range(40, 80))
    together = site.wait_for(240)
    for stream, settings in zip(STREAMS, (own["dock-*"], own["dock-2"], {}), strict=True):
        alone = in_memory(**{"model": str(MODEL), **settings})
        alone.started()
        film(alone, range(80), [stream])
        expected = alone.wait_for(80)
        assert answers(together)[stream] == answers(expected)[stream]
        assert {f.model for f in by_stream(together)[stream]} == {expected[0].model}
    assert len({f.model for f in together}) == 3


def test_metrics_name_every_model_and_hold_versions_against_the_right_one(in_memory, tmp_path):
    usual, dock = (other_model(tmp_path / f"{name}.json") for name in ("usual", "dock"))
    own = {"dock-*": {"model": "dock.json", "sources": {"b": {"weight": 0}}}}
    site = in_memory(model="usual.json", streams=own, metrics={"streams": ["*"]})
    replica = site.started()
    film(site, range(5), ["dock-1"], version="dock")
    film(site, range(5), ["gate"], version="usual")
    site.run(1.2)
    gauges = replica.worker.status.gauges
    assert all(f'model="{id}"' in replica.metrics() for id in (usual, dock))
    assert gauges["version_mismatch"]["a",] == 0
    assert gauges["stream_weight"]["dock-1", "b"] == 0 < gauges["stream_weight"]["gate", "b"]
    assert gauges["least_weight"]["b",] > gauges["mean_weight"]["b",] > 0
    film(site, range(5, 9), ["dock-1"], version="usual")
    site.run(1.2)
    assert replica.worker.status.gauges["version_mismatch"]["a",] == 1


def test_what_was_learned_is_reported_for_the_streams_of_every_fuser(in_memory):
    site = in_memory(streams={"dock-*": {"fusion": {"window": 50}}})
    replica = site.started()
    film(site, range(10))
    engine = replica.worker.session.engine
    health = engine.health(STREAMS)
    assert sorted(health.streams) == sorted(STREAMS)
    for stream, counts in zip(health.streams, health.learned.label_count, strict=True):
        assert (counts == engine.fuser_of(stream).health([stream]).learned.label_count).all()


def test_a_patterns_model_is_reloaded_and_other_streams_keep_all_their_state(in_memory, tmp_path):
    shutil.copy(MODEL, tmp_path / "dock.json")
    outputs = []
    for replaced in False, True:
        site = in_memory(model=str(MODEL), streams={"dock-*": {"model": "dock.json"}})
        replica = site.started()
        reloader = Reloader(replica.path, replica.worker)
        film(site, range(40))
        new = other_model(tmp_path / "dock.json") if replaced else None
        reloaded(site, replica, reloader)
        film(site, range(40, 60))
        outputs.append(site.wait_for(180))
    assert by_stream(outputs[1])["dock-1"][-1].model == new
    assert answers(outputs[0])["gate"] == answers(outputs[1])["gate"]
    (tmp_path / "dock.json").write_text("{")
    assert reloaded(site, replica, reloader).refused_change


def test_a_new_order_of_the_patterns_is_a_change(tmp_path):
    one, other = "'a*': {fusion: {gate: 0.1}}", "'*z': {fusion: {gate: 0.2}}"
    (path := tmp_path / "s.yaml").write_text(f"streams: {{{one}, {other}}}\n{HEAD}")
    worker = Worker(Setup.of(read_settings(path)))
    reloader = Reloader(path, worker)
    path.write_text(f"streams: {{{other}, {one}}}\n{HEAD}")
    for _ in range(3):
        reloader.look()
    assert worker.wanted.settings.by_stream().of("az").fusion.gate == 0.2


def test_a_stream_waits_as_long_as_its_pattern_says(in_memory):
    own = {
        "dock-1": {"alignment": {"timeout": "2s"}},
        "dock-2": {"sources": {"c": {"muted": True}}},
    }
    site = in_memory(streams=own)
    site.started()
    site.play([0], STREAMS, "ab")
    site.run(1)
    site.play([0], STREAMS, "c")
    closed = {f.stream: (f.closed, list(f.missing)) for f in site.wait_for(3)}
    assert closed == {
        "dock-1": ("complete", []),
        "dock-2": ("complete", ["c"]),
        "gate": ("timeout", ["c"]),
    }


def test_a_sources_stride_and_offset_go_by_stream(in_memory):
    site = in_memory(streams={"dock-*": {"sources": {"c": {"stride": 5, "frame_offset": -100}}}})
    site.started()
    for frame in range(20):
        site.play([frame], ["dock-1"], "ab")
        site.play([frame], ["gate"])
        if not frame % 5:
            site.send("c", "dock-1", frame + 100)
        site.run(0.03)
    frames = by_stream(site.wait_for(40))
    assert {f.closed for each in frames.values() for f in each} == {"complete"}
    assert [f.frame for f in frames["dock-1"] if not f.missing] == [0, 5, 10, 15]


@pytest.mark.parametrize("form", ["msgpack", "json"])
def test_min_score_only_leaves_boxes_out_and_can_be_reloaded(in_memory, form):
    outputs = []
    for least in 0, 0.4:
        site = in_memory(model=str(MODEL), output={"format": form})
        replica = site.started()
        reloader = Reloader(replica.path, replica.worker)
        film(site, range(10), ["gate"])
        site.write_settings(output={"min_score": least}).replace(replica.path)
        reloaded(site, replica, reloader)
        film(site, range(10, 60), ["gate"])
        outputs.append([frame.detections for frame in site.wait_for(60)[10:]])
    assert 0 < sum(map(len, outputs[1])) < sum(map(len, outputs[0]))
    for whole, cut in zip(*outputs, strict=True):
        assert cut.weights == whole.weights
        for name in "boxes", "scores", "labels", "members", "quality":
            if (column := getattr(whole, name)) is not None and len(cut):
                np.testing.assert_array_equal(getattr(cut, name), column[whole.scores >= 0.4])


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("{x: {modle: m}}", "line 4: streams.x.modle is not a setting; did you mean model"),
        ("{x: {fusion: {gat: 1}}}", "did you mean gate"),
        ("{x: {sources: {z: {weight: 1}}}}", "streams.x: sources.z is none of a, b"),
        ("{x: {sources: {a: {weight: -1}}}}", "streams.x: weight is -1.0"),
        ("{x: {sources: {a: {topic: t}}}}", "streams.x.sources.a.topic is not a setting"),
        ("{x: {alignment: {timeout: 5}}}", "give it a unit"),
        ("{x: {output: {min_score: 2}}}", "less than or equal to 1"),
        ("{x: model.json}", "streams.x must hold settings, from: model"),
        ("{'*': {}, 'dock-*': {}}", r"streams.dock-\* is never used"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_cause(tmp_path, entry, said):
    (path := tmp_path / "s.yaml").write_text(f"{HEAD}streams: {entry}\n")
    with pytest.raises(InputError, match=said):
        read_settings(path)


def test_only_a_written_null_takes_the_model_away(tmp_path):
    entries = "  a:\n    model:\n  b: {model: null}\n  'rtsp://nvr/c': {model: c.json}\n"
    (path := tmp_path / "s.yaml").write_text(f"{HEAD}model: m.json\nstreams:\n{entries}")
    models = read_settings(path).by_stream().map(lambda its: its.model)
    found = [models.of(stream) for stream in ("a", "b", "rtsp://nvr/c?channel=2")]
    assert found == [tmp_path / "m.json", None, tmp_path / "c.json"]
