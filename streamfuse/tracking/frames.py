"""The tracker's steps for one frame of one stream."""

import numpy as np

from streamfuse.core.arrays import F32, F64, I64
from streamfuse.fusion.clusters import DISCARDED, Clusters
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.ranking import TRACK_LABEL, score_of
from streamfuse.jit.kernel import step
from streamfuse.model.curves import NO_CURVE, Curves
from streamfuse.shapes.box import BOX
from streamfuse.shapes.shape import Shape, put
from streamfuse.tracking.clock import ISSUED, report
from streamfuse.tracking.identity import CONFIRMING, NO_ID, believe, id_of, presumed, shown_id
from streamfuse.tracking.matching import Gate, Matches, copy_row
from streamfuse.tracking.motion import (
    DISSENT,
    ERROR,
    FORM,
    KEY,
    LABEL,
    PLACE,
    SEEN,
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
from streamfuse.tracking.tuning import (
    CLOSE_IOU,
    LONGEST_UNSEEN,
    SHORTEST_UNSEEN,
    UNSEEN_AT_REST,
    Labels,
)

# A lost track ends once it could be so many of its sides from where it is expected, which comes
# soon at a low frame rate. It would otherwise go to whoever passes.
MOST_DOUBT = 2.0
# A box of lower quality is left as it is, so the boxes of a distrusted source stay at the bottom.
LEAST_QUALITY = 0.05
WANDER = Wander(variances(0.05, 0.03), variances(0.008, 0.001), variances(0.2, 0.02))
GATE = Gate(sure=CONFIRMING, reach=0.35, loose=0.15, tight=0.4)
# From about this unrest, boxes miss their tracks by more than detectors err. The objects really
# shake, so the past counts for ever less.
SHAKY = 0.14
# The sizes of a turned box are a mean over about so many frames.
LATEST_SIZES = 10.0
# A track keeps its label through so many boxes of another in a row. Then it was no flicker.
MOST_DISSENT, DISSENT_KEPT = 4.0, 0.3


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
        if patient & box.is_valid() & (not lost or own[UNSEEN] <= longest):
            put(out.predicted, kept, box)
            # Tracks go first that have an id, are strong and old, and were seen lately.
            age = own[SEEN] / (own[SEEN] + 50)
            standing = (1 + named) * (1.0 + own[STRENGTH]) * (1 + 0.4 * age)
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
                put(out.boxes, count, groups.shape.at(clusters.boxes, row).tracked())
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
def observe_boxes(
    tracks: F32,
    count: int,
    boxes: int,
    matches: Matches,
    unrest: float,
    usual_lag: float,
    labels: Labels,
    scene: F64,
    shape: Shape,
    fused: F64,
    smooth: bool,
) -> int:
    """Let each box begin a track or move its own. Counts the tracks.

    `fused` are the clusters' boxes, which with `smooth` become their tracks'.
    """
    for box in range(boxes):
        track, seen, quality = matches.track[box], BOX.at(matches.boxes, box), matches.quality[box]
        if track < 0:
            begin(tracks, count, seen, quality, WANDER, scene[AGILITY:])
            tracks[count, KEY] = matches.key[box]
            tracks[count, LABEL] = labels.to_model[matches.label[box]]
            keep_home(tracks, count, seen, 1.0)
            _keep_form(tracks, count, shape.at(fused, matches.row[box]), 1.0)
            matches.track[box], count = count, count + 1
            continue
        foreseen = box_of(tracks, track).similarity(seen)
        unsettle(tracks, track, (unrest / SHAKY) ** 6)
        observe(tracks, track, seen, quality, foreseen, scene[LAGGING:], usual_lag)
        keep_home(tracks, track, seen, foreseen)
        own, agrees = tracks[track], tracks[track, KEY] == matches.key[box]
        own[DISSENT] = own[DISSENT] * DISSENT_KEPT if agrees else own[DISSENT] + 1
        uptake = quality / (quality + own[STRENGTH] * min(own[SEEN] - 1, LATEST_SIZES))
        _keep_form(tracks, track, shape.at(fused, matches.row[box]), uptake)
        now = box_of(tracks, track)
        # A huge box's jitter can shift every track as a camera would, far from its object.
        if smooth and now.similarity(seen) > CLOSE_IOU:
            put(fused, matches.row[box], shape.moved(tracks[:, FORM:], track, now))
    return count


@step
def _keep_form(tracks: F32, track: int, seen: Shape, uptake: float) -> None:
    """Remember what the filter does not follow: the latest numbers, but a running mean of sizes."""
    if tracks.shape[1] > FORM:
        before, kept = seen.at(tracks[:, FORM:], track).written_like(seen), 1 - uptake
        for at, growth in enumerate(seen.growth()):
            tracks[track, FORM + at] = seen[at] + growth * kept * (before[at] - seen[at])


@step
def identify(
    tracks: F32,
    boxes: int,
    matches: Matches,
    labels: Labels,
    last: I64,
    shape: Shape,
    fused: F64,
    out: F64,
) -> bool:
    """Fill in the boxes' rows of `Tracked.motion`. Returns whether any takes its track's label."""
    relabelled = False
    for box in range(boxes):
        track, score, own = matches.track[box], matches.score[box], out[matches.row[box]]
        calibrated = labels.calibration[matches.label[box]] != NO_CURVE
        believe(tracks, box, score, calibrated, matches, shape, fused, last[ISSUED:])
        report(tracks, track, shown_id(tracks, track, score) != NO_ID, last, own)
        if tracks[track, KEY] != matches.key[box]:
            own[TRACK_LABEL], relabelled = tracks[track, KEY], True
    return relabelled
