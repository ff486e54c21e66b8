"""Takes one frame into what its stream knows, and applies that knowledge to the frame."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, U16, Bools
from streamfuse.fusion.groups import CONFIDENCE, KNOWN, UNPROVEN, Groups, Lookup
from streamfuse.jit.kernel import kernel, step
from streamfuse.learning import conventions, ground, persistence, steadiness, vocabulary, voices
from streamfuse.learning.partners import (
    BACKING_IOU,
    MOST_ROWS,
    SURE,
    Paired,
    is_backed,
    pair,
)
from streamfuse.learning.persistence import GOLDEN, Following, Held
from streamfuse.learning.pieces import join_pieces
from streamfuse.learning.rescaling import try_scales
from streamfuse.learning.silence import weigh_silence
from streamfuse.learning.synonyms import vote
from streamfuse.learning.vocabulary import Vocabulary
from streamfuse.shapes.index import Index, new_index
from streamfuse.shapes.shape import Shape, put

# Boxes are compared across sources in this share of the frames, and in each of a stream's first.
SAMPLED, OPENING = 0.25, 32
# A label that a source declares, or that the model has for it, counts as found so many times.
HEAD_START = 10.0
# A stream's clock is its frames so far, and the frame until which cut boxes are looked for in all.
SEEN, CUT_UNTIL = range(CLOCKS := 2)
CUT_FOR = 3000
# What a stream has learned is looked over once in so many frames.
REVIEW = 2048


class Fixed(NamedTuple):
    """What the plan says."""

    say: F64  # by source: 1 if it is fused, and 0 for a shadow
    anchors: F64  # by source: the rank of its claim to have the right box convention
    tiled: Bools
    any_tiled: bool
    bias: F64  # by place of the label, source and number: the model's, in the shape's `units`
    measured: Bools  # by source: whether the model has its edges from the truth
    any_measured: bool
    reshapes: bool  # whether boxes may be changed


class Sent(NamedTuple):
    """From the batch and its `LabelSpace`."""

    labels: U16
    offsets: I64
    lists: I32
    places: I64
    keys: I32
    spellings: I32
    still: Bools  # by frame: it is not part of a video


class State(NamedTuple):
    """One stream's. With a slot's axis in front, that of all streams."""

    clock: I64
    grounds: F64
    edges: F64
    held: F32
    habits: F64


class Scratch(NamedTuple):
    search: Index
    closest: I32  # as in `Paired`
    overlap: F64
    following: Following
    unbiased: F64  # by row of a group: its box without the model's bias
    fitted: F64  # the same, also without the stream's whole offset
    offsets: F64  # by source and number
    errors: F64  # by number
    extents: F64  # by source: its ground in this frame
    beyond: F64  # by source and bound
    by_source: F64
    say: F64  # by source, as `voices` has it now
    anchors: F64  # likewise
    copies: I64  # likewise
    earned: F32  # by group of the frame and source


@kernel
def new_scratch(shape: Shape, rows: int, sources: int) -> Scratch:
    return Scratch(
        new_index(shape, rows),
        np.empty((min(rows, MOST_ROWS), sources), np.int32),
        np.empty((min(rows, MOST_ROWS), sources)),
        persistence.new_following(sources, len(shape)),
        np.empty((rows, len(shape))),
        np.empty((rows, len(shape))),
        np.empty((sources, len(shape))),
        np.empty(len(shape)),
        np.empty((sources, ground.COLUMNS)),
        np.empty((sources, ground.BOUNDS)),
        np.empty(sources),
        np.empty(sources),
        np.empty(sources),
        np.empty(sources, np.int64),
        np.empty((rows, sources), np.float32),
    )


@step
def learn_frame(
    groups: Groups,
    frame: int,
    lookup: Lookup,
    sent: Sent,
    fixed: Fixed,
    state: State,
    labels: Vocabulary,
    count: int,
    scratch: Scratch,
    out: Groups,
    spelt: I32,
) -> tuple[int, bool, bool]:
    """Fill in the frame's part of `out`, and each group's spelling in `spelt`.

    Returns the `count` of the stream's labels, whether one is spelt otherwise than in the batch,
    and whether the stream may have learned something that users should be told.
    """
    seen, first = state.clock[SEEN], groups.frames[frame]
    sampled, respelt = seen < OPENING or seen * GOLDEN % 1 < SAMPLED, False
    cutting = fixed.reshapes and (sampled or fixed.any_tiled or seen < state.clock[CUT_UNTIL])
    voices.rank(state.grounds, fixed.say, fixed.anchors, scratch.say, scratch.anchors)
    voices.find_copies(state.grounds, scratch.copies)
    steadiness.rate_all(state.edges, scratch.say, out.steadiness[frame])
    for source in range(len(fixed.say)):
        scratch.extents[source, ground.BASIS] = ground.NOTHING
    for group in range(first, groups.frames[frame + 1]):
        label, start = groups.label[group], groups.starts[group]
        row = vocabulary.look_for(labels.words, count, sent.keys[label])
        if row < 0:
            spelling = sent.spellings[_spelling(groups, frame, group, lookup, sent)]
            row = vocabulary.add(labels.words, count, sent.keys[label], spelling)
            count = max(count, row + 1)
        respelt |= vocabulary.meet(labels.words, row, seen, sent.spellings[label], spelt[group])
        own = labels.numbers[row]
        _earn_label(groups, frame, group, lookup, sent, fixed, own, scratch, out)
        sure = _unbias(groups, group, fixed.bias[sent.places[label]], scratch.unbiased)
        sources = groups.source[start : start + sure]
        if cutting and join_pieces(scratch.unbiased[:sure], sources, fixed.tiled, scratch.search):
            state.clock[CUT_UNTIL] = seen + CUT_FOR
        # Boxes are compared without any of their offset, or else it would grow without end.
        _correct(group, fixed, fixed.any_measured and not sampled, own, scratch, out)
        boxes = out.boxes[start : start + sure]
        if sampled:
            nearest, steady = (scratch.closest, scratch.overlap), out.steadiness[frame]
            paired = Paired(
                groups.shape,
                boxes,
                sources,
                nearest[0],
                nearest[1],
                scratch.say,
                steady,
                scratch.copies,
            )
            pair(paired, scratch.search)
            _count_finds(
                paired, groups.values[start:], scratch.earned[group - first], state, scratch
            )
            _compare(paired, state, own, scratch)
            if fixed.any_measured:
                _correct(group, fixed, True, own, scratch, out)
    if sampled:
        ground.follow(state.grounds, scratch.extents)
        try_scales(groups, frame, state.grounds)
    opening = sent.still[frame] and seen < OPENING and _all_declare(lookup, sent.lists[frame])
    held, following = Held(state.held, state.habits), scratch.following
    weigh_silence(
        out,
        frame,
        scratch.earned,
        fixed.say,
        state.grounds,
        scratch.beyond,
        held,
        following,
        opening,
    )
    for source in range(len(fixed.say)):
        if sent.lists[frame, source] >= 0:
            persistence.move_on(held, following, source, out.shape, out.boxes, state.edges)
    state.clock[SEEN] += 1
    news = sampled and vote(out, frame, sent.keys, labels, count)
    return count, respelt, news or seen % REVIEW == OPENING


@step
def _all_declare(lookup: Lookup, lists: I32) -> bool:
    declared = True
    for names in lists:
        declared &= names < 0 or lookup.declared[names]
    return declared


@step
def _spelling(groups: Groups, frame: int, group: int, lookup: Lookup, sent: Sent) -> int:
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
def _unbias(groups: Groups, group: int, bias: F64, out: F64) -> int:
    """Take the model's bias out of a group's boxes. Counts the sure ones, which come first."""
    start, sure = groups.starts[group], 0
    for row in range(start, groups.starts[group + 1]):
        box = groups.shape.at(groups.boxes, row)
        conventions.correct(box, bias, groups.source[row], out, row - start)
        sure += groups.values[row, CONFIDENCE] >= SURE
    return min(sure, MOST_ROWS)


@step
def _correct(
    group: int, fixed: Fixed, tolerant: bool, label: F32, scratch: Scratch, out: Groups
) -> None:
    conventions.believe_offsets(label, scratch.offsets)
    if tolerant:
        conventions.tolerate(scratch.offsets, fixed.measured)
    for row in range(out.starts[group], out.starts[group + 1]):
        box = out.shape.at(scratch.unbiased, row - out.starts[group])
        if fixed.reshapes:
            conventions.correct(box, scratch.offsets, out.source[row], out.boxes, row)
        else:
            put(out.boxes, row, box)


@step
def _count_finds(
    paired: Paired, values: F64, by_label: F32, state: State, scratch: Scratch
) -> None:
    """Learn where the sources find things, from one group."""
    for row in range(len(paired.boxes)):
        source, box = paired.source[row], paired.shape.at(paired.boxes, row)
        backed, own = is_backed(paired, row), state.grounds[source]
        own[ground.CONFIRMED] += ground.UPTAKE * (backed - own[ground.CONFIRMED])
        voices.note_echo(paired, row, own)
        basis = ground.basis_of(state.grounds, source, backed)
        ground.take_in(scratch.extents, source, ground.reach_of(box, 0.0), basis)
        reach = ground.reach_of(box, ground.MARGIN)
        for other in range(len(by_label)):
            if other != source and by_label[other] and paired.say[source]:
                found, mass = paired.overlap[row, other] > BACKING_IOU, values[row, CONFIDENCE] ** 2
                ground.count_beyond(state.grounds, other, reach, found, mass)


@step
def _compare(paired: Paired, state: State, label: F32, scratch: Scratch) -> None:
    """Learn how the sources draw boxes, from one group."""
    compared, errors, shape = False, scratch.errors, paired.shape
    conventions.read_offsets(label, scratch.offsets)
    for row, source in enumerate(paired.source):
        sent = shape.at(scratch.unbiased, row)
        conventions.correct(sent, scratch.offsets, source, scratch.fitted, row)
    for row in range(len(paired.boxes)):
        box, source = paired.shape.at(paired.boxes, row), paired.source[row]
        if conventions.compare(
            paired, scratch.fitted, box.at(scratch.unbiased, row), row, label, errors
        ):
            compared |= paired.say[source] > 0
            if is_backed(paired, row):
                steadiness.measure(paired, row, errors, state.edges[source])
                persistence.offer_confirmed(
                    scratch.following, source, box, errors, state.clock[SEEN]
                )
    if compared:
        rights = scratch.by_source
        conventions.centre(paired, label, scratch.anchors, scratch.offsets, rights)


@step
def _earn_label(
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
            earned[source] = vocabulary.earn(own, source, surest, say, head_start)
            if not (modelled or own[vocabulary.FOUND]):
                earned[source] = min(earned[source], UNPROVEN)
            out.heard[group, source] |= earned[source] > 0 or head_start > 0
