"""What the worst placings of boxes cost, as multiples of a clean frame of the same size.

`python -m benchmarks.placings [--boxes N...] [--methods M...] [--rounds N]`. The video is
simulated, with three sources. Consensus weights are on, and with the model `evidence` has temporal
memory and carries boxes. Exits with 1 if any placing costs over five times the clean one.
"""

import argparse
import logging
import sys
from functools import partial

import numpy as np

from benchmarks.speed.turns import Bench, cpu_seconds
from streamfuse import Fuser
from streamfuse.core.registry import METHODS
from streamfuse.fitting import fit
from tests.fusion.placings import PLACINGS, video
from tests.fusion.scenes import batch_of, walk

FRAMES = 8  # enough for memory to fill with the objects that have gone
# Small frames come from so many streams at once, or the fixed cost of a call would hide theirs.
LEAST_BOXES = 1000
MOST = 5


def frame_seconds(fuser, batches, streams):
    """The mean CPU time of a frame."""
    names = [str(stream) for stream in range(streams)]
    work = (
        partial(fuser.fuse_batch, batch, names, [number] * streams)
        for number, batch in enumerate(batches)
    )
    return sum(map(cpu_seconds, work)) / len(batches) / streams


def compare(bench, model, methods, boxes):
    streams, batches = max(LEAST_BOXES // boxes, 1), {}
    for name in PLACINGS:
        videos = (video(name, boxes, FRAMES, seed) for seed in range(streams))
        batches[name] = [batch_of(Fuser(model), frames) for frames in zip(*videos, strict=True)]
    print(f"\n{boxes:,} boxes a source\n  {'':24}{'clean, ms':>10}   the costliest placings")
    worst = 0.0
    for method in methods:
        for given in (None, model):
            carry = bool(given) and method == "evidence"
            new = partial(Fuser, given, sources="abc", method=method, carry=carry)
            frame_seconds(new(), batches["clean"][:2], streams)
            rounds = [
                [frame_seconds(new(), each, streams) for each in batches.values()]
                for _ in range(bench.rounds)
            ]
            cost = dict(zip(batches, np.median(rounds, axis=0), strict=True))
            top = sorted(cost, key=cost.get, reverse=True)[:3]
            listed = ", ".join(f"{name} {cost[name] / cost['clean']:.1f}" for name in top)
            title = f"{method}, {'model' if given else 'no model'}"
            print(f"  {title:24}{1e3 * cost['clean']:10.3f}   {listed}", flush=True)
            worst = max(worst, cost[top[0]] / cost["clean"])
    bench.check("the costliest, x clean", worst, most=MOST)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boxes", type=int, nargs="+", default=[25, 150, 1000, 10_000])
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    model, bench = fit(*walk(seed=1000, frames=150), methods=options.methods), Bench(options.rounds)
    for boxes in options.boxes:
        compare(bench, model, options.methods, boxes)
    sys.exit(bench.missed > 0)


if __name__ == "__main__":
    main()
