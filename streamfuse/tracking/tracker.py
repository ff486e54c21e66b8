"""Temporal memory: past frames smooth and rescore a frame's boxes, and carry unseen objects on."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64
from streamfuse.fusion.clusters import DISCARDED, Clusters
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.logistic import log_odds, predict
from streamfuse.fusion.ranking import CARRIED_COLUMNS, Carried
from streamfuse.jit.kernel import kernel, step
from streamfuse.shapes.box import BOX
from streamfuse.shapes.index import Index, full_tree, new_index, overlapping_pairs
from streamfuse.tracking.motion import (
    COLUMNS,
    HEIGHT,
    LABEL,
    MISFIT,
    SEEN,
    SPEED_X,
    SPEED_Y,
    STRENGTH,
    UNSEEN,
    WIDTH,
    X,
    Y,
    advance,
    begin,
    box_of,
    observe,
)

STILL = -1  # the epoch of a frame that is not part of a video
LONGEST_UNSEEN = 40
# A box of lower quality is left as it is, so the boxes of a distrusted source stay at the bottom.
LEAST_QUALITY = 0.05
LEAST_CARRIED = 0.03  # a probability
MATCHING_IOU = 0.45
# The camera is taken to stand still, on the word of this many sure tracks.
STILL_CAMERA = 2.0

SEEN_FEATURES = (
    "constant",
    "probability",
    "quality",
    "matched",
    "overlap",
    "strength",
    "age",
    "misfit",
    "gap",
)
UNSEEN_FEATURES = (
    "constant",
    "strength",
    "age",
    "misfit",
    "gap",
    "travel",
    "cover",
    "cover squared",
    "unrest",
    "unrest x gap",
)
UNSEEN_COUNT = len(UNSEEN_FEATURES)


class Recall(NamedTuple):
    """How memory is used. Tracks hold the model's label numbers, which outlast a batch's."""

    to_model: I32  # by the batch's label, or -1
    to_batch: I32  # by the model's label
    seen: F64  # the coefficients for a box that a source reported
    unseen: F64  # and for a carried one
    agility: float
    rescore: bool
    smooth: bool
    carry: bool


class Timeline(NamedTuple):
    """By frame, but for `order`, which lists the frames stream by stream."""

    order: I64
    slots: I64
    epochs: I64
    ids: I64


class Scratch(NamedTuple):
    predicted: F64  # by track
    cover: F64  # by track: its most overlap with a box of this frame, or -1 once it has matched
    seen: F64  # by box: its edges
    pairs: I64  # by box: its row of the clusters, its label in the model, and its track or -1
    overlaps: F64  # by box: with its track


@kernel
def remember(
    groups: Groups,
    clusters: Clusters,
    quality: F64,
    recall: Recall,
    timeline: Timeline,
    last: I64,
    before: F32,
    counts: I64,
    features: F64,
) -> tuple[F32, Carried]:
    """Change `clusters` and `quality` in place, and return the tracks and the carried boxes.

    `before` has `counts` tracks for each stream of the timeline in turn. `counts` is updated for
    the tracks returned, and so is `last`, each slot's epoch and frame id. `features` is as in
    `evidence`.
    """
    room, frames = len(before) + len(quality), len(timeline.order)
    pool, index = np.empty((room, COLUMNS), np.float32), new_index(BOX, room)
    pairs, overlaps = np.empty((groups.largest, 3), np.int64), np.empty(groups.largest)
    scratch = Scratch(
        np.empty((room, 4)), np.empty(room), np.empty((groups.largest, 4)), pairs, overlaps
    )
    carried, spans = np.empty((0, UNSEEN_COUNT + CARRIED_COLUMNS)), np.empty((frames, 2), np.int64)
    read = base = count = written = 0
    stream = slot = -1
    for frame in timeline.order:
        if timeline.slots[frame] != slot:
            stream, slot, base = stream + 1, timeline.slots[frame], base + count
            count = counts[stream]
            for row in range(count):
                _copy(before, read + row, pool, base + row)
            read += count
        tracks, epoch = pool[base:], timeline.epochs[frame]
        gap = timeline.ids[frame] - last[slot, 1]
        follows = epoch != STILL and epoch == last[slot, 0] and 0 < gap <= LONGEST_UNSEEN
        last[slot, 0], last[slot, 1] = epoch, timeline.ids[frame]
        count = _advance_all(tracks, count if follows else 0, gap, scratch)
        spans[frame, 0] = written
        if epoch != STILL:
            boxes = _match(groups, frame, clusters, quality, recall, tracks, count, scratch, index)
            unrest = _follow_camera(clusters.boxes, quality, boxes, tracks, count, scratch)
            if recall.carry:
                if written + count > len(carried):
                    larger = np.empty((2 * (written + count), carried.shape[1]))
                    for row in range(written):
                        _copy(carried, row, larger, row)
                    carried = larger
                written = _carry(tracks, count, scratch.cover, unrest, recall, carried, written)
            count = _update(
                clusters, quality, boxes, tracks, count, scratch, unrest, recall, follows, features
            )
        spans[frame, 1], counts[stream] = written, count
    return pool[: base + count], Carried(carried[:written], spans)


@step
def _copy(source: F32 | F64, row: int, target: F32 | F64, to: int) -> None:
    for column in range(source.shape[1]):
        target[to, column] = source[row, column]


@step
def _advance_all(tracks: F32, count: int, gap: int, scratch: Scratch) -> int:
    """Move the tracks on to this frame, and drop those that have been unseen for too long."""
    for row in range(count - 1, -1, -1):
        # An object that was barely seen is soon forgotten.
        patient = tracks[row, UNSEEN] <= 1 + 4 * tracks[row, SEEN] * tracks[row, STRENGTH]
        advance(tracks, row, float(gap))
        box = box_of(tracks, row)
        for edge in range(4):
            scratch.predicted[row, edge] = box[edge]
        scratch.cover[row] = 0.0
        # A box at the limits of float32 may have overflowed, or lost its area.
        sound = 0 < (box[2] - box[0]) * (box[3] - box[1]) < np.inf
        if not (patient & sound & (tracks[row, UNSEEN] <= LONGEST_UNSEEN)):
            count -= 1
            _copy(tracks, count, tracks, row)
            _copy(scratch.predicted, count, scratch.predicted, row)
    return count


@step
def _match(
    groups: Groups,
    frame: int,
    clusters: Clusters,
    quality: F64,
    recall: Recall,
    tracks: F32,
    count: int,
    scratch: Scratch,
    index: Index,
) -> int:
    """Give each box, surest first, the free track that suits it best. Returns how many boxes."""
    predicted, cover, seen, pairs, overlaps = scratch
    boxes = done = 0
    for group in range(groups.frames[frame], groups.frames[frame + 1]):
        label = recall.to_model[groups.label[group]]
        for row in range(groups.starts[group], groups.starts[group + 1]):
            if label < 0 or clusters.value[row] == DISCARDED:
                break
            pairs[boxes, 0], pairs[boxes, 1], pairs[boxes, 2] = row, label, -1
            _copy(clusters.boxes, row, seen, boxes)
            overlaps[boxes] = 0.0
            boxes += quality[row] >= LEAST_QUALITY
    tree = full_tree(index, predicted[:count], MATCHING_IOU, boxes)
    while done < boxes:
        done, found = overlapping_pairs(index, tree, predicted[:count], seen[:boxes], done, False)
        best, most, closest = -1, 0.0, 0.0
        for at in range(found):
            box, track, overlap = index.asked[at], index.found[at], index.ious[at]
            free = (tracks[track, LABEL] == pairs[box, 1]) & (cover[track] >= 0)
            cover[track] = max(cover[track], overlap if free else -1.0)
            suits = free * overlap * (1 + tracks[track, STRENGTH])
            if suits > most or (suits == most and track < best):
                best, most, closest = track, suits, overlap
            if at + 1 == found or index.asked[at + 1] != box:
                if best >= 0:
                    pairs[box, 2], overlaps[box], cover[best] = best, closest, -1.0
                best, most = -1, 0.0
    return boxes


@step
def _follow_camera(
    fused: F64, quality: F64, boxes: int, tracks: F32, count: int, scratch: Scratch
) -> float:
    """Shift all tracks by what the matched ones missed in common. Returns their mean misfit."""
    across = down = total = misfit = 0.0
    for at in range(boxes):
        row, track = scratch.pairs[at, 0], scratch.pairs[at, 2]
        if track >= 0:
            weight = quality[row] * tracks[track, STRENGTH] / tracks[track, UNSEEN]
            across += weight * ((fused[row, 0] + fused[row, 2]) / 2 - tracks[track, X])
            down += weight * ((fused[row, 1] + fused[row, 3]) / 2 - tracks[track, Y])
            misfit += weight * (1 - scratch.overlaps[at])
            total += weight
    for track in range(count):
        tracks[track, X] += across / (total + STILL_CAMERA)
        tracks[track, Y] += down / (total + STILL_CAMERA)
    return (misfit + 0.02) / (total + 0.1)


@step
def _carry(
    tracks: F32, count: int, cover: F64, unrest: float, recall: Recall, out: F64, at: int
) -> int:
    """Write a row for each unmatched track that is still likely enough. Returns the next row."""
    for track in range(count):
        if cover[track] < 0:
            continue
        gap = np.log(float(tracks[track, UNSEEN]))
        speed = abs(tracks[track, SPEED_X]) / tracks[track, WIDTH]
        speed += abs(tracks[track, SPEED_Y]) / tracks[track, HEIGHT]
        out[at, 0], out[at, 1] = 1.0, log_odds(float(tracks[track, STRENGTH]))
        out[at, 2], out[at, 3] = np.log(float(tracks[track, SEEN])), 10 * tracks[track, MISFIT]
        out[at, 4], out[at, 5] = gap, np.sqrt(speed * float(tracks[track, UNSEEN]))
        out[at, 6], out[at, 7] = cover[track], cover[track] ** 2
        out[at, 8], out[at, 9] = 10 * unrest, 10 * unrest * gap
        probability, quality = predict(out[at], recall.unseen)
        box = box_of(tracks, track)
        for edge in range(4):
            out[at, UNSEEN_COUNT + edge] = box[edge]
        out[at, -3], out[at, -2] = probability, quality
        out[at, -1] = recall.to_batch[int(tracks[track, LABEL])]
        at += probability >= LEAST_CARRIED
    return at


@step
def _update(
    clusters: Clusters,
    quality: F64,
    boxes: int,
    tracks: F32,
    count: int,
    scratch: Scratch,
    unrest: float,
    recall: Recall,
    follows: bool,
    features: F64,
) -> int:
    """Let each box update or begin a track, then smooth and rescore it. Returns the tracks."""
    for box in range(boxes):
        row, label, track = scratch.pairs[box, 0], scratch.pairs[box, 1], scratch.pairs[box, 2]
        at, overlap = row if len(features) > 1 else 0, scratch.overlaps[box]
        for column in range(3, features.shape[1]):
            features[at, column] = 0.0
        if track < 0:
            begin(tracks, count, BOX.at(clusters.boxes, row), label, quality[row])
            count += 1
        else:
            features[at, 3], features[at, 4] = 1.0, overlap
            features[at, 5] = tracks[track, STRENGTH]
            features[at, 6] = tracks[track, SEEN] / (tracks[track, SEEN] + 10)
            features[at, 7], features[at, 8] = tracks[track, MISFIT], 1 - 1 / tracks[track, UNSEEN]
            # Where predictions miss, as from a moving car, they count for little.
            drift = recall.agility * (10 * unrest) ** 2
            observe(tracks, track, BOX.at(clusters.boxes, row), quality[row], overlap, drift)
            if recall.smooth:
                smoothed = box_of(tracks, track)
                for edge in range(4):
                    clusters.boxes[row, edge] = smoothed[edge]
        # A stream's first frame has no past, which is no evidence against its boxes.
        if follows and recall.rescore:
            features[at, 0], features[at, 1] = 1.0, log_odds(clusters.value[row])
            features[at, 2] = log_odds(quality[row])
            clusters.value[row], quality[row] = predict(features[at], recall.seen)
    return count
