"""Tunes other packages on labelled frames, with nothing from streamfuse's own fitting."""

from functools import cache

import numpy as np
from scipy.optimize import isotonic_regression

from streamfuse.evaluation import match


def climb(grid, merit, patience=0):
    """Steps one option at a time for as long as `merit(options)` rises.

    `grid` has, for each option, its values in order and the one to start from. It looks
    past as many as `patience` steps in a row that do not help.
    """
    known = cache(lambda *values: merit(dict(zip(grid, values, strict=True))))
    best, before = {name: start for name, (_, start) in grid.items()}, None
    while best != before:
        before = best
        for name, (values, _) in grid.items():
            at = values.index(best[name])
            for onward in values[at + 1 :], values[:at][::-1]:
                failures = 0
                for value in onward:
                    step = {**best, name: value}
                    if known(*step.values()) > known(*best.values()):
                        best, failures = step, 0
                    elif (failures := failures + 1) > patience:
                        break
    return best


def true_shares(truth, table):
    """The distinct scores, rising, and the share of the boxes at each that is true (isotonic)."""
    matches = match(truth, table, 0.5, max_detections=None)
    counted = ~matches.ignored[0]
    scores, where, boxes = np.unique(table.scores[counted], return_inverse=True, return_counts=True)
    true = np.bincount(where, matches.true[0][counted]) / boxes
    return scores, isotonic_regression(true, weights=boxes).x
