"""COCO average precision, the matching of detections to the truth behind it, and track scores."""

from streamfuse.evaluation.calibration import calibration_error
from streamfuse.evaluation.matching import (
    FALSE,
    IGNORED,
    MAX_DETECTIONS,
    THRESHOLDS,
    TRUE,
    Matches,
    cap_for,
    match,
    most_in_a_frame,
)
from streamfuse.evaluation.precision import ClassScores, Scores, evaluate
from streamfuse.evaluation.tracks import TrackScores, evaluate_tracks, has_ids

__all__ = [
    "FALSE",
    "IGNORED",
    "MAX_DETECTIONS",
    "THRESHOLDS",
    "TRUE",
    "ClassScores",
    "Matches",
    "Scores",
    "TrackScores",
    "calibration_error",
    "cap_for",
    "evaluate",
    "evaluate_tracks",
    "has_ids",
    "match",
    "most_in_a_frame",
]
