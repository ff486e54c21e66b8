"""Whole processes, on the wall clock."""

import fcntl
import os
import pickle
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import workload
from benchmarks.speed.turns import Bench
from tests.service.on_kafka import COMMAND
from tests.stored.release import ROOT, released_tree

FRAMES = 50_000
FIRST_FUSE = """
import pickle, sys
from streamfuse import Detections, Fuser
with open(sys.argv[1], "rb") as file:
    Fuser().fuse({name: Detections(*given) for name, given in pickle.load(file).items()})
"""


def seconds(*command, env=None):
    began = time.monotonic()
    subprocess.run(command, check=True, capture_output=True, env=env)
    return time.monotonic() - began


def cold(tree, *arguments):
    """Python on that source, with no kernel in the cache."""
    with tempfile.TemporaryDirectory() as cache:
        places = {"PYTHONPATH": str(tree), "NUMBA_CACHE_DIR": cache, "STREAMFUSE_INTERPRET": ""}
        took = seconds(sys.executable, "-P", *arguments, env=os.environ | places)
        # The compiler that it left behind would slow whatever is timed next.
        for request in Path(cache).rglob("*.request"):
            request.unlink(missing_ok=True)
        for running in Path(cache).rglob("compiler.lock"):
            with running.open() as file:
                fcntl.flock(file, fcntl.LOCK_EX)
    return took


def first_calls(bench):
    """Whole processes, and only one round, since the released version compiles each time."""
    frame = {}
    for name, table in workload.split("test").sources.items():
        first = table.select(table.frames == 0)
        frame[name] = first.boxes, first.scores, ["person"] * len(first.scores)
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps(frame))
        for what, arguments in {
            "the first Fuser.fuse, on a frame of MOT17": ("-c", FIRST_FUSE, file.name),
            "a cold demo": ("-m", "streamfuse", "demo"),
        }.items():
            trees = {"released": released_tree(), "now": ROOT}
            contenders = {name: partial(cold, tree, *arguments) for name, tree in trees.items()}
            found = Bench(1).take_turns(f"{what}, seconds", contenders)
            bench.check(f"{what}, x released", found["now"] / found["released"], most=0.5, aim=0.1)


def write_sources(folder):
    """MOT17 `test` over and over, as one sequence."""
    dataset = workload.split("test")
    for name, table in dataset.sources.items():
        boxes = np.c_[table.boxes[:, :2], table.boxes[:, 2:] - table.boxes[:, :2]]
        rests = [",".join(f"{x:g}" for x in row) for row in np.c_[boxes, table.scores].tolist()]
        rows = [
            f"{start + frame + 1},-1,{rest}\n"
            for start in range(0, FRAMES, len(dataset.frames))
            for frame, rest in zip(table.frames.tolist(), rests, strict=True)
            if start + frame < FRAMES
        ]
        (folder / name).mkdir()
        (folder / name / "long.txt").write_text("".join(rows))
    return {name: folder / name / "long.txt" for name in dataset.sources}


def first_frame(broker):
    with workload.deployment(broker) as site:
        workload.fill(site, 1, 10)
        replica, began = site.start(), time.time()
        site.until(lambda: "running" in replica.log.read_text())
        site.wait_for(1)
        at = {e["message"]: datetime.fromisoformat(e["time"]).timestamp() for e in replica.events()}
        first = min(entry.timestamp for entry in site.read("fused")) / 1000
    return {
        "with the group join": first - began,
        "up to its first log line": at["starting"] - began,
    }


def run(bench):
    first_calls(bench)
    with workload.broker() as broker:
        contenders = {
            "--help": partial(seconds, *COMMAND, "--help"),
            "importing Publisher": partial(
                seconds, sys.executable, "-c", "from streamfuse import Publisher"
            ),
            "start to the first frame": partial(first_frame, broker),
        }
        found = bench.take_turns("Starting, seconds", contenders)
    for name in "--help", "importing Publisher":
        bench.check(name, found[name], most=0.4)
    bench.check("the first frame", found["start to the first frame, with the group join"], most=3)
    with tempfile.TemporaryDirectory() as scratch:
        paths, model, out = (
            write_sources(Path(scratch)),
            Path(scratch, "m.json"),
            f"{scratch}/out.txt",
        )
        workload.model().save(model)
        given = [f"--source={name}={path}" for name, path in paths.items()]
        fuse = partial(seconds, *COMMAND, "fuse", "--model", model, *given, "--out", out)
        script = partial(
            seconds, sys.executable, Path(__file__).with_name("script.py"), out, *paths.values()
        )
        [ours] = bench.take_turns(f"{FRAMES:,} frames in files, seconds", {"fuse": fuse}).values()
        [theirs] = Bench(1).take_turns("Once", {"a script on ensemble-boxes": script}).values()
    bench.check("fuse, x the script", theirs / ours, 10)
