"""Learns from one group's paired boxes: where each source finds things, and how it draws them."""

from streamfuse.core.arrays import F32, F64
from streamfuse.fusion.groups import CONFIDENCE
from streamfuse.jit.kernel import step
from streamfuse.learning import (
    conventions,
    ground,
    persistence,
    steadiness,
    strangers,
    voices,
)
from streamfuse.learning.partners import (
    BACKING_IOU,
    Paired,
    is_backed,
)
from streamfuse.learning.workspace import SEEN, Scratch, State


@step
def count_finds(
    paired: Paired, values: F64, by_label: F32, alone: bool, state: State, scratch: Scratch
) -> None:
    """Learn where the sources find things, from one group. It may be of a source `alone`."""
    for row in range(len(paired.boxes)):
        source, box = paired.source[row], paired.shape.at(paired.boxes, row)
        backed, own = is_backed(paired, row), state.grounds[source]
        if not alone:
            own[ground.CONFIRMED] += ground.UPTAKE * (backed - own[ground.CONFIRMED])
            voices.note_echo(paired, row, own)
        mass = values[row, CONFIDENCE] ** 2
        strangers.enter(paired, row, mass, backed, by_label, state.records)
        basis = ground.basis_of(state.grounds, source, backed)
        ground.take_in(scratch.extents, source, ground.reach_of(box, 0.0), basis)
        reach = ground.reach_of(box, ground.MARGIN)
        for other in range(len(by_label)):
            if other != source and by_label[other] and paired.say[source]:
                found = paired.overlap[row, other] > BACKING_IOU
                ground.count_beyond(state.grounds, other, reach, found, mass)


@step
def compare_boxes(paired: Paired, state: State, label: F32, scratch: Scratch) -> None:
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
