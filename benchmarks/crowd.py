"""Prints the CPU time a box, as one frame fills with disjoint boxes. It should stay level."""

import time
from functools import partial
from timeit import repeat

import numpy as np

from streamfuse import Detections, Fuser
from streamfuse.fusion.methods import METHODS

SIZES = (200, 2_000, 20_000)


def frame(count):
    corner = 20.0 * np.stack(np.divmod(np.arange(count), int(count**0.5)), axis=1)
    scores = np.random.default_rng(0).random(count)
    return dict.fromkeys("ab", Detections(np.hstack([corner, corner + 10]), scores))


if __name__ == "__main__":
    print("us a box, at", *(f"{count:8,}" for count in SIZES), "boxes a source")
    for method in METHODS:
        costs = []
        for count in SIZES:
            fuse = partial(Fuser(method=method).fuse, frame(count))
            costs.append(min(repeat(fuse, timer=time.process_time, number=1, repeat=9)) / count / 2)
        print(f"{method:12}", *(f"{1e6 * cost:8.2f}" for cost in costs))
