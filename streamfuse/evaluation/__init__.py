"""COCO average precision, and the matching of detections to the truth behind it."""

from streamfuse.evaluation.calibration import calibration_error
from streamfuse.evaluation.matching import (
    FALSE,
    IGNORED,
    MAX_DETECTIONS,
    THRESHOLDS,
    TRUE,
    Matches,
    match,
)
from streamfuse.evaluation.precision import ClassScores, Scores, evaluate

__all__ = [
    "FALSE",
    "IGNORED",
    "MAX_DETECTIONS",
    "THRESHOLDS",
    "TRUE",
    "ClassScores",
    "Matches",
    "Scores",
    "calibration_error",
    "evaluate",
    "match",
]
