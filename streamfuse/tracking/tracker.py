"""The tracker: follows each object from frame to frame, and gives it an id and a velocity.

Past frames may also smooth and rescore a frame's boxes, and carry unseen objects on. It takes any
method's clusters. Its motion model, and so a smoothed or carried box, is upright.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, Bools
from streamfuse.core.labels import folded
from streamfuse.core.state import Part, Streams
from streamfuse.core.timeline import EPOCH, ID, ORDER, SLOT, STILL
from streamfuse.fusion.clusters import Clusters
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.logistic import coefficients, predict
from streamfuse.fusion.plan import Plan
from streamfuse.fusion.ranking import (
    CARRIED_BOX,
    CARRIED_LABEL,
    CARRIED_QUALITY,
    CARRIED_TRACK,
    CARRIED_VALUE,
    MOTION,
    TRACK_ID,
    VELOCITY,
    Tracked,
    score_of,
)
from streamfuse.fusion.spaces import LabelSpace, checksums, short_keys
from streamfuse.jit.kernel import kernel, step
from streamfuse.model.curves import Curves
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
from streamfuse.tracking.identity import NO_ID, give_id, id_of, identify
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
from streamfuse.tracking.motion import (
    COLUMNS,
    KEY,
    LABEL,
    SPEED_X,
    SPEED_Y,
    begin,
    box_of,
    lag,
    observe,
)

LEAST_CARRIED = 0.03  # a probability
# A stream's `last` frame is its EPOCH and ID. Then come the STEP by which its frame ids rise, and
# how many track ids it has ISSUED.
STEP, ISSUED = 2, 3
# A carried box's row ends in its features.
CARRIED_FEATURES = CARRIED_BOX + len(BOX)
# For a method whose boxes and scores are published as they are.
ONLY_IDS = Memory(agility=0.7, smooth=False, waywardness=2.0)


class Tuning(NamedTuple):
    seen: F64  # the coefficients for a box that a source reported
    unseen: F64  # and for a carried one
    agility: float
    waywardness: float
    rescore: Bools  # by label of the model; empty if there is no `seen`
    smooth: bool
    carry: bool
    keep_features: bool


class Labels(NamedTuple):
    """From the batch's `LabelSpace`."""

    keys: I32
    to_model: I32
    from_model: I32
    calibration: I32


class Tracker:
    """Remembers each stream's tracks, and its last frame.

    With `keep_features`, for fitting, `features` has those of the latest clusters that were
    rescored, and 0 for the others.
    """

    def __init__(self, plan: Plan, memory: Memory | None, keep_features: bool = False) -> None:
        memory, keys = memory or ONLY_IDS, list(map(folded, plan.model_labels))
        place = {label: at for at, label in enumerate(plan.labels)}
        places = [place[label] for label in keys]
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
        self._curves, self._model_keys = plan.curves, short_keys(checksums(keys))
        track = np.zeros(COLUMNS, np.float32)
        track[KEY] = -1
        # Ids must outlast any change of the settings.
        self.parts = {
            "last": Part(np.array([STILL, 0, 1, 0], np.int64), ()),
            "tracks": Part(track, (), ragged=True),
        }

    def labels(self, slots: I64, streams: Streams) -> Iterator[int]:
        """Those of the model that the streams' tracks have."""
        for slot in set(slots.tolist()):
            yield from map(int, set(streams["tracks"][slot][:, LABEL].tolist()) - {-1})

    def take_up(self, streams: Streams, slot: int, other_model: bool) -> None:
        """Fit restored tracks to this model's labels."""
        tracks, keys = streams["tracks"][slot], self._model_keys
        # Stored tracks of format 1 have only their model's number for a label.
        numbered = (tracks[:, KEY] < 0) & (tracks[:, LABEL] < len(keys)) & (not other_model)
        tracks[numbered, KEY] = keys[tracks[numbered, LABEL].astype(np.int64)]
        number = {key: at for at, key in enumerate(keys.tolist())}
        tracks[:, LABEL] = [number.get(key, -1) for key in tracks[:, KEY].tolist()]

    def next_id(self, streams: Streams, slot: int) -> int:
        return int(streams["last"][slot, ISSUED]) + 1

    def renumber(self, streams: Streams, slot: int, ids: Mapping[int, int], next_id: int) -> None:
        tracks, last = streams["tracks"][slot], streams["last"][slot]
        for row in range(len(tracks)):
            give_id(tracks, row, ids.get(number := id_of(tracks, row), number))
        last[ISSUED] = max(last[ISSUED], next_id - 1, *ids.values())

    def update(
        self, groups: Groups, clusters: Clusters, space: LabelSpace, timeline: I64, streams: Streams
    ) -> Tracked:
        """Smooths and rescores the `clusters` in place."""
        present = sorted(set(timeline[SLOT].tolist()))
        tracks, counts = streams.gather("tracks", present)
        labels = space.short_keys, space.to_model, space.from_model, space.calibration
        fixed, state = (tuple(self._tuning), self._curves), (streams["last"], tracks, counts)
        tracks, motion, carried, spans, self.features = _update(
            groups, tuple(clusters), labels, *fixed, timeline, *state
        )
        streams.scatter("tracks", present, tracks, counts)
        return Tracked(motion, carried, spans)


