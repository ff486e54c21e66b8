"""What one frame says of a label: how it is spelt, and which sources know it."""

import numpy as np

from streamfuse.core.arrays import F32, F64, I32
from streamfuse.core.timeline import SETTLED
from streamfuse.fusion.groups import CONFIDENCE, KNOWN, UNPROVEN, Groups, Lookup
from streamfuse.jit.kernel import step
from streamfuse.learning import (
    vocabulary,
)
from streamfuse.learning.partners import (
    SURE,
)
from streamfuse.learning.workspace import Fixed, Scratch, Sent

# A label that a source declares, or that the model has for it, counts as found so many times.
HEAD_START = 10.0


@step
def choose_spelling(groups: Groups, frame: int, group: int, lookup: Lookup, sent: Sent) -> int:
    """One of a group's spellings, whoever sent it; `person` rather than `Person`."""
    best, sources = -1, sent.lists.shape[1]
    for row in range(groups.starts[group], groups.starts[group + 1]):
        source = groups.source[row]
        given = sent.labels[sent.offsets[frame * sources + source] + groups.position[row]]
        at = len(sent.keys) + lookup.starts[sent.lists[frame, source]] + given
        if best < 0 or _is_later(sent.spellings[at], sent.spellings[best]):
            best = at
    return best


@step
def _is_later(one: I32, other: I32) -> bool:
    for at in range(len(one)):
        if one[at] != other[at]:
            return bool(one[at] > other[at])
    return False


@step
def is_fused(groups: Groups, group: int, say: F64) -> bool:
    """Whether a group has more than a shadow's boxes."""
    fused = False
    for row in range(groups.starts[group], groups.starts[group + 1]):
        fused |= say[groups.source[row]] > 0
    return fused


@step
def all_declare(lookup: Lookup, lists: I32) -> bool:
    declared = True
    for names in lists:
        declared &= names < 0 or lookup.declared[names]
    return declared


@step
def earn_label(
    groups: Groups,
    frame: int,
    group: int,
    lookup: Lookup,
    sent: Sent,
    fixed: Fixed,
    label: F32,
    scratch: Scratch,
    out: Groups,
) -> None:
    surest, earned = scratch.by_source, scratch.earned[group - groups.frames[frame]]
    for source in range(len(surest)):
        surest[source], out.heard[group, source] = 0.0, False
    for row in range(groups.starts[group + 1] - 1, groups.starts[group] - 1, -1):
        source = groups.source[row]
        surest[source], out.heard[group, source] = groups.values[row, CONFIDENCE] ** 2, True
    for source in range(len(surest)):
        earned[source] = 0.0
        if groups.heard[group, source]:
            modelled = lookup.modelled[source, groups.label[group]] == KNOWN
            declared = lookup.declared[sent.lists[frame, source]]
            head_start = HEAD_START * (modelled or declared)
            own = label[vocabulary.first_column(source, len(groups.shape)) :]
            # Or a frozen source would make a label its own by sending it in every image.
            say = scratch.say if own[vocabulary.FOUND] >= SURE else fixed.say
            if sent.timeline[SETTLED, frame]:
                vocabulary.enter(own, source, surest, say)
            found = np.float64(own[vocabulary.FOUND]) + head_start
            earned[source] = vocabulary.earning(found, np.float64(own[vocabulary.OFFERED]))
            if not (modelled or own[vocabulary.FOUND]):
                earned[source] = min(earned[source], UNPROVEN)
            out.heard[group, source] |= earned[source] > 0 or head_start > 0
