"""Several detectors on one topic."""

import json

import pytest

from streamfuse import Detections, Publisher
from streamfuse.core.errors import InputError
from streamfuse.service.gauges import measure
from streamfuse.service.settings.loader import read_settings
from tests.cli.running import run
from tests.service.deployment import ALL, answers, message
from tests.service.scraping import metric

HEADER, FIELD = "header:detector", "field:model.name"


def sharing(deploy, where, **settings):
    """The sources a, b and c on a's topic. The detector of `c` calls itself 7."""
    site = deploy(partitions={"a": 2}, **settings)
    for name in ALL:
        site.settings["sources"][name] = {"topic": site.topic("a"), "source_from": where}
    site.settings["sources"]["c"]["source_id"] = 7
    return site


def send(site, where, sender, frame, stream="cam"):
    id = 7 if sender == "c" else sender
    fields = {"model": {"name": id}} if where == FIELD and id else {}
    headers = [("detector", str(id).encode())] if where == HEADER and id else []
    site.send_value("a", stream, message(sender, stream, frame, **fields), headers=headers)


@pytest.mark.parametrize("where", [HEADER, FIELD])
def test_they_fuse_as_on_topics_of_their_own_and_strangers_are_counted(in_memory, where):
    apart, site = in_memory(), sharing(in_memory, where)
    apart.started()
    apart.play(range(20), fps=30)
    replicas = [site.started(), site.started()]
    site.run(1)
    for frame in range(20):
        for sender in "stranger", None, *ALL:
            send(site, where, sender, frame)
        site.run(1 / 30)
    assert answers(site.wait_for(20)) == answers(apart.wait_for(20))
    assert sum(metric(each, "unclaimed_records_total") for each in replicas) == 40
    assert sum(metric(each, "records_total", source="a") for each in replicas) == 20
    place = where.replace(":", " ")
    assert site.logs().count(f"with the {place} = 'stranger'") == 1
    assert f"with no {place}" in site.logs()
    assert not site.read("dead-letters")


def test_an_unreadable_record_is_blamed_on_no_source(in_memory):
    site = sharing(in_memory, FIELD)
    replica = site.started()
    site.send_value("a", "cam", b"{broken")
    site.run(0.2)
    [letter] = site.read("dead-letters")
    assert dict(letter.headers)["source"] == b""
    assert (metric(replica, "records_total"), metric(replica, "unclaimed_records_total")) == (0, 1)


def test_each_has_its_own_format_and_a_silent_one_is_missing(in_memory):
    site = sharing(in_memory, HEADER)
    site.started(sources={"b": {"format": "ultralytics"}})
    send(site, HEADER, "a", 0)
    found = [{"name": "x", "confidence": 0.7, "box": {"x1": 0, "y1": 0, "x2": 50, "y2": 80}}]
    headers = [("detector", b"b"), ("frame", b"0")]
    site.send_value("a", "cam", json.dumps(found).encode(), headers=headers)
    [frame] = site.wait_for(1)
    assert (frame.detections.support.tolist(), frame.missing) == ([2], ("c",))


def test_their_lags_add_up_to_the_topics(in_memory):
    engine = sharing(in_memory, HEADER).started().worker.session.engine
    engine.aligner.partitions[0].end += 300
    assert measure(engine, 0, {})["lag_records"] == {(name,): 100 for name in ALL}


@pytest.mark.parametrize(
    ("a", "b", "said"),
    [
        ("", "", "or a `source_from`"),
        ("source_from: 'header:d'", "", "the same `source_from`"),
        ("source_from: 'header:d', source_id: b", "source_from: 'header:d'", "its own `source_id`"),
        ("source_id: x", "", "needs `source_from`"),
        ("source_from: key", "", "neither header:NAME nor field:NAME"),
    ],
)
def test_sources_that_cannot_be_told_apart_are_refused(tmp_path, a, b, said):
    (path := tmp_path / "s.yaml").write_text(
        "kafka: {bootstrap_servers: 'memory:0'}\noutput: {topic: o}\n"
        f"sources: {{a: {{topic: t, {a}}}, b: {{topic: t, {b}}}}}"
    )
    with pytest.raises(InputError, match=said):
        read_settings(path)


@pytest.mark.parametrize("where", [HEADER, FIELD])
def test_publisher_doctor_record_replay_and_run_agree_on_kafka(on_kafka, tmp_path, where):
    own = {"streams": {"dock": {"sources": {"b": {"weight": 0.5}}}}, "output": {"min_score": 0.2}}
    site, again = sharing(on_kafka, where, **own), sharing(on_kafka, where, **own)
    for id in "a", "b", "7", "stranger":
        mark = (
            {"headers": {"detector": id}}
            if where == HEADER
            else {"fields": {"model": {"name": id}}}
        )
        with Publisher(site.address, site.topic("a"), **mark) as publisher:
            for frame in range(30):
                seen = Detections([[frame, 0, frame + 50, 80], [300, 0, 350, 80]], [0.9, 0.1])
                publisher.publish("dock", frame, seen)
    said = " ".join(run("doctor --config", site.write_settings()).out.split())
    assert said.count("records 30 in") == 3
    assert "= 'stranger'" in said
    assert (
        "several detectors" in run("doctor --servers", site.address, "--topic", site.topic("a")).out
    )
    named = [f"--topic={id}={site.topic('a')}" for id in ("a", "b")]
    first = run("doctor --servers", site.address, *named, "--source-from", where)
    assert first.out.count("records  30 in") == 2
    assert site.command("record", "--out", tmp_path / "kept").returncode == 0
    recorded = [f"--source={name}={tmp_path / 'kept' / name}.jsonl" for name in ALL]
    assert again.command("replay", *recorded).returncode == 0
    site.start(), again.start()
    frames = site.wait_for(30)
    assert {tuple(frame.detections.support) for frame in frames} == {(3,)}
    assert frames[0].detections.weights["b"] == 0.5
    assert answers(again.wait_for(30)) == answers(frames)


def test_a_publishers_own_field_cannot_replace_one_of_the_message():
    with pytest.raises(InputError, match="cannot be named 'frame'"):
        Publisher("memory:0", "t", fields={"frame": 1})
