"""Pairs two sources' sampled frames, to compare their boxes."""

import numpy as np

from streamfuse.core.records import Record
from streamfuse.streaming.similarity import (
    FRAMES,
    Pairs,
    mean,
    nearest,
    similarity,
    spaced,
    stacked,
)
from streamfuse.tools.doctor.traces import Trace

# In seconds: records that were sent this close together show much the same scene.
MOMENT = 0.25


def paired(
    ours: Trace, theirs: Trace, pairs: Pairs, most: int = FRAMES
) -> tuple[list[Record], list[Record]]:
    """Some of the pairs in which both saw something."""
    busy = np.flatnonzero(ours.counts[pairs[0]] * theirs.counts[pairs[1]])
    some = busy[spaced(len(busy), most)]
    return [ours.records[i] for i in pairs[0][some]], [theirs.records[i] for i in pairs[1][some]]


def rough_pairings(ours: Trace, theirs: Trace) -> list[Pairs]:
    """Ways to pair frames while an offset may be unknown: as numbered, as sent, from the end."""
    lead = ours.positions[-1] - theirs.positions[-1]
    return [
        nearest(ours.positions, theirs.positions),
        nearest(ours.timestamps, theirs.timestamps, MOMENT),
        nearest(ours.positions - lead, theirs.positions),
    ]


def rough_similarity(ours: Trace, theirs: Trace) -> float:
    pairings = (paired(ours, theirs, pairs, 16) for pairs in rough_pairings(ours, theirs))
    return max(mean(similarity(stacked(a, theirs.size), stacked(b))) for a, b in pairings)