@kernel
def _update(
    groups: Groups,
    arrays: Any,
    tables: Any,
    settings: Any,
    curves: Curves,
    timeline: I64,
    last: I64,
    before: F32,
    counts: I64,
) -> tuple[F32, F64, F64, I64, F64]:
    """The tracks, the fields of `Tracked`, and the features that were kept.

    `before` has `counts` tracks for each stream of the timeline in turn. `counts` is updated for
    the tracks returned, and so is each slot's `last` frame.
    """
    # Plain tuples are passed sooner.
    clusters, labels, tuning = Clusters(*arrays), Labels(*tables), Tuning(*settings)
    rows, room = len(clusters.value), len(before) + len(clusters.value)
    pool, index = np.empty((room, COLUMNS), np.float32), new_index(BOX, room)
    matches, features = (
        new_matches(room, groups.largest),
        np.empty((groups.largest, len(SEEN_FEATURES))),
    )
    kept = np.zeros((rows if tuning.keep_features else 0, len(SEEN_FEATURES)))
    carried = np.empty((0, CARRIED_FEATURES + len(UNSEEN_FEATURES)))
    motion, spans = np.zeros((rows, MOTION)), np.empty((timeline.shape[1], 2), np.int64)
    for row in range(rows):
        motion[row, TRACK_ID] = NO_ID
    read = base = count = written = 0
    stream = slot = -1
    for frame in timeline[ORDER]:
        if timeline[SLOT, frame] != slot:
            stream, slot, base = stream + 1, timeline[SLOT, frame], base + count
            count = counts[stream]
            for row in range(count):
                copy_row(before, read + row, pool, base + row)
            read += count
        tracks, own, first = pool[base:], last[slot], written
        gap = _move_on(own, timeline[EPOCH, frame], timeline[ID, frame])
        count = predict_tracks(tracks, count if gap else 0, gap / max(own[STEP], 1), matches)
        if own[EPOCH] != STILL:
            boxes = list_boxes(groups, frame, clusters, matches)
            match(tracks, count, boxes, labels.keys, index, matches)
            unrest = follow_camera(tracks, count, boxes, clusters.quality, matches)
            # Frames whose ids lie far apart may be samples, which say little of each other.
            near = 0 < gap <= LONGEST_UNSEEN
            if tuning.carry and near:
                carried = _with_room(carried, written, count)
                written = _carry(
                    tracks, count, matches, unrest, tuning, labels, curves, own, carried, written
                )
            # A stream's first frame has no past, which is no evidence against its boxes.
            rescored = boxes if near and len(tuning.rescore) else 0
            _describe(tracks, rescored, clusters, matches, features)
            count = _observe(tracks, count, boxes, clusters, matches, unrest, tuning, labels, near)
            _rescore(rescored, features, tuning, labels, matches, clusters, kept)
            for box in range(boxes):
                row, curve = matches.row[box], labels.calibration[matches.label[box]]
                score = score_of(clusters.value[row], curves, curve)
                _publish(tracks, matches.track[box], score, own, motion[row])
        spans[frame, 0], spans[frame, 1], counts[stream] = first, written, count
    return pool[: base + count], motion, carried[:written], spans, kept


