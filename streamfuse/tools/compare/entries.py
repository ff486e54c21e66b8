"""All that the report says about one source or method."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from streamfuse.core.arrays import F64, Bools
from streamfuse.core.batch import Table
from streamfuse.core.errors import InputError
from streamfuse.evaluation import (
    MAX_DETECTIONS,
    Scores,
    TrackScores,
    cap_for,
    evaluate,
    evaluate_tracks,
    has_ids,
    match,
    most_in_a_frame,
)
from streamfuse.evaluation.calibration import Reliability, reliability
from streamfuse.evaluation.mistakes import Mistakes, mistakes
from streamfuse.evaluation.thresholds import Sweep, sweep
from streamfuse.files import Dataset
from streamfuse.fitting.outcomes import count_objects, is_labelled

Role = Literal["default", "carry", "method", "source"]

CURVE_POINTS = 150


class Labelled:
    """A data set that has a truth. `warnings` says what was not scored as usual."""

    def __init__(self, dataset: Dataset) -> None:
        assert dataset.truth is not None
        self.dataset, self.truth = dataset, dataset.truth
        self.objects = sum(count_objects(self.truth).values())
        self.warnings: list[str] = []
        self._cap = MAX_DETECTIONS
        if (most := most_in_a_frame(self.truth)) > MAX_DETECTIONS:
            self._cap = cap_for(self.truth)
            self.warnings.append(
                f"a frame has {most:,} objects of one label, so AP counts the best {self._cap:,} "
                f"detections of each frame and label, and not COCO's {MAX_DETECTIONS}"
            )

    def evaluate(self, table: Table, frames: Bools | None = None) -> Scores:
        """AP as `streamfuse evaluate` gives it, over all frames or the chosen ones."""
        tables = [t if frames is None else t.select(frames[t.frames]) for t in (self.truth, table)]
        return evaluate(*map(self.dataset.in_coco_order, tables), max_detections=self._cap)

    def tracks(self, table: Table) -> TrackScores | None:
        """None unless both sides have usable ids."""
        try:
            if has_ids(self.truth) and has_ids(table):
                return evaluate_tracks(self.dataset.frames, self.truth, table)
        except InputError as error:
            if (line := f"some ids are not scored: {error}") not in self.warnings:
                self.warnings.append(line)
        return None

    def counted(self, table: Table) -> tuple[Table, Bools]:
        """The boxes that the truth says something about, and which of them are true."""
        table = table.select(is_labelled(self.truth, table) & np.isfinite(table.scores))
        matches = match(self.truth, table, 0.5, max_detections=None)
        counted = ~matches.ignored[0]
        return table.select(counted), matches.true[0][counted]


@dataclass(frozen=True)
class Entry:
    """The threshold comes from the frames that were fitted on, and all else from the test frames.

    Attributes:
        precision, recall, f1, mistakes: of the boxes at or above `threshold`.
        tracks: None unless both it and the truth have ids.
        reliability: None if the scores are not in 0..1.
        colour: its classes in style.css, the same throughout the page.
    """

    name: str
    role: Role
    scores: Scores
    tracks: TrackScores | None
    curve: Sweep
    threshold: float
    precision: float
    recall: float
    f1: float
    mistakes: Mistakes
    reliability: Reliability | None
    colour: str

    @property
    def title(self) -> str:
        return self.name + {"default": " (default)", "carry": " --carry"}.get(self.role, "")


def choose_threshold(fit: Labelled, table: Table) -> float:
    boxes, hits = fit.counted(table)
    return sweep(boxes.scores, hits, fit.objects).best_threshold()


def measure(name: str, role: Role, test: Labelled, table: Table, threshold: float) -> Entry:
    boxes, hits = test.counted(table)
    curve = sweep(boxes.scores, hits, test.objects)
    return Entry(
        name,
        role,
        test.evaluate(table),
        test.tracks(table),
        curve.thinned(CURVE_POINTS),
        threshold,
        *curve.at(threshold),
        mistakes(test.truth, boxes.select(boxes.scores >= threshold)),
        reliability(boxes.scores, hits) if len(boxes) and in_unit_range(boxes.scores) else None,
        colour=role,
    )


def in_unit_range(scores: F64) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())
