"""The tracker: past frames smooth and rescore a frame's boxes, and carry unseen objects on.

It takes any method's clusters. Its motion model, and so a smoothed or carried box, is upright.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, Bools
from streamfuse.core.labels import folded
from streamfuse.core.state import Part, Setting, Streams
from streamfuse.fusion.clusters import Clusters
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.logistic import coefficients, predict
from streamfuse.fusion.plan import Plan
from streamfuse.fusion.ranking import (
    CARRIED_BOX,
    CARRIED_LABEL,
    CARRIED_QUALITY,
    CARRIED_VALUE,
    Carried,
)
from streamfuse.fusion.spaces import LabelSpace
from streamfuse.jit.kernel import kernel, step
from streamfuse.model.format import Memory
from streamfuse.shapes.box import BOX
from streamfuse.shapes.index import new_index
from streamfuse.shapes.shape import put
from streamfuse.tracking.features import (
    SEEN_FEATURES,
    UNSEEN_FEATURES,
    describe_seen,
    describe_unseen,
)
from streamfuse.tracking.matching import (
    LONGEST_UNSEEN,
    MATCHING_IOU,
    TAKEN,
    Matches,
    copy_row,
    follow_camera,
    list_boxes,
    match,
    new_matches,
    predict_tracks,
)
from streamfuse.tracking.motion import COLUMNS, LABEL, begin, box_of, lag, observe

Numbers = Sequence[int] | I64

STILL = -1  # the epoch of a frame that is not part of a video
LABEL_BITS = (1 << 24) - 1  # as many as a float32 holds
LEAST_CARRIED = 0.03  # a probability
# The rows of a timeline, which has a column a frame; ORDER lists the frames stream by stream.
# A stream's `last` frame is its EPOCH and ID.
EPOCH, ID, SLOT, ORDER = range(4)
# A carried box's row ends in its features.
CARRIED_FEATURES = CARRIED_BOX + len(BOX)


class Tuning(NamedTuple):
    seen: F64  # the coefficients for a box that a source reported
    unseen: F64  # and for a carried one
    agility: float
    waywardness: float
    rescore: Bools  # by label of the model; empty if there is no `seen`
    smooth: bool
    carry: bool
    keep_features: bool


class Tracker:
    """Remembers each stream's tracks, and its last frame.

    Tracks hold the model's label numbers, or else checksums, which outlast a batch's. With
    `keep_features`, for fitting, `features` has those of the latest clusters that were rescored,
    and 0 for the others.
    """

    def __init__(self, plan: Plan, memory: Memory, keep_features: bool = False) -> None:
        place = {label: at for at, label in enumerate(plan.labels)}
        places = [place[folded(label)] for label in plan.model_labels]
        self._tuning = Tuning(
            coefficients(memory.seen, SEEN_FEATURES),
            coefficients(memory.unseen, UNSEEN_FEATURES),
            float(memory.agility),
            float(memory.waywardness),
            plan.served_by("seen")[places] if memory.seen else np.zeros(0, np.bool_),
            memory.smooth and plan.fusion.smooth,
            plan.carries,
            keep_features,
        )
        self._modelled = bool(plan.model_labels)
        depends: tuple[Setting, ...] = "sources", "model"
        self.parts = {
            "last": Part(np.array([STILL, 0], np.int64), depends),
            "tracks": Part(np.zeros(COLUMNS, np.float32), depends, ragged=True),
        }

    def labels(self, slots: I64, streams: Streams) -> Iterator[int]:
        """Those of the streams' tracks."""
        for slot in set(slots.tolist()):
            yield from map(int, set(streams["tracks"][slot][:, LABEL].tolist()))

    def update(
        self,
        groups: Groups,
        clusters: Clusters,
        space: LabelSpace,
        slots: I64,
        ids: Numbers | None,
        epochs: Numbers | None,
        streams: Streams,
    ) -> Carried:
        """Smooth and rescore the `clusters` in place, and return the boxes that are carried."""
        timeline = np.empty((4, len(slots)), np.int64)
        timeline[EPOCH] = STILL if ids is None else 0 if epochs is None else epochs
        timeline[ID] = STILL if ids is None else ids
        timeline[SLOT], timeline[ORDER] = slots, slots.argsort(kind="stable")
        present = sorted(set(slots.tolist()))
        tracks, counts = streams.gather("tracks", present)
        numbers = space.to_model if self._modelled else space.keys & LABEL_BITS
        labels = numbers, space.from_model
        state = streams["last"], tracks, counts
        tracks, carried, spans, self.features = _update(
            groups, tuple(clusters), *labels, tuple(self._tuning), timeline, *state
        )
        streams.scatter("tracks", present, tracks, counts)
        return Carried(carried, spans)


