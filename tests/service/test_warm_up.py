"""A kernel that compiled in the event loop would hold up heartbeats."""

import gc
import subprocess
import sys
from pathlib import Path

from numba.core.dispatcher import Dispatcher

from streamfuse.core.inputs import SourceDetections
from streamfuse.core.records import AlignedFrame, Record
from streamfuse.service.settings.loader import read_settings
from streamfuse.service.setup import Setup
from streamfuse.streaming.engine import fuse_closed
from tests.fusion.scenes import walk


def loaded():
    kernels = (each for each in gc.get_objects() if type(each).__mro__.count(Dispatcher))
    return {(each.__name__, signature) for each in kernels for signature in each.signatures}


def record(detections):
    packed = SourceDetections.of(detections)
    return Record(packed.boxes, packed.scores, packed.labels, packed.names)


def newly_loaded(path):
    setup = Setup.of(read_settings(path))
    setup.warm_up()
    before, lane, frames = loaded(), setup.new_lanes().usual, []
    given = [[record(frame[name]) for name in "abc"] for frame in walk(0)()]
    for at, (a, b, _) in enumerate(given):
        if at > 4 and not at % 3:
            frames.append(
                AlignedFrame(
                    "east", 0, at - 4, [None, None, given[at - 4][2]], "timeout", late=True
                )
            )
        frames.append(AlignedFrame("east", 0, at, [a, b, None], "complete"))
    for batch in [*([frame] for frame in frames[:20]), frames[20:]]:
        fuse_closed(batch, lane, None)
    assert before
    return sorted(name for name, _ in loaded() - before)


def test_warming_up_loads_every_kernel_that_late_sources_and_several_labels_need(tmp_path):
    path = tmp_path / "streamfuse.yaml"
    path.write_text(
        "kafka: {bootstrap_servers: 'localhost:9092'}\n"
        "sources: {a: {topic: a}, b: {topic: b}, c: {topic: c}}\noutput: {topic: fused}"
    )
    code = f"import sys, {__name__} as m; print(m.newly_loaded(m.Path(sys.argv[1])))"
    run = subprocess.run(
        [sys.executable, "-c", code, path], cwd=Path(__file__).parents[2], capture_output=True
    )
    assert run.stdout.split() == [b"[]"], run.stderr.decode()
