"""Which way a fused 3D box heads. Detectors often flip a heading, so it is put to a vote."""

import numpy as np

from streamfuse.core.arrays import F64, I32
from streamfuse.fusion.clusters import DISCARDED, TINY, Clusters
from streamfuse.fusion.groups import QUALITY, Groups
from streamfuse.jit.kernel import kernel
from streamfuse.shapes.box3d import BOX3D, Box3D
from streamfuse.shapes.rectangles import QUARTER, turned
from streamfuse.shapes.shape import put


def vote_on_headings(groups: Groups, weights: F64, clusters: Clusters) -> None:
    if isinstance(groups.shape, Box3D):
        _vote(groups, weights, clusters.boxes, clusters.members, clusters.value)


@kernel
def _vote(groups: Groups, weights: F64, boxes: F64, members: I32, value: F64) -> None:
    """Each member gives its pull to the side of the fused box that it takes for the front."""
    votes = np.empty(4)
    for frame in range(len(weights)):
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            for cluster in range(groups.starts[group], groups.starts[group + 1]):
                if value[cluster] == DISCARDED:
                    continue
                x, y, z, length, width, height, yaw = BOX3D.at(boxes, cluster)
                votes[:] = 0.0
                for source, member in enumerate(members[cluster]):
                    if member >= 0:
                        row = (groups.starts[group] + member) % len(groups.source)
                        side = np.floor((BOX3D.at(groups.boxes, row).yaw - yaw) / QUARTER + 0.5)
                        pull = weights[frame, source] * groups.values[row, QUALITY]
                        votes[int(side) % 4] += pull + TINY
                length, width, yaw = turned(length, width, yaw, yaw + QUARTER * votes.argmax())
                put(boxes, cluster, Box3D(x, y, z, length, width, height, yaw).canonical())
