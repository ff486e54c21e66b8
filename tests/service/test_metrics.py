from msgspec import structs

from streamfuse.fitting import fit_unlabelled
from streamfuse.tools.demo.scene import broken, simulate
from streamfuse.tools.replay import ticks
from tests.fitting.models import scene_model
from tests.service.deployment import ALL
from tests.service.scraping import metric, samples


def play(site, frames, tables):
    for tick in ticks(frames, tables):
        for source, records in tick.records.items():
            for key, value, _ in records:
                site.send_value(source, key.decode(), value)
        site.run(0.02)
    site.run(1.1)


def scene(seed):
    frames, tables, _ = simulate(2, 400, seed)
    return frames, dict(zip(ALL, tables.values(), strict=True))


def test_a_broken_source_shows_in_its_weight_agreement_drift_and_alarm(in_memory, tmp_path):
    fit_unlabelled(*scene(0)).save(tmp_path / "model.json")
    site = in_memory(model="model.json")
    replica = site.started()
    frames, tables = scene(1)
    play(site, frames, tables | {"a": broken(tables["a"], frames, 100)})
    assert metric(replica, "alarmed_streams", source="a", alarm="astray") == 2
    assert metric(replica, "alarmed_streams") == 2
    assert metric(replica, "weight_changes_total", source="a", change="lost") == 2
    assert metric(replica, "weight_changes_total") == 2
    assert (
        metric(replica, "mean_weight", source="a")
        < 0.1
        < metric(replica, "least_weight", source="b")
    )
    assert metric(replica, "mean_agreement", source="a") < 0.2
    assert metric(replica, "least_agreement", source="b") > 0.5
    assert metric(replica, "agreement_drift", source="a") < -0.5
    assert abs(metric(replica, "confidence_drift", source="b")) < 0.1


def test_a_lost_weight_is_logged_once_though_its_frames_are_fused_again(in_memory):
    site = in_memory(kafka={"checkpoint_every": "60s"})
    replica = site.started()
    frames, tables = scene(1)
    play(site, frames, tables | {"a": broken(tables["a"], frames, 100)})
    replica.kill()
    replica = site.started()
    site.run(2)
    assert metric(replica, "alarmed_streams", source="a") == 2
    assert metric(replica, "weight_changes_total") == 0
    assert site.logs().count("source 'a' lost weight on stream") == 2


def test_a_shadow_is_judged_but_not_fused(in_memory):
    site = in_memory(sources={"c": {"shadow": True}})
    replica = site.started()
    play(site, *scene(1))
    assert all((frame.detections.members[:, 2] < 0).all() for frame in site.frames())
    assert metric(replica, "mean_weight", source="c") == 0
    assert metric(replica, "mean_trust", source="c") == 1
    assert metric(replica, "mean_agreement", source="c") > 0.5


def test_a_changed_detector_version_is_logged_and_measured(in_memory, tmp_path):
    sources = {n: structs.replace(each, version="1") for n, each in scene_model().sources.items()}
    structs.replace(scene_model(), sources=sources).save(tmp_path / "model.json")
    site = in_memory(model="model.json")
    replica, odd = site.started(), '2 "beta"\n'
    for frame, version in enumerate(["1", "1", odd, odd]):
        assert metric(replica, "version_mismatch", source="a") in (None, frame > 2)
        site.send("a", "cam", frame, version=version)
        site.run(1.1)
    assert metric(replica, "version_changes_total", source="a") == 1
    assert metric(replica, "source_version_info", version=odd) == 1
    assert site.logs().count("runs another version") == 1
    for frame in range(4, 500):
        site.send("a", "cam", frame, version=frame)
        site.run(0.01)
    assert len([sample for sample in samples(replica) if "version" in sample.labels]) == 4


def test_a_source_s_delay_is_measured_past_the_timeout(in_memory):
    site = in_memory()
    replica = site.started()
    for frame in range(150):
        for source, behind in ("a", 0), ("b", 2), ("c", 10):
            if 0 <= frame - behind < 140:
                site.send(source, "cam", frame - behind)
        site.run(0.04)

    def mean(name, **labels):
        total, count = (metric(replica, f"{name}_seconds_{x}", **labels) for x in ("sum", "count"))
        assert count == 20
        return round(total / count, 2)

    assert [mean("source_delay", source=source) for source in "abc"] == [0, 0.08, 0.4]
    assert 0.08 < mean("alignment_wait") <= mean("latency") < 0.15


def test_series_by_stream_are_opt_in_and_capped(in_memory):
    site = in_memory(metrics={"streams": ['gate"*'], "max_streams": 2})
    replica = site.started()
    site.play(range(3), ["yard", *(f'gate"{number}' for number in range(5))])
    site.run(1.5)
    labelled = [sample for sample in samples(replica) if "stream" in sample.labels]
    assert {sample.labels["stream"] for sample in labelled} == {'gate"0', 'gate"1'}
    assert len(labelled) == 2 * (1 + 3)
