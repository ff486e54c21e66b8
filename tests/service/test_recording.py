import json
import signal
import subprocess

import msgpack

from streamfuse import files
from tests.service.deployment import answers
from tests.service.on_kafka import COMMAND

PARTITIONS = {"a": 3, "b": 1}
SOURCES = {"b": {"stride": 2, "frame_offset": -100, "stream_aliases": {"Cam": "cam"}}}


def test_a_replayed_recording_gives_the_same_frames_as_the_original(on_kafka, tmp_path):
    site = on_kafka(partitions=PARTITIONS, sources=SOURCES)
    for frame in range(40):
        site.send("a", "cam", frame, keying=None, scores=[1 / (frame + 3)])
        if frame % 2 == 0:
            site.send("b", "Cam", frame + 100, boxes=[[100 * frame, 0, 100 * frame + 50, 70]])
    out = tmp_path / "recording"
    assert site.command("record", "--out", out).stdout.startswith("Recorded 40 frames in")
    assert "already holds a recording" in site.command("record", "--out", out).stderr
    again = on_kafka(partitions=PARTITIONS, sources=SOURCES)
    sources = "--source", f"a={out / 'a.jsonl'}", "--source", f"b={out / 'b.jsonl'}"
    assert again.command("replay", *sources).returncode == 0
    site.start(), again.start()
    frames = site.wait_for(40)
    assert [len(frame.missing) for frame in frames] == [0, 1] * 20
    assert answers(again.wait_for(40)) == answers(frames)


def test_a_replay_keeps_the_recorded_capture_times_and_order_of_arrival(on_kafka, tmp_path):
    site, again = on_kafka(partitions=PARTITIONS), on_kafka(partitions=PARTITIONS)
    began = site.now_ms() - 60_000
    for frame in range(10):
        site.send("a", "cam", frame, stamp=began + 100 * frame, time_ns=1 + frame)
        if frame % 5 == 0:
            site.send("b", "cam", frame, stamp=began + 100 * frame + 350)
    assert site.command("record", "--out", tmp_path / "kept").returncode == 0
    paths = {name: tmp_path / "kept" / f"{name}.jsonl" for name in "ab"}
    assert files.load(paths).sources["b"].arrivals[::5].tolist() == [4, 9]
    sources = [f"--source={name}={path}" for name, path in paths.items()]
    assert again.command("replay", *sources, "--as-recorded").returncode == 0
    a, b = ([msgpack.unpackb(entry.value) for entry in again.read(name)] for name in "ab")
    assert [message["time_ns"] for message in a] == list(range(1, 11))
    assert [message["frame"] for message in b] == [0, 5]
    stamps = [entry.timestamp for entry in again.read("a")]
    assert stamps[3] <= again.read("b")[0].timestamp <= stamps[4]


def test_a_live_recording_ends_whole_on_ctrl_c(on_kafka, tmp_path):
    site = on_kafka()
    site.play(range(3))
    site.flush()
    options = "--config", site.write_settings(), "--out", tmp_path, "--since", "latest"
    with subprocess.Popen([*COMMAND, "record", *options], stderr=subprocess.PIPE) as process:
        assert b"recording" in process.stderr.readline()
        site.send("a", "cam", 3, stamp=1000)
        site.play([0], ["other"])
        site.until(lambda: (tmp_path / "c.jsonl").stat().st_size)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    lines = [*map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())]
    assert lines[1]["arrival_ns"] > 10**18, "it goes by the producer's clock"
    assert [(line["stream"], line["frame"]) for line in lines] == [("other", 0), ("cam", 3)]


def test_a_recording_is_corrected_once_and_keeps_fractions_for_fuse_to_scale(on_kafka, tmp_path):
    doubled = {"geometry": {"homography": [[2, 0, 0], [0, 2, 0], [0, 0, 1]]}}
    site = on_kafka(sources={"b": doubled})
    site.send("a", "cam", 0, boxes=[[100, 100, 200, 300]], width=1000, height=1000)
    site.send("b", "cam", 0, boxes=[[50, 50, 100, 150]])
    site.send("c", "cam", 0, boxes=[[0.1, 0.1, 0.2, 0.3]], width=500, height=500)
    assert site.command("record", "--out", tmp_path / "kept").returncode == 0
    sources = [f"--source={name}={tmp_path / 'kept' / name}.jsonl" for name in "abc"]
    assert site.command("fuse", *sources, "--out", tmp_path / "out.json").returncode == 0
    [row] = json.loads((tmp_path / "out.json").read_text())
    assert [round(side) for side in row["bbox"]] == [100, 100, 100, 200]
