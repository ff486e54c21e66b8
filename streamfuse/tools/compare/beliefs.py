"""Confidence models, drawn as in Figure 4 of Dynamic Belief Fusion (Lee and Kwon, 2021)."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from streamfuse.core import labels
from streamfuse.evaluation.thresholds import Sweep
from streamfuse.fusion.methods.dbf import Dbf, assign
from streamfuse.model.format import Curve
from streamfuse.tools.compare.charts import Chart, keyed, legend
from streamfuse.tools.compare.comparison import Comparison
from streamfuse.tools.compare.markup import Content, Html, folded, tag

# Each drawing takes about 6 kB, so only the commonest labels get their own.
MOST_DRAWINGS = 120
_POINTS, _SIZE = 40, (260, 210)
_MASSES = "target", "undecided", "non-target"
Value = TypeVar("Value")


def confidence_models(comparison: Comparison) -> Content:
    model, classes = comparison.model, comparison.default.scores.classes
    dbf = model.methods.get("dbf", Dbf.unfitted)

    def drawings(label: str | None) -> Html:
        exponent = dbf.exponent if label is None else _find(dbf.exponents, label) or dbf.exponent
        figures = []
        for entry in comparison.sources:
            source = model.sources.get(entry.name)
            curve = source and (source.pooled if label is None else _find(source.labels, label))
            caption = tag("figcaption", keyed(entry.colour, entry.title))
            body = _drawing(curve, exponent) if curve else tag("p", "No model was fitted.")
            figures.append(tag("figure", caption, body))
        return tag("div.pair", figures)

    keys = [keyed(mass, mass) for mass in _MASSES]
    whole = [legend([*keys, keyed("ideal", "theoretical detector")]), drawings(None)]
    if len(classes) == 1:
        return whole
    common = sorted(classes, key=lambda label: (-classes[label].objects, label))
    common = sorted(common[: MOST_DRAWINGS // len(comparison.sources)])
    which = "each class" if len(common) == len(classes) else f"the {len(common)} commonest classes"
    return [whole, folded(f"The same for {which}", (folded(c, drawings(c)) for c in common))]


def _find(by_label: Mapping[str, Value], label: str) -> Value | None:
    key = labels.folded(label)
    return next((value for name, value in by_label.items() if labels.folded(name) == key), None)


def _drawing(curve: Curve, exponent: float) -> Html:
    knots = np.array(curve.scores)
    # Masses are not linear between the knots.
    scores = np.union1d(knots, np.linspace(knots[0], knots[-1], _POINTS))[::-1]
    at = (np.interp(scores, knots, column) for column in (curve.precision, curve.recall))
    swept = Sweep(scores, *at).thinned(_POINTS)
    pairs = zip(swept.precision, swept.recall, strict=True)
    masses = [assign(*pair, exponent, 1.0) for pair in pairs]
    target, other, undecided = np.transpose(masses)

    trade = Chart("recall", "precision", size=_SIZE)
    # Crowded towards 1, where a large exponent bends the curve.
    recall = np.linspace(0, 1, _POINTS) ** (1 / max(exponent, 1) ** 0.5)
    reached, precision = np.r_[0, swept.recall], np.r_[target[0], target]
    beyond = np.r_[reached[-1], recall[recall > reached[-1]]]
    against = 1 - np.r_[other[0], other, beyond**exponent]
    trade.band("target", reached, 0, precision)
    trade.band("undecided", reached, precision, against[: len(reached)])
    trade.band("non-target", np.r_[reached, beyond], against, 1)
    trade.line("ideal", recall, 1 - recall**exponent, f"n = {exponent:g}")
    trade.line("target", reached, precision)

    by_score = Chart("score", "belief mass", (knots[0], knots[-1]), _SIZE)
    for mass, column in zip(_MASSES, (target, undecided, other), strict=True):
        by_score.line(mass, swept.thresholds, column)
    return tag("div.halves", trade.svg(), by_score.svg())
