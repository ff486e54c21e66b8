import numpy as np

from benchmarks.splits import read_split, scored
from streamfuse.evaluation import evaluate
from streamfuse.tools.demo.streaming import as_table
from tests.fitting.models import real_model
from tests.service.deployment import by_stream
from tests.wire import senders

MIXED = {
    "dpm": {"format": "deepstream", "geometry": {"size": list(senders.SIZE)}},
    "frcnn": {"format": "dlstreamer"},
    "sdp": {"format": "roboflow"},
}


def test_mot17_in_three_other_formats_scores_as_in_ours(on_kafka, data, tmp_path):
    given, model = read_split(data / "mot17/test"), real_model(data, "mot17")
    frames, tables, truth = given
    model.save(tmp_path / "model.json")
    settings = {"sources": MIXED, "alignment": {"fps": 30}, "model": "model.json"}
    site, random = (
        on_kafka(partitions=dict.fromkeys(MIXED, 3), **settings),
        np.random.default_rng(0),
    )
    for at, number in enumerate(frames.ids.tolist()):
        stream = frames.streams[frames.stream[at]]
        parts = {name: table.select(table.frames == at) for name, table in tables.items()}
        sent = {
            n: (stream, number, p.boxes, p.scores, ["person"] * len(p)) for n, p in parts.items()
        }
        site.send_value("dpm", stream, senders.deepstream(*sent["dpm"]), keying=None)
        late = random.uniform(-0.005, 0.005)
        site.send_value("frcnn", stream, senders.dlstreamer(*sent["frcnn"], late=late))
        site.send_value("sdp", stream, senders.roboflow(*sent["sdp"], scale=0.5))
    site.start()
    streams = by_stream(site.wait_for(len(frames)))
    fused = [frame for name in frames.streams for frame in streams[name]]
    assert [frame.frame for frame in fused] == frames.ids.tolist()
    assert {(frame.closed, frame.width) for frame in fused} == {("complete", 1920)}
    ours, native = evaluate(truth, as_table(fused, truth.names)).ap, scored(model, given).ap
    assert abs(ours - native) < 0.002


def test_replay_stands_in_for_any_format_and_geometry(on_kafka, tmp_path):
    (tmp_path / "cam.txt").write_text("1,-1,10,20,30,40,0.9\n2,-1,10,20,30,40,0.9\n")
    odd = {"format": "dlstreamer", "frame_offset": 9, "geometry": {"boxes": "xywh"}}
    site = on_kafka(partitions={"a": 1, "b": 1}, sources={"a": odd}, alignment={"fps": 30})
    files = [f"--source={name}={tmp_path / 'cam.txt'}" for name in "ab"]
    assert site.command("replay", *files).returncode == 0
    site.start()
    found = [(f.frame, f.detections.boxes.tolist(), f.missing) for f in site.wait_for(2)]
    assert found == [(frame, [[10, 20, 40, 60]], ()) for frame in (1, 2)]


def test_replay_keeps_the_size_of_a_recording(on_kafka, tmp_path):
    sent = '{"stream": "s", "frame": 1, "width": 64, "height": 48, "boxes": [], "scores": []}'
    (tmp_path / "a.jsonl").write_text(sent)
    site = on_kafka(partitions={"a": 1})
    assert site.command("replay", f"--source=a={tmp_path / 'a.jsonl'}").returncode == 0
    site.start()
    assert [(frame.width, frame.height) for frame in site.wait_for(1)] == [(64, 48)]


def test_names_aliases_and_gates_go_by_source(in_memory):
    a = {"names": ["cat", "pedestrian"], "aliases": {"pedestrian": "person"}, "gates": {"cat": 0.9}}
    site = in_memory(partitions={"a": 1, "b": 1}, sources={"a": a}, fusion={"method": "wbf"})
    site.start()
    boxes = [[left, 0, left + 9, 9] for left in (0, 20, 40)]
    site.send("a", "cam", 0, boxes=boxes[:2], scores=[0.8] * 2, labels=[0, 1])
    site.send("b", "cam", 0, boxes=boxes, scores=[0.8] * 3, labels=["cat", "person", "dog"])
    found = site.wait_for(1)[0].detections
    scores = dict(zip(found.labels, found.scores.astype(float).round(3), strict=True))
    assert scores == {"person": 0.8, "dog": 0.8, "cat": 0.4}


def test_two_cameras_of_one_recorder_keep_every_frame_while_tokens_rotate(in_memory):
    site = in_memory()
    site.start()
    for frame in range(6):
        urls = [f"rtsp://u:pw@nvr/cam?channel={n}&token={frame // 2}" for n in (1, 2)]
        site.play([frame], urls)
    found = {
        s: [(f.frame, f.missing) for f in fs] for s, fs in by_stream(site.wait_for(12)).items()
    }
    whole = [(frame, ()) for frame in range(6)]
    assert found == {f"rtsp://nvr/cam?channel={n}": whole for n in (1, 2)}
