"""Predicts where the tracks are in a new frame, and matches the frame's boxes to them."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64
from streamfuse.fusion.clusters import DISCARDED, Clusters
from streamfuse.fusion.groups import Groups
from streamfuse.jit.kernel import kernel, step
from streamfuse.shapes.box import BOX
from streamfuse.shapes.index import Index, full_tree, overlapping_pairs
from streamfuse.shapes.shape import put
from streamfuse.tracking.motion import KEY, SEEN, STRENGTH, UNSEEN, X, Y, advance, box_of

LONGEST_UNSEEN = 40
# A box of lower quality is left as it is, so the boxes of a distrusted source stay at the bottom.
LEAST_QUALITY = 0.05
MATCHING_IOU = 0.45
# The camera is taken to stand still, on the word of this many sure tracks.
STILL_CAMERA = 2.0
TAKEN = -1.0


class Matches(NamedTuple):
    """One frame's tracks and boxes."""

    predicted: F64  # by track: its box
    cover: F64  # by track: its most overlap with a box, or TAKEN once it has matched
    boxes: F64  # by box, as are the rest: its envelope
    row: I64  # in the clusters
    label: I64  # in the batch
    track: I64  # or -1
    overlap: F64  # with that track


@kernel
def new_matches(tracks: int, boxes: int) -> Matches:
    row, label, track = (
        np.empty(boxes, np.int64),
        np.empty(boxes, np.int64),
        np.empty(boxes, np.int64),
    )
    predicted, envelopes = np.empty((tracks, len(BOX))), np.empty((boxes, len(BOX)))
    return Matches(predicted, np.empty(tracks), envelopes, row, label, track, np.empty(boxes))


@step
def copy_row(source: F32 | F64, row: int, target: F32 | F64, to: int) -> None:
    for column in range(source.shape[1]):
        target[to, column] = source[row, column]


@step
def predict_tracks(tracks: F32, count: int, gap: float, matches: Matches) -> int:
    """Move the tracks on by `gap` frames, and drop those unseen for too long. Counts the rest."""
    for row in range(count - 1, -1, -1):
        # An object that was barely seen is soon forgotten.
        patient = tracks[row, UNSEEN] <= 1 + 4 * tracks[row, SEEN] * tracks[row, STRENGTH]
        advance(tracks, row, gap)
        box = box_of(tracks, row)
        put(matches.predicted, row, box)
        matches.cover[row] = 0.0
        # A box at the limits of float32 may have overflowed, or lost its area.
        if not (patient & box.is_valid() & (tracks[row, UNSEEN] <= LONGEST_UNSEEN)):
            count -= 1
            copy_row(tracks, count, tracks, row)
            copy_row(matches.predicted, count, matches.predicted, row)
    return count


@step
def list_boxes(groups: Groups, frame: int, clusters: Clusters, out: Matches) -> int:
    """List a frame's clusters that are good enough to track, and count them."""
    count = 0
    for group in range(groups.frames[frame], groups.frames[frame + 1]):
        label = groups.label[group]
        for row in range(groups.starts[group], groups.starts[group + 1]):
            if clusters.value[row] != DISCARDED:
                put(out.boxes, count, groups.shape.at(clusters.boxes, row).envelope())
                out.row[count], out.label[count] = row, label
                out.track[count], out.overlap[count] = -1, 0.0
                count += clusters.quality[row] >= LEAST_QUALITY
    return count


@step
def match(tracks: F32, count: int, boxes: int, keys: I32, index: Index, matches: Matches) -> None:
    """Give each box in turn the free track of its label that suits it best."""
    predicted, cover, done = matches.predicted[:count], matches.cover, 0
    tree = full_tree(index, predicted, MATCHING_IOU, boxes)
    while done < boxes:
        done, found = overlapping_pairs(index, tree, predicted, matches.boxes[:boxes], done, False)
        best, most, closest = -1, 0.0, 0.0
        for at in range(found):
            box, track, overlap = index.asked[at], index.found[at], index.ious[at]
            free = (tracks[track, KEY] == keys[matches.label[box]]) & (cover[track] != TAKEN)
            cover[track] = max(cover[track], overlap if free else TAKEN)
            suits = free * overlap * (1 + tracks[track, STRENGTH])
            if suits > most or (suits == most and track < best):
                best, most, closest = track, suits, overlap
            if at + 1 == found or index.asked[at + 1] != box:
                if best >= 0:
                    matches.track[box], matches.overlap[box], cover[best] = best, closest, TAKEN
                best, most = -1, 0.0


@step
def follow_camera(tracks: F32, count: int, boxes: int, quality: F64, matches: Matches) -> float:
    """Shift all tracks by what the matched ones missed in common.

    Returns the frame's unrest: their mean misfit.
    """
    across = down = total = misfit = 0.0
    for box in range(boxes):
        track = matches.track[box]
        if track >= 0:
            weight = quality[matches.row[box]] * tracks[track, STRENGTH] / tracks[track, UNSEEN]
            x, y = BOX.at(matches.boxes, box).centre()
            across += weight * (x - tracks[track, X])
            down += weight * (y - tracks[track, Y])
            misfit += weight * (1 - matches.overlap[box])
            total += weight
    for track in range(count):
        tracks[track, X] += across / (total + STILL_CAMERA)
        tracks[track, Y] += down / (total + STILL_CAMERA)
    return (misfit + 0.02) / (total + 0.1)
