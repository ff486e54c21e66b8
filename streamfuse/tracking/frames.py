"""The tracker's steps for one frame of one stream."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, Bools
from streamfuse.core.timeline import EPOCH, ID, STILL
from streamfuse.fusion.clusters import DISCARDED, Clusters
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.logistic import predict
from streamfuse.fusion.ranking import (
    CARRIED_BOX,
    CARRIED_LABEL,
    CARRIED_QUALITY,
    CARRIED_TRACK,
    CARRIED_VALUE,
    TRACK_ID,
    TRACK_LABEL,
    VELOCITY,
    score_of,
)
from streamfuse.jit.kernel import step
from streamfuse.model.curves import NO_CURVE, Curves
from streamfuse.shapes.box import BOX
from streamfuse.shapes.shape import put
from streamfuse.tracking.features import describe_seen, describe_unseen
from streamfuse.tracking.identity import CONFIRMING, NO_ID, believe, id_of, presumed, shown_id
from streamfuse.tracking.matching import Gate, Matches, copy_row
from streamfuse.tracking.motion import (
    DISSENT,
    ERROR,
    KEY,
    LABEL,
    PLACE,
    SEEN,
    SPEED_X,
    STRENGTH,
    UNSEEN,
    Wander,
    advance,
    begin,
    box_of,
    doubt,
    observe,
    unsettle,
    variances,
)
from streamfuse.tracking.rest import go_home, home_of, is_at_rest, keep_home
from streamfuse.tracking.scene import AGILITY, LAGGING

# For how many frames a track outlasts its last box: without an id, with one, and also at rest.
SHORTEST_UNSEEN, LONGEST_UNSEEN, UNSEEN_AT_REST = 10, 40, 120
# It also ends once it could be so many of its sides from where it is expected, which comes soon at
# a low frame rate. It would otherwise go to whoever passes.
MOST_DOUBT = 2.0
# A box of lower quality is left as it is, so the boxes of a distrusted source stay at the bottom.
LEAST_QUALITY = 0.05
LEAST_CARRIED = 0.03  # a probability
WANDER = Wander(variances(0.05, 0.03), variances(0.008, 0.001), variances(0.2, 0.02))
GATE = Gate(sure=CONFIRMING, reach=0.35, loose=0.15, tight=0.4)
# From about this unrest, boxes miss their tracks by more than detectors err. The objects really
# shake, so the past counts for ever less.
SHAKY = 0.14
# A smoothed box overlaps the one that was seen, and a box covers a track, by more than this.
CLOSE_IOU = 0.45
# A track keeps its label through so many boxes of another in a row. Then it was no flicker.
MOST_DISSENT, DISSENT_KEPT = 4.0, 0.3
# A stream's `last` frame is its EPOCH and ID. Then come the STEP by which its frame ids rise, and
# how many track ids it has ISSUED.
STEP, ISSUED = 2, 3
# A carried box's row ends in its features.
CARRIED_FEATURES = CARRIED_BOX + len(BOX)


class Tuning(NamedTuple):
    seen: F64  # the coefficients for a box that a source reported
    unseen: F64  # and for a carried one
    usual_lag: float  # see `observe`
    rescore: Bools  # by label of the model; empty if there is no `seen`
    smooth: bool
    relabel: bool
    carry: bool
    keep_features: bool


class Labels(NamedTuple):
    """From the batch's `LabelSpace`."""

    keys: I32
    to_model: I32
    from_model: I32
    calibration: I32


@step
def move_on(last: I64, epoch: int, frame: int) -> int:
    """By how much the frame id has risen; or 0 if the frame does not follow on from the `last`."""
    gap = frame - last[ID] if epoch != STILL and epoch == last[EPOCH] and frame > last[ID] else 0
    last[EPOCH], last[ID] = epoch, frame
    last[STEP] = min(last[STEP], gap) if last[STEP] else gap
    if gap <= 0 or (gap - 1) // LONGEST_UNSEEN >= last[STEP]:
        gap = last[STEP] = 0
    return gap


