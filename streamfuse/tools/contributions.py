"""What each source adds to the consensus over a whole data set, as Consensus Focus defines it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamfuse.consensus.focus import MAX_SHAPLEY_SOURCES, leave_one_out, shapley, tally_focus
from streamfuse.core.batch import Frames, Table
from streamfuse.fuser import Fuser
from streamfuse.offline import batches


class Contribution(NamedTuple):
    """Attributes:
    boxes: those that pass the target labels and the gates.
    focus: by how much the consensus quality falls without the source (the paper's equation 3).
    shapley: the mean of what it adds over all orders of joining; None for too many sources.
    weight: its focus times its training-set size, as a share of all (equation 5).
    """

    boxes: int
    focus: float
    shapley: float | None
    weight: float


def contributions(
    fuser: Fuser, frames: Frames, tables: Mapping[str, Table], *, by_shapley: bool = False
) -> dict[str, Contribution]:
    """The sources' `weight` is their training-set size. The weights found add up to 1."""
    count = len(fuser.sources)
    exact = by_shapley or count <= MAX_SHAPLEY_SOURCES
    rules = [leave_one_out(count), *([shapley(count)] if exact else [])]
    boxes, credits = np.zeros(count, np.int64), np.zeros((len(rules), count))
    for span, batch in batches(fuser.sources, len(frames), tables):
        slots = fuser.streams.slots_of([frames.streams[at] for at in frames.stream[span].tolist()])
        groups, _ = fuser.calibrator.calibrate(
            batch, fuser.spaces.whole(batch.lists).lookup, slots, fuser.streams
        )
        boxes += np.bincount(groups.source[: groups.starts[groups.frames[-1]]], minlength=count)
        credits += [tally_focus(groups, *rule)[..., 0].sum(axis=0) for rule in rules]
    sizes = np.array([source.weight for source in fuser.plan.sources.values()])
    weights = sizes * credits[int(by_shapley)].clip(0)
    weights = weights if weights.any() else sizes
    shares = credits[1].tolist() if exact else [None] * count
    rows = boxes.tolist(), credits[0].tolist(), shares, (weights / weights.sum()).tolist()
    return dict(zip(fuser.sources, map(Contribution, *rows), strict=True))