@step
def _move_on(last: I64, epoch: int, frame: int) -> int:
    """By how much the frame id has risen; or 0 if the frame does not follow on from the `last`."""
    gap = frame - last[ID] if epoch != STILL and epoch == last[EPOCH] and frame > last[ID] else 0
    last[EPOCH], last[ID] = epoch, frame
    last[STEP] = min(last[STEP], gap) if last[STEP] else gap
    if gap // LONGEST_UNSEEN > last[STEP] or gap < 0:
        gap = last[STEP] = 0
    return gap


@step
def _publish(tracks: F32, track: int, score: float, last: I64, motion: F64) -> None:
    motion[TRACK_ID] = identify(tracks, track, score, last[ISSUED:])
    motion[VELOCITY] = tracks[track, SPEED_X] / max(last[STEP], 1)
    motion[VELOCITY + 1] = tracks[track, SPEED_Y] / max(last[STEP], 1)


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
    labels: Labels,
    curves: Curves,
    last: I64,
    out: F64,
    at: int,
) -> int:
    """Write a row for each unmatched track that is still likely enough. Returns the next row."""
    for track in range(count):
        if matches.cover[track] != TAKEN and tracks[track, LABEL] >= 0:
            put(out[:, CARRIED_BOX:], at, box_of(tracks, track))
            put(
                out[:, CARRIED_FEATURES:],
                at,
                describe_unseen(tracks, track, matches.cover[track], unrest),
            )
            probability, quality = predict(out[at, CARRIED_FEATURES:], tuning.unseen)
            out[at, CARRIED_VALUE], out[at, CARRIED_QUALITY] = probability, quality
            out[at, CARRIED_LABEL] = label = labels.from_model[int(tracks[track, LABEL])]
            # An object gets its id when it is seen.
            score = score_of(probability, curves, labels.calibration[label])
            score *= id_of(tracks, track) != NO_ID
            _publish(tracks, track, score, last, out[at, CARRIED_TRACK:])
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
    labels: Labels,
    near: bool,
) -> int:
    """Let each box begin a track, or move its track and be smoothed by it. Counts the tracks."""
    # Where predictions miss, as from a moving car, they count for little.
    drift = tuning.agility * (10 * unrest) ** 2
    for box in range(boxes):
        row, track, seen = matches.row[box], matches.track[box], BOX.at(matches.boxes, box)
        if track < 0:
            begin(tracks, count, seen, labels.keys[matches.label[box]], clusters.quality[row])
            tracks[count, LABEL], matches.track[box] = labels.to_model[matches.label[box]], count
            count += 1
        else:
            own = drift + tuning.waywardness * lag(tracks, track, seen)
            observe(tracks, track, seen, clusters.quality[row], matches.overlap[box], own)
            # A huge box's jitter can shift every track as a camera would, far from its object.
            if tuning.smooth and near and box_of(tracks, track).similarity(seen) > MATCHING_IOU:
                put(clusters.boxes, row, box_of(tracks, track))
    return count


@step
def _rescore(
    boxes: int,
    features: F64,
    tuning: Tuning,
    labels: Labels,
    matches: Matches,
    clusters: Clusters,
    kept: F64,
) -> None:
    for box in range(boxes):
        label = labels.to_model[matches.label[box]]
        if label < 0 or not tuning.rescore[label]:
            continue
        row, (probability, quality) = matches.row[box], predict(features[box], tuning.seen)
        # The value last, since a method that is not graded has one array for both.
        clusters.quality[row], clusters.value[row] = quality, probability
        if tuning.keep_features:
            copy_row(features, box, kept, row)
