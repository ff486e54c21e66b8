"""Scores from a model's fit of the tracker: of boxes that were seen, and of carried ones."""

from streamfuse.core.arrays import F32, F64, I64
from streamfuse.fusion.clusters import Clusters
from streamfuse.fusion.logistic import predict
from streamfuse.fusion.ranking import (
    CARRIED_BOX,
    CARRIED_LABEL,
    CARRIED_QUALITY,
    CARRIED_TRACK,
    CARRIED_VALUE,
    score_of,
)
from streamfuse.jit.kernel import step
from streamfuse.model.curves import Curves
from streamfuse.shapes.shape import Shape, put
from streamfuse.tracking.clock import report
from streamfuse.tracking.features import describe_seen, describe_unseen
from streamfuse.tracking.identity import CONFIRMING
from streamfuse.tracking.matching import Matches
from streamfuse.tracking.motion import FORM, LABEL, UNSEEN, box_of
from streamfuse.tracking.tuning import CLOSE_IOU, LONGEST_UNSEEN, Labels, Tuning

LEAST_CARRIED = 0.03  # a probability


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
    shape: Shape,
    out: F64,
    at: int,
) -> int:
    """Write a row for each unmatched track that is still likely enough. Returns the next row.

    A row ends in the box's features.
    """
    features = out[:, CARRIED_BOX + len(shape) :]
    for track in range(count):
        recent = tracks[track, UNSEEN] <= LONGEST_UNSEEN
        if matches.box[track] < 0 and tracks[track, LABEL] >= 0 and recent:
            cover = matches.cover[track] * (matches.cover[track] > CLOSE_IOU)
            put(
                out[:, CARRIED_BOX:],
                at,
                shape.moved(tracks[:, FORM:], track, box_of(tracks, track)),
            )
            put(features, at, describe_unseen(tracks, track, cover, unrest))
            probability, quality = predict(features[at], tuning.unseen)
            out[at, CARRIED_VALUE], out[at, CARRIED_QUALITY] = probability, quality
            out[at, CARRIED_LABEL] = label = labels.from_model[int(tracks[track, LABEL])]
            score = score_of(probability, curves, labels.calibration[label])
            # Belief rests on boxes that were seen, so here the score alone decides.
            report(tracks, track, score >= CONFIRMING / 2, last, out[at, CARRIED_TRACK:])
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
        if not tuning.rescore[labels.to_model[label]]:
            continue
        at, track, overlap = row * tuning.keep_features, matches.track[box], matches.overlap[box]
        seen = describe_seen(tracks, track, overlap, clusters.value[row], clusters.quality[row])
        put(features, at, seen)
        probability, quality = predict(features[at], tuning.seen)
        # The value last, since a method that is not graded has one array for both.
        clusters.quality[row], clusters.value[row] = quality, probability
        matches.score[box] = score_of(probability, curves, labels.calibration[label])