@kernel
def _update(
    groups: Groups,
    arrays: Any,
    to_model: I32,
    from_model: I32,
    settings: Any,
    timeline: I64,
    last: I64,
    before: F32,
    counts: I64,
) -> tuple[F32, F64, I64, F64]:
    """The tracks, the fields of `Carried`, and the features that were kept.

    `before` has `counts` tracks for each stream of the timeline in turn. `counts` is updated for
    the tracks returned, and so is each slot's `last` frame.
    """
    clusters, tuning = Clusters(*arrays), Tuning(*settings)  # plain tuples are passed sooner
    rows, room = len(clusters.value), len(before) + len(clusters.value)
    pool, index = np.empty((room, COLUMNS), np.float32), new_index(BOX, room)
    matches, features = (
        new_matches(room, groups.largest),
        np.empty((groups.largest, len(SEEN_FEATURES))),
    )
    kept = np.zeros((rows if tuning.keep_features else 0, len(SEEN_FEATURES)))
    carried = np.empty((0, CARRIED_FEATURES + len(UNSEEN_FEATURES)))
    spans = np.empty((timeline.shape[1], 2), np.int64)
    read = base = count = written = 0
    stream = slot = -1
    for frame in timeline[ORDER]:
        if timeline[SLOT, frame] != slot:
            stream, slot, base = stream + 1, timeline[SLOT, frame], base + count
            count = counts[stream]
            for row in range(count):
                copy_row(before, read + row, pool, base + row)
            read += count
        tracks, first = pool[base:], written
        epoch, gap = timeline[EPOCH, frame], timeline[ID, frame] - last[slot, ID]
        follows = epoch != STILL and epoch == last[slot, EPOCH] and 0 < gap <= LONGEST_UNSEEN
        last[slot, EPOCH], last[slot, ID] = epoch, timeline[ID, frame]
        count = predict_tracks(tracks, count if follows else 0, gap, matches)
        if epoch != STILL:
            boxes = list_boxes(groups, frame, clusters, to_model, matches)
            match(tracks, count, boxes, index, matches)
            unrest = follow_camera(tracks, count, boxes, clusters.quality, matches)
            if tuning.carry:
                carried = _with_room(carried, written, count)
                written = _carry(
                    tracks, count, matches, unrest, tuning, from_model, carried, written
                )
            # A stream's first frame has no past, which is no evidence against its boxes.
            rescored = boxes if follows and len(tuning.rescore) else 0
            _describe(tracks, rescored, clusters, matches, features)
            count = _observe(tracks, count, boxes, clusters, matches, unrest, tuning)
            _rescore(rescored, features, tuning, matches, clusters, kept)
        spans[frame, 0], spans[frame, 1], counts[stream] = first, written, count
    return pool[: base + count], carried[:written], spans, kept


@kernel
def _with_room(rows: F64, used: int, more: int) -> F64:
    if used + more <= len(rows):
        return rows
    larger = np.empty((2 * (used + more), rows.shape[1]))
    for row in range(used):
        copy_row(rows, row, larger, row)
    return larger


@step
def _carry(
    tracks: F32,
    count: int,
    matches: Matches,
    unrest: float,
    tuning: Tuning,
    from_model: I32,
    out: F64,
    at: int,
) -> int:
    """Write a row for each unmatched track that is still likely enough. Returns the next row."""
    for track in range(count):
        if matches.cover[track] != TAKEN:
            put(out[:, CARRIED_BOX:], at, box_of(tracks, track))
            put(
                out[:, CARRIED_FEATURES:],
                at,
                describe_unseen(tracks, track, matches.cover[track], unrest),
            )
            probability, quality = predict(out[at, CARRIED_FEATURES:], tuning.unseen)
            out[at, CARRIED_VALUE], out[at, CARRIED_QUALITY] = probability, quality
            out[at, CARRIED_LABEL] = from_model[int(tracks[track, LABEL])]
            at += probability >= LEAST_CARRIED
    return at


@step
def _describe(tracks: F32, boxes: int, clusters: Clusters, matches: Matches, features: F64) -> None:
    for box in range(boxes):
        value, quality = clusters.value[matches.row[box]], clusters.quality[matches.row[box]]
        put(
            features,
            box,
            describe_seen(tracks, matches.track[box], matches.overlap[box], value, quality),
        )


@step
def _observe(
    tracks: F32,
    count: int,
    boxes: int,
    clusters: Clusters,
    matches: Matches,
    unrest: float,
    tuning: Tuning,
) -> int:
    """Let each box begin a track, or move its track and be smoothed by it. Counts the tracks."""
    # Where predictions miss, as from a moving car, they count for little.
    drift = tuning.agility * (10 * unrest) ** 2
    for box in range(boxes):
        row, track, seen = matches.row[box], matches.track[box], BOX.at(matches.boxes, box)
        if track < 0:
            begin(tracks, count, seen, matches.label[box], clusters.quality[row])
            count += 1
        else:
            own = drift + tuning.waywardness * lag(tracks, track, seen)
            observe(tracks, track, seen, clusters.quality[row], matches.overlap[box], own)
            # A huge box's jitter can shift every track as a camera would, far from its object.
            if tuning.smooth and box_of(tracks, track).similarity(seen) > MATCHING_IOU:
                put(clusters.boxes, row, box_of(tracks, track))
    return count


@step
def _rescore(
    boxes: int, features: F64, tuning: Tuning, matches: Matches, clusters: Clusters, kept: F64
) -> None:
    for box in range(boxes):
        if not tuning.rescore[matches.label[box]]:
            continue
        row, (probability, quality) = matches.row[box], predict(features[box], tuning.seen)
        # The value last, since a method that is not graded has one array for both.
        clusters.quality[row], clusters.value[row] = quality, probability
        if tuning.keep_features:
            copy_row(features, box, kept, row)
