"""Fits a method: its parameters by cross-validated AP, then the calibration of its score."""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec.structs import replace

from streamfuse.core.arrays import F64
from streamfuse.core.batch import Table
from streamfuse.fitting.baselines import LEARNERS, learn_baseline
from streamfuse.fitting.curves import DECIMALS, MAX_KNOTS, TILT, Outcomes, fit_calibration
from streamfuse.fitting.evidence import CANDIDATES, choose_ingredients
from streamfuse.fitting.folds import Fold, Folds
from streamfuse.fitting.outcomes import mark
from streamfuse.fitting.search import Search
from streamfuse.fitting.truth import Truth
from streamfuse.fusion.methods.dbf import EXPONENTS
from streamfuse.fusion.plan import IOU_FIELDS, eased, method_class, unfitted_for
from streamfuse.model.format import IDENTITY, Calibration, MethodFit

# A rarer label keeps the exponent that is best overall: its own would be chosen by noise.
LEAST_OBJECTS = 50
# Their value is a mean of scores, so a label that the truth lacks is best published as it is.
MEAN_SCORING = ("evidence", "wbf")

# Fused values crowd so close to 1 that float32 would tie them. While fitting, they are therefore
# published as their log-odds, scaled to 0..1, by this stand-in for a calibration.
_VALUES = np.r_[0, 1 / (1 + np.exp(-np.arange(-30.0, 31))), 1]
_SPREAD = Calibration(scores=_VALUES.tolist(), probability=np.linspace(0, 1, len(_VALUES)).tolist())


def uncalibrated(fit: MethodFit) -> MethodFit:
    return replace(fit, calibration=_SPREAD, calibrations={})


def candidates(method: str) -> int:
    """How often `fit_method` will advance, at most."""
    swept = sum(len(values) for _, values in method_class(method).sweeps)
    return swept + CANDIDATES * (method == "evidence") + (method in LEARNERS)


def fit_method(
    method: str,
    folds: Folds,
    truth: Truth,
    fixed: Mapping[str, float],
    advance: Callable[[], object],
) -> tuple[MethodFit, Folds]:
    """The fit, and folds with the confidence models that it chose. `fixed` is taken as given."""
    given = {name: fixed[name] for name, _ in method_class(method).sweeps if name in fixed}
    # The AP, which is filled in last, tells the fuser that the model comes from a truth.
    start = replace(uncalibrated(unfitted_for(method, folds[0].shape)), ap=0.0, **given)
    search = Search(method, folds, truth, start, advance)
    if method == "evidence":
        choose_ingredients(search, given)
    if method in LEARNERS:
        search.best = learn_baseline(search)
    for name, values in method_class(method).sweeps:
        if name not in given:
            tried = [eased(v, search.shape) for v in values] if name in IOU_FIELDS else values
            search.offer(search.changed(**{name: value}) for value in tried)
    if method in LEARNERS:
        search.offer([learn_baseline(search)])
    # The AP is that of the shared parameters: a choice for each label would flatter the method.
    ap = round(search.score(search.best).ap, 4)
    if method == "dbf":
        search.best = search.changed(exponents=_exponents(search))
    fit = replace(search.best[-1], ap=ap, trials=search.trials)
    fused = search.folds.fuse(method, search.best[:-1], ranked=False)
    fused.scores = np.interp(fused.scores, _SPREAD.probability, _SPREAD.scores)
    pooled, own = _calibrations(fused, truth)
    if method in MEAN_SCORING:
        fit = replace(
            fit, calibration=None, calibrations=dict.fromkeys(truth.objects, pooled) | own
        )
    else:
        fit = replace(fit, calibration=pooled, calibrations=own)
    if method_class(method).graded:
        pooled, own = _calibrations(search.folds.fuse(method, search.best[:-1]), truth)
        reported = (label for source in search.folds.whole.values() for label in source.labels)
        otherwise = dict.fromkeys(reported, IDENTITY) | dict.fromkeys(truth.objects, pooled)
        fit = replace(fit, quality_calibrations=otherwise | own)
    return fit, search.folds


def with_matched_quality(fit: MethodFit, whole: Fold) -> MethodFit:
    """A fit of `evidence` without truth, whose scores go in the order of their quality.

    Nothing says what a quality is worth, so each gets the value that has the same rank.
    """
    value, quality = (whole.fuse("evidence", fit, False, ranked) for ranked in (False, True))
    curves = {}
    for label in np.unique(value.labels).tolist():
        low, high = (np.sort(each.scores[each.labels == label]) for each in (quality, value))
        # Knots lie evenly among the scores, or a flood of boxes near 0 would take them all.
        at = np.searchsorted(high, np.linspace(0, high[-1], MAX_KNOTS))
        curves[value.names[label]] = _rising(low[at], high[at])
    return replace(fit, quality_calibrations=curves)


def _rising(scores: F64, probability: F64) -> Calibration:
    """From (0, 0) to (1, 1), through each of these points that is a step up from the last."""
    knots = [(0.0, 0.0)]
    for knot in np.column_stack([scores, probability]).round(DECIMALS).tolist():
        if all(last + TILT < each < 1 - TILT for last, each in zip(knots[-1], knot, strict=True)):
            knots.append(knot)
    low, high = map(list, zip(*knots, (1.0, 1.0), strict=True))
    return Calibration(scores=low, probability=high)


def _exponents(search: Search) -> dict[str, float]:
    tried = search.best[-1].exponent, *EXPONENTS
    sweep = {n: search.score(search.changed(exponent=n)).classes for n in tried}
    return {
        label: max(sweep, key=lambda n: sweep[n][label].ap)
        for label, objects in search.truth.objects.items()
        if objects >= LEAST_OBJECTS
    }


def _calibrations(fused: Table, truth: Truth) -> tuple[Calibration, dict[str, Calibration]]:
    """Of all labels together, and of each that has boxes which the truth can judge."""

    def spanning(outcomes: Outcomes) -> Outcomes:
        # A miss at 0 and a hit at 1 make the curve span every value that fusion can give.
        return Outcomes(np.r_[outcomes.scores, 0, 1], np.r_[outcomes.hits, False, True])

    marked = mark(truth.table, fused)
    pooled = fit_calibration(spanning(marked.outcomes()))
    own = {
        label: fit_calibration(spanning(each.outcomes()), pooled)
        for label, each in marked.by_label().items()
    }
    return pooled, own
