"""The charts that sources and methods share: precision and recall, F1, and reliability."""

import numpy as np

from streamfuse.tools.compare.charts import Chart, keyed, legend
from streamfuse.tools.compare.comparison import Comparison
from streamfuse.tools.compare.entries import Entry, in_unit_range
from streamfuse.tools.compare.markup import Content, Html, row, table, tag
from streamfuse.tools.compare.summary import NOTHING, percent, points

# The share that is true among fewer boxes is mostly noise.
LEAST_BOXES = 10
# A mass of boxes under this score makes any detector look calibrated.
FAINT = 0.1


def threshold_charts(comparison: Comparison) -> Content:
    trade, by_score = Chart("recall", "precision"), Chart("score threshold", "F1")
    notes: list[Html] = []
    for entry in reversed(comparison.entries):
        curve, kind = entry.curve, entry.colour
        span, note = _score_span(entry)
        # From recall 0, which a source with many boxes tied at its top score never reaches.
        recall = np.r_[0 * curve.recall[:1], curve.recall]
        trade.line(kind, recall, np.r_[curve.precision[:1], curve.precision], entry.title)
        by_score.line(kind, np.interp(curve.thresholds, span, (0, 1)), curve.f1, entry.title)
        if entry.role == "method":
            continue
        notes.insert(0, keyed(entry.colour, entry.title, note))
        if entry.f1:
            hint = f"{entry.title} at {entry.threshold}: F1 {points(entry.f1)}"
            trade.dot(kind, entry.recall, entry.precision, hint)
            by_score.dot(kind, float(np.interp(entry.threshold, span, (0, 1))), entry.f1, hint)
    return [
        legend([*notes, keyed("method", "other methods (point at a line for its name)")]),
        tag("div.pair", trade.svg(), by_score.svg()),
    ]


def _score_span(entry: Entry) -> tuple[tuple[float, float], str]:
    """The scores that are drawn at 0 and at 1, with a note if they are others."""
    scores = entry.curve.thresholds
    if in_unit_range(scores):
        return (0, 1), ""
    low, high = float(scores[-1]), float(scores[0])
    return (low, high), f" (scores {low:.3g} to {high:.3g}, drawn as 0 to 1)"


def reliability_chart(comparison: Comparison) -> Html:
    chart = Chart("score", "share of boxes that are true")
    chart.line("ideal", (0, 1), (0, 1))
    shown = [entry for entry in comparison.entries if entry.role != "method"]
    for entry in reversed(shown):
        if bins := entry.reliability:
            kind, full = entry.colour, bins.boxes >= LEAST_BOXES
            columns = bins.score[full], bins.true[full], bins.boxes[full]
            chart.line(kind, *columns[:2], entry.title)
            for score, true, boxes in zip(*columns, strict=True):
                hint = f"{entry.title}: {boxes:,} boxes near {score:.2f}, {percent(true)} true"
                chart.dot(kind, score, true, hint, 2 + 6 * (boxes / bins.boxes.sum()) ** 0.5)
    rows = (
        row(keyed(entry.colour, entry.title), *_errors(entry), kind=entry.role) for entry in shown
    )
    headings = ["calibration error", "all boxes", f"scored {FAINT} or more"]
    return tag("div.pair", chart.svg(), table(headings, rows, "Calibration"))


def _errors(entry: Entry) -> list[str]:
    if bins := entry.reliability:
        return [f"{each.error:.3f}" for each in (bins, bins.above(FAINT))]
    return [NOTHING, NOTHING]
