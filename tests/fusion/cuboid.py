"""An upright 3D box: a shape that the package does not ship. `main` fuses a frame of them."""

import json
import sys
from typing import NamedTuple

import numpy as np

from streamfuse import Fuser
from streamfuse.core.batch import table_of
from streamfuse.core.inputs import batch_of_tables
from streamfuse.jit.compiling import runs_from_cache
from streamfuse.shapes.box import Box
from streamfuse.shapes.shape import compiled_methods


@compiled_methods
class Cuboid(NamedTuple):
    x1: float
    y1: float
    z1: float
    x2: float
    y2: float
    z2: float

    def at(self, rows, row):
        one = rows[row]
        return Cuboid(one[0], one[1], one[2], one[3], one[4], one[5])

    def is_valid(self):
        return self.envelope().is_valid() and -np.inf < self.z1 < self.z2 < np.inf

    def envelope(self):
        return Box(self.x1, self.y1, self.x2, self.y2)

    def envelope_iou(self, similarity):
        return similarity

    def volume(self):
        return self.envelope().area() * (self.z2 - self.z1)

    def similarity(self, other):
        height = max(min(self.z2, other.z2) - max(self.z1, other.z1), 0.0)
        shared = self.envelope().intersection(other.envelope()) * height
        return shared / (self.volume() + other.volume() - shared)

    def written_like(self, other):
        return self

    def units(self):
        sides = self.x2 - self.x1, self.y2 - self.y1, self.z2 - self.z1
        return sides + sides


CUBOID = Cuboid(*[0.0] * 6)
# b's first overlaps a's by 2/3. Its second stands above a's, and its third is upside down.
FRAME = {
    "a": [(0, 0, 0, 10, 10, 10, 0.9)],
    "b": [(0, 0, 2, 10, 10, 12, 0.6), (0, 0, 20, 10, 10, 30, 0.5), (0, 0, 9, 10, 10, 1, 0.9)],
}


def fuse(method, weights):
    tables = []
    for rows in map(np.array, FRAME.values()):
        zeros = np.zeros(len(rows), np.int32)
        tables.append(table_of(zeros, rows[:, :6], rows[:, 6], zeros, ("car",)))
    fuser = Fuser(sources=list(FRAME), shape=CUBOID, method=method, weights=weights)
    fused = fuser.fuse_batch(batch_of_tables(tables, 0, 1), ["lidar"])
    return fused.boxes.tolist(), fused.scores.tolist(), fused.by_frame["dropped"].tolist()


def main():
    weights, *methods = sys.argv[1:]
    cached = runs_from_cache(lambda: [fuse(method, weights) for method in methods])
    print(json.dumps({"cached": cached} | {method: fuse(method, weights) for method in methods}))
