"""The stage between calibration and weighing: each stream learns what its sources are like."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I32, I64
from streamfuse.core.batch import Batch
from streamfuse.core.state import Part, Setting, Streams
from streamfuse.core.timeline import ORDER, SLOT, slots_in
from streamfuse.fusion.groups import Groups, Lookup
from streamfuse.fusion.plan import Plan
from streamfuse.fusion.spaces import LabelSpace
from streamfuse.jit.kernel import kernel
from streamfuse.learning import ground, strangers
from streamfuse.learning.frames import learn_frame
from streamfuse.learning.persistence import fresh_held
from streamfuse.learning.steadiness import fresh_edges
from streamfuse.learning.vocabulary import MOST_LABELS, Vocabulary, width
from streamfuse.learning.workspace import CLOCKS, Fixed, Sent, State, new_scratch

# A source with less than this share of the greatest weight teaches the others nothing.
LEAST_WEIGHT = 0.02
# The names that checkpoints give the fields of `State`.
STORED = "clock", "grounds", "edges", "held", "habits", "records"


class Learned(NamedTuple):
    groups: Groups  # with corrected boxes, and what each source's silence has earned
    spellings: I32 | None  # by group: as its stream has it; None if all are as in the batch
    notable: Sequence[int]  # the frames after which their streams may have something to tell


class Learner:
    def __init__(self, plan: Plan) -> None:
        options, numbers = list(plan.sources.values()), len(plan.shape)
        weights = np.array([0 if source.shadow else source.weight for source in options])
        say = (weights > LEAST_WEIGHT * weights.max(initial=0)).astype(np.float64)
        tiled = np.array([source.tiled for source in options], np.bool_)
        reference = np.array([source.reference for source in options], np.bool_)
        modelled = [fitted is not None for fitted in plan.modelled]
        anchors = say * (1 + np.array(modelled) + 2 * reference)
        shaping = plan.shape_name != "floor", plan.shape_name == "box"
        measured = np.array([bool(fitted and fitted.edges) for fitted in plan.modelled], np.bool_)
        measured &= plan.fit.ap is not None  # which takes a truth
        # The sides of a turned box are often guessed, so only a plain difference is a convention.
        measured |= plan.shape_name != "box"
        from_model = _model_bias(plan), measured, bool(measured.any())
        self._fixed = tuple(Fixed(say, anchors, tiled, bool(tiled.any()), *from_model, *shaping))
        clock = np.zeros(CLOCKS, np.int64)
        grounds = np.zeros((len(options), ground.COLUMNS))
        edges, records = (
            fresh_edges(len(options), numbers),
            np.zeros((len(options), strangers.COLUMNS)),
        )
        fresh = State(clock, grounds, edges, *fresh_held(modelled, numbers), records)
        # Another model changes the confidences and the bias from which all this was learned.
        depends: tuple[Setting, ...] = "sources", "model"
        self.parts = {
            name: Part(np.asarray(array), depends)
            for name, array in zip(STORED, fresh, strict=True)
        }
        row = np.zeros(width(len(options), numbers), np.int32)
        self.parts["vocabulary"] = Part(row, depends, ragged=True)

    def learn(
        self, batch: Batch, space: LabelSpace, groups: Groups, timeline: I64, streams: Streams
    ) -> Learned:
        """What a stream knows is applied to every frame, but only the settled add to it."""
        present = slots_in(timeline)
        labels, counts = streams.gather("vocabulary", present)
        labelling = space.places, space.keys, space.spellings
        sent = batch.labels, batch.offsets, batch.by_frame["list"], *labelling, timeline
        tables, states = (tuple(space.lookup), sent, self._fixed), streams.of(STORED)
        fields, labels, spellings, notable = _learn(tuple(groups), *tables, states, labels, counts)
        streams.scatter("vocabulary", present, labels, counts)
        boxes, heard, earned, steadiness = fields
        groups = groups._replace(boxes=boxes, heard=heard, earned=earned, steadiness=steadiness)
        return Learned(groups, spellings, () if notable is None else notable.tolist())


def _model_bias(plan: Plan) -> F64:
    bias = np.zeros((len(plan.labels), len(plan.sources), len(plan.shape)))
    for source, fitted in enumerate(plan.modelled):
        if fitted and fitted.pooled_edges and plan.fit.unbias:
            bias[:, source] = [
                each.bias for each in plan.by_place(fitted.edges, fitted.pooled_edges)
            ]
    return bias


@kernel
def _learn(
    given: Any, tables: Any, arrays: Any, settings: Any, states: Any, before: I32, counts: I64
) -> tuple[Any, I32, I32 | None, I64 | None]:
    """The fields of `Groups` that are new, the streams' labels, and the rest of `Learned`.

    `before` has `counts` labels for each stream in turn. `counts` is updated for those returned.
    """
    lookup, sent, fixed = Lookup(*tables), Sent(*arrays), Fixed(*settings)  # passed sooner plain
    groups, frames, sources = Groups(*given), len(sent.lists), len(fixed.say)
    out = Groups(
        np.empty(groups.boxes.shape),
        groups.values,
        groups.source,
        groups.position,
        groups.starts,
        groups.label,
        np.empty(groups.heard.shape, np.bool_),
        groups.frames,
        groups.largest,
        groups.views,
        np.empty((len(groups.source), sources), np.float32),
        np.empty((frames, sources, len(groups.shape))),
        groups.ages,
        groups.shape,
    )
    room = len(before) + min(len(groups.label), len(counts) * min(len(sent.keys), MOST_LABELS))
    pool = np.empty((room, before.shape[1]), np.int32)
    numbers, scratch = pool.view(np.float32), new_scratch(groups.shape, groups.largest, sources)
    spelt, notable = (
        np.empty((len(groups.label), sent.spellings.shape[1]), np.int32),
        np.empty(frames, np.int64),
    )
    clock, grounds, edges, held, habits, records = states
    read = base = count = noted = 0
    stream = slot = -1
    respelt = False
    for frame in sent.timeline[ORDER]:
        if sent.timeline[SLOT, frame] != slot:
            stream, slot, base = stream + 1, sent.timeline[SLOT, frame], base + count
            count = counts[stream]
            for row in range(count):
                for column in range(pool.shape[1]):
                    pool[base + row, column] = before[read + row, column]
            read += count
        state = State(
            clock[slot], grounds[slot], edges[slot], held[slot], habits[slot], records[slot]
        )
        labels = Vocabulary(pool[base:], numbers[base:])
        count, differs, news = learn_frame(
            groups, frame, lookup, sent, fixed, state, labels, count, scratch, out, spelt
        )
        counts[stream], respelt, notable[noted] = count, respelt or differs, frame
        noted += news
    new = out.boxes, out.heard, out.earned, out.steadiness
    return new, pool[: base + count], spelt if respelt else None, notable[:noted] if noted else None
