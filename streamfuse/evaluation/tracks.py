"""HOTA, IDF1 and MOTA: how well ids follow the true objects. `motrics` does the matching."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import NamedTuple

import motrics
import numpy as np

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.batch import Frames, Table
from streamfuse.core.errors import InputError
from streamfuse.evaluation.spelling import spelt_alike
from streamfuse.jit.kernel import kernel
from streamfuse.shapes.catalog import as_shape, envelopes, name_of, shape_of
from streamfuse.shapes.shape import Shape

MATCHING, INSIDE = 0.5, 0.5


@dataclass(frozen=True)
class TrackScores:
    """Over the `classes` that have a true object: the mean of each score, the sum of each count.

    Attributes:
        hota, idf1: in 0..1.
        mota: at most 1, and negative where mistakes outnumber the objects.
        deta, assa: the two halves of HOTA: finding the objects, and keeping their ids.
        switches, false, missed: MOTA's mistakes, at IoU 0.5. An object keeps its last match
            through a gap, as in py-motmetrics. TrackEval does not, and counts a few more switches.
    """

    hota: float = 0.0
    idf1: float = 0.0
    mota: float = 0.0
    deta: float = 0.0
    assa: float = 0.0
    switches: int = 0
    false: int = 0
    missed: int = 0
    classes: "dict[str, TrackScores]" = field(default_factory=dict)

    @classmethod
    def of(cls, classes: "dict[str, TrackScores]") -> "TrackScores":
        rows = np.array([astuple(each)[:-1] for each in classes.values() or [cls()]])
        hota, idf1, mota, deta, assa = rows[:, :5].mean(axis=0).tolist()
        switches, false, missed = map(int, rows[:, 5:].sum(axis=0))
        return cls(hota, idf1, mota, deta, assa, switches, false, missed, classes)


class Boxes(NamedTuple):
    """The rows of one frame and label."""

    ids: I64
    boxes: F64
    ignored: Bools

    def select(self, rows: Bools | slice) -> "Boxes":
        return Boxes(self.ids[rows], self.boxes[rows], self.ignored[rows])


def has_ids(table: Table) -> bool:
    return "track_ids" in table.columns and bool((table.columns["track_ids"] >= 0).any())


def evaluate_tracks(frames: Frames, truth: Table, table: Table) -> TrackScores:
    """Score the column `track_ids` as TrackEval does: by label, over all videos together.

    Every row of the table that has an id counts, whatever its score. A box is neither right nor
    wrong if it is matched to an ignored row of the truth that has an id (such as MOT17's static
    people), or if it is unmatched and lies mostly in one that has none (KITTI's `DontCare`).

    Raises:
        InputError: if there is no video, or a side lacks the column or has one id twice in a
            frame for one label.
    """
    for side, given in ("truth", truth), ("detections", table):
        if "track_ids" not in given.columns:
            raise InputError(f"there are no track ids in the {side}")
    if not any(frames.video):
        raise InputError("track ids are for video, and these frames are stills")
    truth, table = spelt_alike(truth, table.select(table.columns["track_ids"] >= 0))
    table = replace(table, boxes=as_shape(table.boxes, name_of(truth.boxes)))
    bounds = np.searchsorted(frames.stream, np.arange(len(frames.streams) + 1)).tolist()
    videos = [range(*bounds[at : at + 2]) for at in np.flatnonzero(frames.video).tolist()]
    classes = {}
    for label in np.unique(truth.labels[~truth.ignored]).tolist():
        name = truth.names[label]
        true = list(_by_frame(frames, truth, name, "truth"))
        tracked = list(_by_frame(frames, table, name, "detections"))
        results = [_score_video([(true[at], tracked[at]) for at in video]) for video in videos]
        if any(each.clear.num_gt for each in results):
            classes[name] = _combined(results)
    return TrackScores.of(classes)


def _by_frame(frames: Frames, table: Table, label: str, side: str) -> Iterator[Boxes]:
    table = table.select(np.array([name == label for name in table.names], np.bool_)[table.labels])
    ids, boxes = table.columns["track_ids"], np.array(table.boxes, np.float64, order="C")
    boxes[~np.isfinite(boxes).all(axis=1)] = 0
    pairs = np.column_stack([table.frames, ids])[(ids >= 0) & ~table.ignored]
    pairs, counts = np.unique(pairs, axis=0, return_counts=True)
    if (counts > 1).any():
        at, twice = pairs[counts.argmax()]
        where = f"frame {frames.ids[at]} of {frames.streams[frames.stream[at]]!r}"
        raise InputError(f"track id {twice} is on {counts.max()} boxes of the {side} in {where}")
    rows = Boxes(ids, boxes, table.ignored)
    starts = np.searchsorted(table.frames, np.arange(len(frames) + 1)).tolist()
    return (rows.select(slice(*starts[at : at + 2])) for at in range(len(frames)))


class Video(NamedTuple):
    hota: motrics.HotaMetrics
    clear: motrics.ClearMetrics
    identity: motrics.IdentityMetrics


def _score_video(video: Sequence[tuple[Boxes, Boxes]]) -> Video:
    true, tracked, ious = zip(*(_counted(true, tracked) for true, tracked in video), strict=True)
    given = list(true), list(tracked), list(ious)
    return Video(
        motrics.compute_hota_from_similarity(*given),
        motrics.compute_clear_from_similarity(*given, MATCHING),
        motrics.compute_identity_from_similarity(*given, MATCHING),
    )


def _counted(true: Boxes, tracked: Boxes) -> tuple[list[int], list[int], list[list[float]]]:
    """One frame's ids and IoUs, without what is ignored, or has no id by which to follow it."""
    ious, inside = _overlaps(shape_of(true.boxes), true.boxes, tracked.boxes)
    scored, regions = ~true.ignored & (true.ids >= 0), true.ignored & (true.ids < 0)
    kept = (inside[regions] <= INSIDE).all(axis=0)
    if not (scored | regions).all() or not kept.all():
        around = envelopes(true.boxes[~regions]), envelopes(tracked.boxes)
        pairs = motrics.match_boxes(*around, MATCHING).matches
        objects, matched = np.array(pairs, np.int64).reshape(-1, 2).T
        kept[matched] = scored[~regions][objects]
    return true.ids[scored].tolist(), tracked.ids[kept].tolist(), ious[scored][:, kept].tolist()


@kernel
def _overlaps(shape: Shape, true: F64, tracked: F64) -> F64:
    """By true and tracked box: their IoU, and then the share of the second that is in the first."""
    out = np.zeros((2, len(true), len(tracked)))
    for row in range(len(true)):
        for column in range(len(tracked)):
            one, other = shape.at(true, row), shape.at(tracked, column)
            if one.is_valid() and other.is_valid():
                out[0, row, column] = one.similarity(other)
                out[1, row, column] = one.intersection(other) / other.area()
    return out


def _combined(videos: Sequence[Video]) -> TrackScores:
    """Counts are summed over the videos. HOTA's are by IoU threshold."""
    hota, clear = [each.hota for each in videos], [each.clear for each in videos]
    found = np.array([each.hota_tp_alphas for each in hota])
    wrong = np.sum([[each.hota_fn_alphas, each.hota_fp_alphas] for each in hota], axis=(0, 1))
    deta = found.sum(axis=0) / (found.sum(axis=0) + wrong)
    assa = (found * [each.assa_alphas for each in hota]).sum(axis=0) / found.sum(axis=0).clip(1)
    objects, boxes = sum(each.num_gt for each in hota), sum(each.num_pred for each in hota)
    switches = sum(each.num_switches for each in clear)
    false = sum(each.num_false_positives for each in clear)
    missed = sum(each.num_misses for each in clear)
    return TrackScores(
        hota=float(np.sqrt(deta * assa).mean()),
        idf1=2 * sum(each.identity.idtp for each in videos) / (objects + boxes),
        mota=1 - (switches + false + missed) / objects,
        deta=float(deta.mean()),
        assa=float(assa.mean()),
        switches=switches,
        false=false,
        missed=missed,
    )
