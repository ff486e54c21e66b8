"""Prints the AP of a quick source with slow and late ones beside it. Models are fitted on `fit`.

Run as `python -m benchmarks.slow`.
"""

import logging
from typing import NamedTuple

import numpy as np

from benchmarks.splits import DATA, fused, read_split
from streamfuse.core.pacing import paced
from streamfuse.evaluation import evaluate
from streamfuse.fitting import fit


class Pipeline(NamedTuple):
    data: str
    quick: tuple[str, ...]
    slow: tuple[str, ...]
    stride: int
    delay: int

    def read(self, split):
        frames, tables, truth = read_split(DATA / self.data / split)
        slow = {name: paced(frames, tables[name], self.stride, self.delay) for name in self.slow}
        return frames, {name: tables[name] for name in self.quick} | slow, truth


PIPELINES = (
    Pipeline("mot17", ("dpm",), ("frcnn", "sdp"), 5, 0),
    Pipeline("mot17", ("dpm",), ("frcnn", "sdp"), 5, 9),
    Pipeline("mot17", ("frcnn",), ("sdp",), 5, 9),
    Pipeline("aicity", ("yolov3",), ("faster_rcnn",), 5, 4),
    Pipeline("kitti", ("yolox",), ("pvrcnn",), 3, 3),
    Pipeline("pets09", ("hog", "motion"), ("detr",), 5, 4),
)
# Only `fit` has such sequences of MOT17, so for them the splits change places.
MOVING_CAMERAS = ("MOT17-05", "MOT17-10")


def scores(pipeline, splits=("fit", "test"), streams=None):
    """The AP of the quick sources alone, then of all without a model and with one."""
    model = fit(*pipeline.read(splits[0]), methods=["evidence"])
    frames, tables, truth = given = pipeline.read(splits[1])
    scored = np.isin(np.array(frames.streams), streams or frames.streams)[frames.stream]
    quick = frames, {name: tables[name] for name in pipeline.quick}, truth
    alone = tables[pipeline.quick[0]] if len(pipeline.quick) == 1 else fused(None, quick).table
    found = alone, fused(None, given).table, fused(model, given).table
    true, *parts = (table.select(scored[table.frames]) for table in (truth, *found))
    return [100 * evaluate(true, part).ap for part in parts]


def report(pipeline, *options):
    on_time = scores(pipeline._replace(stride=1, delay=0), *options)[-1]
    name = f"{pipeline.data} {'+'.join(pipeline.quick)} | {'+'.join(pipeline.slow)}"
    figures = "".join(f"{ap:10.1f}" for ap in (*scores(pipeline, *options), on_time))
    print(f"{name:32}{pipeline.stride:6}{pipeline.delay:6}{figures}", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print(f"{'quick | slow':32}stride delay     alone  no model    fitted   on time")
    for pipeline in PIPELINES:
        report(pipeline)
    print("From moving cameras:")
    for pipeline in PIPELINES[:3]:
        report(pipeline, ("test", "fit"), MOVING_CAMERAS)