@step
def predict_tracks(
    tracks: F32, count: int, frames: float, relabel: bool, scene: F64, out: Matches
) -> int:
    """Move the tracks on, and drop those unseen for too long. Counts the rest."""
    kept = 0
    for row in range(count):
        own, named = tracks[row], id_of(tracks, row) != NO_ID
        # An object that was barely seen is soon forgotten.
        patient = own[UNSEEN] <= 1 + 4 * own[SEEN] * (1.0 if named else own[STRENGTH])
        lost, resting = own[UNSEEN] > 0, named and is_at_rest(tracks, row)
        if lost and resting:
            go_home(tracks, row)
        advance(tracks, row, frames, WANDER, scene[AGILITY:], lost)
        box = home_of(tracks, row) if resting else box_of(tracks, row)
        longest = LONGEST_UNSEEN if named else SHORTEST_UNSEEN
        if resting:
            longest = max(longest, min(int(own[SEEN]), UNSEEN_AT_REST))
        elif lost and ERROR**2 * doubt(tracks, row, PLACE, False) > MOST_DOUBT**2:
            longest = 0
        # A box at the limits of float32 may have overflowed, or lost its area.
        if patient & box.is_valid() & (own[UNSEEN] <= longest):
            put(out.predicted, kept, box)
            # Tracks go first that have an id, are strong and old, and were seen lately.
            standing = (
                (1 + named) * (1.0 + own[STRENGTH]) * (1 + 0.4 * own[SEEN] / (own[SEEN] + 50))
            )
            out.claim[kept] = standing / (1 + 0.02 * own[UNSEEN])
            steady = relabel & named & (own[DISSENT] + 1 <= min(own[SEEN] / 2, MOST_DISSENT))
            out.reaching[kept] = (named | (own[STRENGTH] > CONFIRMING)) & (not resting)
            out.any_label[kept], out.favourite[kept] = steady, -1
            if kept < row:
                copy_row(tracks, row, tracks, kept)
            kept += 1
    return kept


@step
def list_boxes(
    groups: Groups, frame: int, clusters: Clusters, labels: Labels, curves: Curves, out: Matches
) -> int:
    """List a frame's clusters that are good enough to track, and count them."""
    count = 0
    for group in range(groups.frames[frame], groups.frames[frame + 1]):
        label = groups.label[group]
        for row in range(groups.starts[group], groups.starts[group + 1]):
            if clusters.value[row] != DISCARDED and clusters.quality[row] >= LEAST_QUALITY:
                put(out.boxes, count, groups.shape.at(clusters.boxes, row).envelope())
                out.row[count], out.label[count], out.key[count] = row, label, labels.keys[label]
                out.quality[count], sources, support = clusters.quality[row], 0, 0
                for source in range(clusters.members.shape[1]):
                    member = int(clusters.members[row, source] >= 0)
                    sources, support = sources | member << source % 63, support + member
                curve, value = labels.calibration[label], clusters.value[row]
                if curve == NO_CURVE:
                    out.score[count] = presumed(value, support)
                else:
                    out.score[count] = score_of(value, curves, curve)
                out.source[count] = sources
                count += 1
    return count


@step
def unrest_of(tracks: F32, count: int, matches: Matches) -> float:
    """The mean misfit of a frame's matches."""
    misfit, total = 0.02, 0.1
    for track in range(count):
        box = matches.box[track]
        if box >= 0:
            weight = matches.quality[box] * tracks[track, STRENGTH] / tracks[track, UNSEEN]
            fit = box_of(tracks, track).similarity(BOX.at(matches.boxes, box))
            misfit, total = misfit + weight * (1 - fit), total + weight
    return misfit / total if np.isfinite(misfit) else 1.0


