"""The three examples, as processes on Apache Kafka, with `streamfuse run` between them."""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import msgpack
import pytest
import yaml
from PIL import Image

from tests.conftest import unavailable
from tests.service.on_kafka import OnKafka

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
FRAMES = 8
# In place of a neural network: the box around all that is not black.
DETECTOR = """
import detector
from streamfuse import Detections
detector.main(lambda model: lambda image: Detections([image.getbbox()], [0.8], ["person"]))
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def node_folder(tmp_path):
    if not (shutil.which("node") and shutil.which("npm")):
        unavailable("the Node.js example needs node and npm")
    installed = shutil.ignore_patterns("node_modules", "package-lock.json")
    folder = shutil.copytree(EXAMPLES / "node", tmp_path / "node", ignore=installed)
    run("npm", "install", "--prefer-offline", "--no-audit", "--ignore-scripts", cwd=folder)
    return folder


def person(frame):
    """Where the Node.js example sees one, in 640 by 480 pixels."""
    return [100 + 4 * frame, 50, 180 + 4 * frame, 250]


def half_size_images(folder):
    paths = [folder / f"{frame}.png" for frame in range(FRAMES)]
    for frame, path in enumerate(paths):
        image = Image.new("L", (320, 240))
        image.paste(255, [edge // 2 for edge in person(frame)])
        image.save(path)
    return paths


@contextlib.contextmanager
def tracker(log, *options):
    """Gives a function that returns the lines printed so far."""

    def printed():
        assert process.poll() is None
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]]

    with log.open("wb") as out:
        process = subprocess.Popen([sys.executable, EXAMPLES / "tracker.py", *options], stdout=out)
    try:
        yield printed
    finally:
        process.kill()
        process.wait()


def test_two_languages_detections_are_fused_and_tracked(kafka, node_folder, tmp_path):
    given = yaml.safe_load((EXAMPLES / "streamfuse.yaml").read_text())
    partitions = dict.fromkeys([*given["sources"], "fused"], 1)
    settings = {"sources": {"fused": None}, "alignment": given["alignment"]}
    settings["fusion"] = {"smooth": False}
    with contextlib.closing(OnKafka(tmp_path, kafka, partitions, **settings)) as site:
        to = {name: ("--servers", kafka, "--topic", site.topic(name)) for name in partitions}
        run("node", "producer.js", *to["node"], "--frames", str(FRAMES), cwd=node_folder)
        run(sys.executable, "-c", DETECTOR, *to["detr"], *half_size_images(tmp_path), cwd=EXAMPLES)
        schema = json.loads((ROOT / "schemas" / "detections.schema.json").read_text())
        jsonschema.validate(json.loads(site.read("node")[0].value), schema)

        site.started()
        with tracker(tmp_path / "tracks.jsonl", *to["fused"], "--min-score", "0.5") as printed:
            fused = site.wait_for(FRAMES)
            assert [frame.detections.support.tolist() for frame in fused] == [[2]] * FRAMES

            # A stalled replica repeats two frames, and then the camera restarts.
            values = [entry.value for entry in site.read("fused")]
            restarted = msgpack.packb(msgpack.unpackb(values[0]) | {"epoch": 1})
            other = msgpack.packb(msgpack.unpackb(values[0]) | {"frame": FRAMES, "track_ids": [-1]})
            faint = {"frame": FRAMES + 1, "scores": [0.4]}
            faint = msgpack.packb(msgpack.unpackb(values[0]) | faint)
            for value in other, other, values[2], faint, restarted:
                site.send_value("fused", "dock-east", value)
            site.until(lambda: any(line["epoch"] for line in printed()))
            lines = printed()

    seen = [(line["epoch"], line["frame"], [t["id"] for t in line["tracks"]]) for line in lines]
    last = (0, FRAMES, []), (0, FRAMES + 1, []), (1, 0, [1])
    assert seen == [*((0, frame, [1]) for frame in range(FRAMES)), *last]
    for frame, line in enumerate(lines[:FRAMES]):
        assert line["tracks"][0]["box"] == pytest.approx(person(frame), abs=0.01)
