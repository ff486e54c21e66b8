"""Takes one frame into what its stream knows, and applies that knowledge to the frame."""

from streamfuse.core.arrays import F32, F64, I32
from streamfuse.core.timeline import EPOCH, SETTLED, STILL
from streamfuse.fusion.groups import CONFIDENCE, Groups, Lookup
from streamfuse.jit.kernel import step
from streamfuse.learning import (
    conventions,
    ground,
    persistence,
    steadiness,
    strangers,
    vocabulary,
    voices,
)
from streamfuse.learning.comparing import compare_boxes, count_finds
from streamfuse.learning.labels import all_declare, choose_spelling, earn_label, is_fused
from streamfuse.learning.partners import (
    MOST_ROWS,
    SURE,
    Paired,
    pair,
)
from streamfuse.learning.persistence import GOLDEN, Held
from streamfuse.learning.pieces import join_pieces
from streamfuse.learning.rescaling import try_scales
from streamfuse.learning.silence import weigh_silence
from streamfuse.learning.synonyms import vote
from streamfuse.learning.vocabulary import AGE, Vocabulary
from streamfuse.learning.workspace import CUT_UNTIL, PRESENT, SEEN, Fixed, Scratch, Sent, State
from streamfuse.shapes.shape import put

# Boxes are compared across sources in this share of the frames, and in each of the first
# of a stream or of a label.
SAMPLED, OPENING = 0.25, 32
# Pieces of cut boxes are looked for in this share.
SEARCHED = 0.06
# Each cut box has every frame searched for so much longer, up to a limit. The search is
# costly, and in a crowd some boxes look like pieces by chance.
CUT_FOR, LONGEST_CUT = 8, 3000
# What a stream has learned is looked over once in so many frames.
REVIEW = 2048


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
    teaches, respelt = sent.timeline[SETTLED, frame] > 0, False
    present = 0
    for names in sent.lists[frame]:
        present += names >= 0
    # A slow source's frames are too few to pass over.
    returns = present > state.clock[PRESENT]
    sampled = teaches and (seen < OPENING or returns or seen * GOLDEN % 1 < SAMPLED)
    searched = teaches and (seen < OPENING or returns or seen * GOLDEN % 1 < SEARCHED)
    cutting = fixed.upright and (searched or fixed.any_tiled or seen < state.clock[CUT_UNTIL])
    voices.rank(state.grounds, fixed.say, fixed.anchors, scratch.say, scratch.anchors)
    voices.find_copies(state.grounds, scratch.copies)
    steadiness.rate_all(state.edges, scratch.say, out.steadiness[frame])
    for source in range(len(fixed.say)):
        scratch.extents[source, ground.BASIS] = ground.NOTHING
        scratch.meeting[source] = strangers.meeting(state.records[source])
    for group in range(first, groups.frames[frame + 1]):
        label, start = groups.label[group], groups.starts[group]
        row = vocabulary.look_for(labels.words, count, sent.keys[label])
        if row < 0:
            spelling = sent.spellings[choose_spelling(groups, frame, group, lookup, sent)]
            row = vocabulary.add(labels.words, count, sent.keys[label], spelling)
            count = max(count, row + 1)
        respelt |= vocabulary.meet(labels.words, row, seen, sent.spellings[label], spelt[group])
        young = teaches and labels.words[row, AGE] < OPENING and is_fused(groups, group, fixed.say)
        labels.words[row, AGE] += young
        own, compared = labels.numbers[row], sampled or young
        earn_label(groups, frame, group, lookup, sent, fixed, own, scratch, out)
        sure = _unbias(groups, group, fixed.bias[sent.places[label]], scratch.unbiased)
        sources = groups.source[start : start + sure]
        if cutting and join_pieces(scratch.unbiased[:sure], sources, fixed.tiled, scratch.search):
            left = max(state.clock[CUT_UNTIL] - seen, 0)
            state.clock[CUT_UNTIL] = seen + min(left + CUT_FOR * teaches, LONGEST_CUT)
        # Boxes are compared without any of their offset, or else it would grow without end.
        _correct(group, fixed, fixed.any_measured and not compared, own, scratch, out)
        boxes = out.boxes[start : start + sure]
        if compared:
            paired = Paired(
                groups.shape,
                boxes,
                sources,
                scratch.closest,
                scratch.overlap,
                scratch.say,
                out.steadiness[frame],
                scratch.copies,
            )
            pair(paired, scratch.search)
            knows = scratch.earned[group - first]
            count_finds(paired, groups.values[start:], knows, present < 2, state, scratch)
            compare_boxes(paired, state, own, scratch)
            if fixed.any_measured:
                _correct(group, fixed, True, own, scratch, out)
    if sampled:
        ground.follow(state.grounds, scratch.extents)
        try_scales(groups, frame, state.grounds)
    still = sent.timeline[EPOCH, frame] == STILL
    opening = still and seen < OPENING and all_declare(lookup, sent.lists[frame])
    held, following = Held(state.held, state.habits), scratch.following
    strangers.find(state.records, state.habits, fixed.say, scratch.strangers)
    weigh_silence(
        out,
        frame,
        scratch.earned,
        fixed.say,
        state.grounds,
        scratch.beyond,
        held,
        following,
        state.records,
        scratch.strangers,
        opening,
        teaches,
    )
    if not teaches:
        following.overlap[:] = 0.0
        return count, respelt, False
    for source in range(len(fixed.say)):
        if sent.lists[frame, source] >= 0:
            persistence.move_on(held, following, source, out.shape, out.boxes, state.edges)
    state.clock[SEEN], state.clock[PRESENT] = seen + 1, present
    news = sampled and vote(out, frame, sent.keys, labels, count)
    return count, respelt, news or seen % REVIEW == OPENING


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
    group: int,
    fixed: Fixed,
    tolerant: bool,
    label: F32,
    scratch: Scratch,
    out: Groups,
) -> None:
    conventions.believe_offsets(label, scratch.meeting, scratch.offsets)
    if tolerant:
        conventions.tolerate(scratch.offsets, fixed.measured)
    for row in range(out.starts[group], out.starts[group + 1]):
        box = out.shape.at(scratch.unbiased, row - out.starts[group])
        if fixed.reshapes:
            conventions.correct(box, scratch.offsets, out.source[row], out.boxes, row)
        else:
            put(out.boxes, row, box)