@step
def carry(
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
        recent = tracks[track, UNSEEN] <= LONGEST_UNSEEN
        if matches.box[track] < 0 and tracks[track, LABEL] >= 0 and recent:
            cover = matches.cover[track] * (matches.cover[track] > CLOSE_IOU)
            put(out[:, CARRIED_BOX:], at, box_of(tracks, track))
            put(out[:, CARRIED_FEATURES:], at, describe_unseen(tracks, track, cover, unrest))
            probability, quality = predict(out[at, CARRIED_FEATURES:], tuning.unseen)
            out[at, CARRIED_VALUE], out[at, CARRIED_QUALITY] = probability, quality
            out[at, CARRIED_LABEL] = label = labels.from_model[int(tracks[track, LABEL])]
            score = score_of(probability, curves, labels.calibration[label])
            # Belief rests on boxes that were seen, so here the score alone decides.
            _report(tracks, track, score >= CONFIRMING / 2, last, out[at, CARRIED_TRACK:])
            at += probability >= LEAST_CARRIED
    return at


@step
def rescore(
    tracks: F32,
    boxes: int,
    matches: Matches,
    tuning: Tuning,
    labels: Labels,
    curves: Curves,
    clusters: Clusters,
    features: F64,
) -> None:
    """`features` has a row for each cluster if they are kept, and otherwise just one."""
    for box in range(boxes):
        label, row = matches.label[box], matches.row[box]
        if labels.to_model[label] < 0 or not tuning.rescore[labels.to_model[label]]:
            continue
        at, track, overlap = row * tuning.keep_features, matches.track[box], matches.overlap[box]
        seen = describe_seen(tracks, track, overlap, clusters.value[row], clusters.quality[row])
        put(features, at, seen)
        probability, quality = predict(features[at], tuning.seen)
        # The value last, since a method that is not graded has one array for both.
        clusters.quality[row], clusters.value[row] = quality, probability
        matches.score[box] = score_of(probability, curves, labels.calibration[label])


@step
def observe_boxes(
    tracks: F32,
    count: int,
    boxes: int,
    matches: Matches,
    unrest: float,
    usual_lag: float,
    labels: Labels,
    scene: F64,
    smoothed: F64,
) -> int:
    """Let each box begin a track or move its own. Counts the tracks.

    `smoothed` are the clusters' boxes, or empty if they are to stay as they are.
    """
    for box in range(boxes):
        track, seen, quality = matches.track[box], BOX.at(matches.boxes, box), matches.quality[box]
        if track < 0:
            begin(tracks, count, seen, quality, WANDER, scene[AGILITY:])
            tracks[count, KEY] = matches.key[box]
            tracks[count, LABEL] = labels.to_model[matches.label[box]]
            keep_home(tracks, count, seen, 1.0)
            matches.track[box], count = count, count + 1
            continue
        foreseen = box_of(tracks, track).similarity(seen)
        unsettle(tracks, track, (unrest / SHAKY) ** 6)
        observe(tracks, track, seen, quality, foreseen, scene[LAGGING:], usual_lag)
        keep_home(tracks, track, seen, foreseen)
        own = tracks[track]
        own[DISSENT] = (
            own[DISSENT] * DISSENT_KEPT if own[KEY] == matches.key[box] else own[DISSENT] + 1
        )
        # A huge box's jitter can shift every track as a camera would, far from its object.
        if len(smoothed) and box_of(tracks, track).similarity(seen) > CLOSE_IOU:
            put(smoothed, matches.row[box], box_of(tracks, track))
    return count


@step
def identify(
    tracks: F32, boxes: int, matches: Matches, labels: Labels, last: I64, out: F64
) -> bool:
    """Fill in the boxes' rows of `Tracked.motion`. Returns whether any takes its track's label."""
    relabelled = False
    for box in range(boxes):
        track, score, own = matches.track[box], matches.score[box], out[matches.row[box]]
        calibrated = labels.calibration[matches.label[box]] != NO_CURVE
        believe(tracks, box, score, calibrated, matches, last[ISSUED:])
        _report(tracks, track, shown_id(tracks, track, score) != NO_ID, last, own)
        if tracks[track, KEY] != matches.key[box]:
            own[TRACK_LABEL], relabelled = tracks[track, KEY], True
    return relabelled


@step
def _report(tracks: F32, track: int, shown: bool, last: I64, out: F64) -> None:
    out[TRACK_ID], out[TRACK_LABEL] = id_of(tracks, track) if shown else NO_ID, -1
    for axis in range(2):
        speed = tracks[track, SPEED_X + axis] / max(last[STEP], 1)
        out[VELOCITY + axis] = speed if np.isfinite(speed) else 0.0
