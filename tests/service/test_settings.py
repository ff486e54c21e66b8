import pytest

from streamfuse.core.errors import InputError
from streamfuse.service.access import access
from streamfuse.service.settings.loader import read_settings

SHORTEST = """\
kafka:
  bootstrap_servers: localhost:9092
sources:
  dpm: {topic: detections.dpm}
  sdp: {topic: detections.sdp}
output: {topic: detections.fused}
"""
LOGIN = "localhost:9092\n  sasl: {mechanism: PLAIN, username: me, %s}"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "s.yaml").write_bytes(text.encode())
        return read_settings(tmp_path / "s.yaml")

    return read


def test_the_shortest_file_has_safe_defaults(read):
    settings = read(SHORTEST)
    assert (settings.kafka.start, settings.kafka.copartitioned) == ("latest", False)
    assert (settings.alignment.timeout, settings.fusion.weights) == (0.2, "consensus")
    assert settings.kafka.state_topic == "streamfuse.state"


def test_a_file_saved_on_windows_is_the_same(read):
    assert read("\ufeff" + SHORTEST.replace("\n", "\r\n\r\n") + "model:\r\n") == read(SHORTEST)


def test_names_that_look_like_other_types_stay_text(read):
    more = "stream_aliases: {007: no}, aliases: {0: on}, streams: [010], stride: 3.0"
    source = read(SHORTEST.replace("detections.dpm", f"t, {more}")).sources["dpm"]
    assert (source.stream_aliases, source.aliases) == ({"007": "no"}, {"0": "on"})
    assert (source.streams, source.stride) == (("010",), 3)


def test_anchors_can_share_a_source_s_settings(read):
    text = SHORTEST.replace("dpm: {", "dpm: &shared {stride: 2, ").replace(
        "sdp: {", "sdp: {<<: *shared, "
    )
    source = read(text).sources["sdp"]
    assert (source.stride, source.topic) == (2, "detections.sdp")


def test_paths_are_taken_from_the_file_s_folder(read, tmp_path):
    assert read(SHORTEST + "model: m.json").model == tmp_path / "m.json"


def test_a_misspelt_variable_is_not_blamed_on_the_file(read, monkeypatch):
    monkeypatch.setenv("STREAMFUSE_KAFKA__GRUOP", "night")
    with pytest.raises(InputError, match=r"^the environment variable \w+GRUOP: .* mean group"):
        read(SHORTEST)


def test_a_size_that_is_no_list_gets_an_example(read):
    with pytest.raises(InputError, match=r"size must be a list, such as \[1920, 1080\]"):
        read(SHORTEST.replace("topic:", "geometry: {size: 640x512}, topic:", 1))


def test_the_environment_overrides_the_file(read, monkeypatch):
    monkeypatch.setenv("STREAMFUSE_KAFKA__BOOTSTRAP_SERVERS", "one:1,two:2")
    monkeypatch.setenv("STREAMFUSE_KAFKA__SASL__PASSWORD", "1234")
    monkeypatch.setenv("STREAMFUSE_ALIGNMENT__TIMEOUT", "1.5s")
    monkeypatch.setenv("STREAMFUSE_SERVICE_HOST", "set by Kubernetes")
    settings = read(SHORTEST.replace("localhost:9092", LOGIN % ""))
    assert (settings.kafka.bootstrap_servers, settings.alignment.timeout) == ("one:1,two:2", 1.5)
    assert access(settings.kafka)["sasl_plain_password"] == "1234"
    assert "1234" not in repr(settings)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("output:", "ouptut:", "line 6: ouptut is not a setting; did you mean output?"),
        (
            "{topic: detections.dpm",
            "{topc: x",
            "sources.dpm.topc is not a setting; did you mean topic",
        ),
        ("{topic: detections.dpm}", "", "line 4: sources.dpm must hold settings, from:"),
        ("output: {topic: detections.fused}", "", "output is missing"),
        ("sdp:", "dpm:", "line 5: dpm is given twice"),
        ("detections.sdp", "detections.dpm", "sources.dpm and sources.sdp share the topic"),
        ("detections.fused", "detections.dpm", "sources.dpm and output share the topic"),
        ("detections.sdp", "a b", "line 5: sources.sdp.topic: 'a b' is no Kafka name"),
        ("localhost:9092", "localhost", "line 2: kafka.bootstrap_servers: give each server as"),
        ("detections.sdp", "t, stride: 0", "sources.sdp.stride: Input should be greater"),
        ("detections.sdp", "t, weight: -1", "weight is -1.0"),
        ("output:", "alignment: {timeout: 200}\noutput:", "give it a unit, as in 200ms"),
        ("output:", "fusion: {method: best}\noutput:", "fusion.method: Input should be"),
        ("9092", "9092\n  tls: {cafile: x}", "tls.cafile is not a setting; did you mean ca_file?"),
        ("9092", "9092\n  tls:", "line 3: kafka.tls must hold settings"),
        ("  sdp", "\tsdp", "line 5: not valid YAML"),
        (SHORTEST, "- a list", "expected settings such as"),
        (SHORTEST, "", "kafka is missing"),
    ],
)
def test_a_mistake_gets_one_line_with_its_place(read, old, new, said):
    with pytest.raises(InputError) as caught:
        read(SHORTEST.replace(old, new))
    assert said in str(caught.value)
    assert "s.yaml" in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "servers",
    [
        LOGIN % "pasword: hunter2",
        LOGIN % "password: hunter2, password_file: x",
        LOGIN % "password: [hunter2]",
        LOGIN % "password: 'hunter2",
        LOGIN % "password: *hunter2",
        LOGIN % "password:hunter2",
        "me:hunter2@localhost:9092",
    ],
)
def test_no_error_shows_a_password(read, servers):
    with pytest.raises(InputError) as caught:
        read(SHORTEST.replace("localhost:9092", servers))
    assert "hunter2" not in str(caught.value)
