"""Fits a method: its parameters by cross-validated AP, then the calibration of its score."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamfuse.detections import Table
from streamfuse.evaluation import Scores, evaluate
from streamfuse.fitting.curves import Outcomes, fit_calibration
from streamfuse.fitting.folds import Folds
from streamfuse.fitting.outcomes import count_objects, mark
from streamfuse.fusion.methods import METHODS
from streamfuse.model.format import Calibration, MethodFit

Sweep = tuple[str, tuple[float, ...]]  # a parameter, and the values to try

IOUS = (0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.8, 0.9)
EXPONENTS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
_DBF: list[Sweep] = [("iou", IOUS), ("nms_iou", IOUS), ("exponent", EXPONENTS)]
# One parameter is swept at a time; those of `dbf` depend on each other, so they get two rounds.
SWEEPS: dict[str, list[Sweep]] = {"dbf": _DBF * 2, "wbf": [("iou", IOUS)]}
# A rarer label keeps the exponent that is best overall: its own would be chosen by noise.
LEAST_OBJECTS = 50

# Fused values crowd so close to 1 that float32 would tie them. While fitting, they are therefore
# published as their log-odds, scaled to 0..1, by this stand-in for a calibration.
_VALUES = np.r_[0, 1 / (1 + np.exp(-np.arange(-30.0, 31))), 1]
_SPREAD = Calibration(scores=_VALUES.tolist(), probability=np.linspace(0, 1, len(_VALUES)).tolist())


def uncalibrated(fit: MethodFit) -> MethodFit:
    return replace(fit, calibration=_SPREAD, calibrations={})


def trials(method: str) -> int:
    """How often `fit_method` will advance."""
    return sum(len(values) for _, values in SWEEPS[method])


def fit_method(
    method: str,
    folds: Folds,
    truth: Table,
    fixed: Mapping[str, float],
    advance: Callable[[], object],
) -> MethodFit:
    """The parameters in `fixed` are taken as given."""
    start = uncalibrated(METHODS[method].unfitted)
    tried: dict[frozenset[tuple[str, Any]], Scores] = {}

    def score(choice: Mapping[str, Any]) -> Scores:
        key = frozenset(choice.items())
        if key not in tried:
            tried[key] = evaluate(truth, folds.fuse(method, replace(start, **choice)))
        return tried[key]

    best = {name: fixed.get(name, getattr(start, name)) for name, _ in SWEEPS[method]}
    for name, values in SWEEPS[method]:
        for value in values:
            if name not in fixed and score({**best, name: value}).ap > score(best).ap:
                best[name] = value
            advance()
    # The AP is that of the shared parameters: a choice for each label would flatter the method.
    fit = replace(start, ap=round(score(best).ap, 4), **best)
    if "exponent" in best:
        sweep = {n: score({**best, "exponent": n}).classes for n in (best["exponent"], *EXPONENTS)}
        fit.exponents = {
            label: max(sweep, key=lambda n: sweep[n][label].ap)
            for label, objects in count_objects(truth).items()
            if objects >= LEAST_OBJECTS
        }
    return _calibrated(fit, folds.fuse(method, fit), truth)


def _calibrated(fit: MethodFit, fused: Table, truth: Table) -> MethodFit:
    def values(outcomes: Outcomes) -> Outcomes:
        unspread = np.interp(outcomes.scores, _SPREAD.probability, _SPREAD.scores)
        # A miss at 0 and a hit at 1 make the curve span every value that fusion can give.
        return Outcomes(np.r_[unspread, 0, 1], np.r_[outcomes.hits, False, True])

    marked = mark(truth, fused)
    pooled, by_label = fit_calibration(values(marked.outcomes())), marked.outcomes_by_label()
    own = {label: fit_calibration(values(each), pooled) for label, each in by_label.items()}
    return replace(fit, calibration=pooled, calibrations=own)
