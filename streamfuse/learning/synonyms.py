"""Finds labels that seem to mean the same: their sources know only one each, yet they coincide.

They are only reported. A `no-helmet` box may well lie just where a `person` does.
"""

import numpy as np

from streamfuse.core.arrays import I32, I64
from streamfuse.fusion.groups import CONFIDENCE, Groups
from streamfuse.jit.kernel import step
from streamfuse.learning.vocabulary import CHANCES, KEY, TWIN, VOTES, Vocabulary, look_for

SURE, SAME_IOU = 0.5, 0.6
# So many of a frame's labels are tried, each by its surest box.
MOST_TRIED = 16
# A label has a twin once it had one in this share of its latest chances, and in enough of them.
LATEST_CHANCES, ENOUGH_VOTES, SHARE = 50.0, 10.0, 0.6


@step
def vote(groups: Groups, frame: int, keys: I32, labels: Vocabulary, count: int) -> bool:
    """Look for twins in one frame. Returns whether a label has just come to have one."""
    first, stop, news = groups.frames[frame], groups.frames[frame + 1], False
    for group in range(first, min(stop, first + MOST_TRIED)):
        surest = groups.starts[group]
        at = look_for(labels.words, count, keys[groups.label[group]])
        if at < 0 or groups.values[surest, CONFIDENCE] < SURE:
            continue
        box, source, found = groups.shape.at(groups.boxes, surest), groups.source[surest], False
        for other in range(first, stop):
            for row in range(groups.starts[other], groups.starts[other + 1]):
                if found or groups.heard[other, source] or groups.values[row, CONFIDENCE] < SURE:
                    break
                if not groups.heard[group, groups.source[row]]:
                    found = box.similarity(box.at(groups.boxes, row)) > SAME_IOU
                    if found:
                        labels.words[at, TWIN] = keys[groups.label[other]]
        own, had = labels.numbers[at], has_twin(labels, at)
        kept = 1 - 1 / LATEST_CHANCES
        own[VOTES], own[CHANCES] = kept * own[VOTES] + found, kept * own[CHANCES] + 1
        news |= has_twin(labels, at) and not had
    return news


@step
def has_twin(labels: Vocabulary, row: int) -> bool:
    return bool(
        labels.numbers[row, VOTES] >= max(ENOUGH_VOTES, SHARE * labels.numbers[row, CHANCES])
    )


def twins(labels: Vocabulary, stream: I64) -> list[tuple[int, int]]:
    """Pairs of rows of one `stream`. Both must have a twin: not every person lacks a helmet."""
    voted = np.flatnonzero(labels.numbers[:, VOTES] >= ENOUGH_VOTES).tolist()
    rows = {(stream[at], labels.words[at, KEY]): at for at in voted if has_twin(labels, at)}
    pairs = ((at, rows.get((stream[at], labels.words[at, TWIN]), at)) for at in rows.values())
    return sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]})
