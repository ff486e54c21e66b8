"""The command itself, on Apache Kafka."""

import pytest
import yaml

from streamfuse.bus.kafka import topics
from streamfuse.service.settings.loader import read_settings
from tests.cli.running import run
from tests.doctor.sites import FPS, Detector, Site, deepstream, dlstreamer, roboflow, share_whole
from tests.doctor.test_advice import halved, nothing


def filled(on_kafka, site, **settings):
    deployment = on_kafka(partitions=site.partitions, **settings)
    first_ms = deployment.now_ms() - 1000 * site.frames // FPS - 500
    for stamp, name, partition, key, value, headers in site.records(first_ms):
        deployment.append(deployment.topic(name), partition, key, value, stamp, headers)
    deployment.flush()
    return deployment


def from_topics(deployment, names, *more):
    given = [f"--topic={deployment.topic(name)}" for name in names]
    return run("doctor --servers", deployment.address, *given, *more)


def test_the_file_that_it_writes_makes_the_service_fuse_whole_frames(
    on_kafka, tmp_path, monkeypatch
):
    site = Site(
        a=Detector(deepstream, key=nothing, partitions=3, labels={"person": "human"}),
        b=Detector(dlstreamer, key=nothing, jitter=0.005, stream=lambda _: "rtsp://u:hunter2@h/1"),
        c=Detector(roboflow, boxes=halved, size=(960, 540), partitions=2),
    )
    deployment, path = filled(on_kafka, site), tmp_path / "first.yaml"
    # The environment puts the service's own topics among this test's, and starts at the beginning.
    monkeypatch.setenv("STREAMFUSE_KAFKA__GROUP", deployment.prefix)
    monkeypatch.setenv("STREAMFUSE_KAFKA__START", "earliest")
    monkeypatch.setenv("STREAMFUSE_OUTPUT__TOPIC", deployment.topic("fused"))
    monkeypatch.setenv("STREAMFUSE_HTTP", '{"host": "127.0.0.1", "port": 0}')
    ran = from_topics(deployment, "abc", "--write", path)
    assert ran.status == 0, ran
    assert "hunter2" not in ran.out + ran.err + path.read_text()
    assert yaml.safe_load(path.read_text())["kafka"] == {"bootstrap_servers": deployment.address}
    formats = [source.format for source in read_settings(path).sources.values()]
    assert formats == ["deepstream", "dlstreamer", "roboflow"]
    assert run("doctor --config", path).out.endswith("Nothing is wrong.\n")

    deployment.replicas.append(deployment.launch(path))
    assert share_whole(site, deployment.wait_for(site.frames)) == 1


def test_it_reads_only_the_newest_records_and_leaves_no_trace(on_kafka):
    deployment = filled(on_kafka, Site(b=Detector(key=nothing, partitions=2)))
    ran = run("doctor --records 40 --config", deployment.write_settings())
    assert ran.status == 0, ran
    assert (ran.out.count("records  40 in"), ran.out.count("records  80 in")) == (2, 1)
    existing = deployment.call(topics.partition_counts(deployment.admin))
    ours = {topic for topic in existing if topic.startswith(deployment.prefix)}
    assert ours == set(map(deployment.topic, "abc"))
    assert deployment.prefix not in str(deployment.call(deployment.admin.list_consumer_groups()))


def test_missing_empty_and_stale_topics_fail_and_none_is_created(on_kafka, tmp_path):
    deployment = filled(
        on_kafka, Site(b=Detector(sends=nothing), c=Detector(delay=-600), frames=30)
    )
    ran = from_topics(deployment, ["a", "b", "c", "aa"], "--write", tmp_path / "first.yaml")
    text = " ".join(ran.out.split())
    assert ran.status == 1
    assert f"did you mean {deployment.topic('a')!r}?" in text
    assert "of 'b' is empty" in text
    assert "of 'c' is stale: its newest record is 10 minutes old" in text
    assert not (tmp_path / "first.yaml").exists()
    assert deployment.topic("aa") not in deployment.call(topics.partition_counts(deployment.admin))


def test_reading_stops_when_its_time_is_up(on_kafka):
    ran = from_topics(filled(on_kafka, Site(frames=30)), "a", "--seconds", 0)
    assert ran.status == 1
    assert "was not read to its end" in ran.out


def test_a_file_is_never_overwritten(tmp_path):
    (path := tmp_path / "streamfuse.yaml").write_text("mine")
    assert "never overwritten" in run("doctor --servers memory:0 --topic a --write", path).status
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("", "give either --config"),
        ("--servers memory:0", "give either --config"),
        ("--config a.yaml --write b.yaml", "give either --config"),
        ("--servers memory:0 --topic a --topic a", "'a' is given twice"),
        ("--servers memory:0 --topic a/b", "is no Kafka name"),
        ("--servers kafka://u:hunter2@memory:0 --topic a", "give each server as host:port"),
    ],
)
def test_wrong_options_are_refused(line, error):
    status = run(f"doctor {line}").status
    assert error in status
    assert "hunter2" not in status
