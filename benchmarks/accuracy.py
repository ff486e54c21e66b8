"""Prints AP, with AP50 in brackets: fitted on `fit`, scored on `test`.

Run as `python -m benchmarks.accuracy [PART...] [DATA_SET]`. TEST_DATA names the folder of the
public data sets.
"""

import sys
import time

from benchmarks import ablations, against_wbf, labelling
from benchmarks.driving import drive
from benchmarks.splits import (
    DATA,
    NAMES,
    SETS,
    fitted,
    fused,
    read_set,
    read_split,
    row,
    scored,
    without,
)
from streamfuse.core.registry import METHODS
from streamfuse.evaluation import evaluate
from streamfuse.evaluation.calibration import calibration_error
from streamfuse.fitting import fit, fit_unlabelled


def headline(folder):
    unseen = read_split(folder / "test")
    read_split(folder / "fit")
    started = time.process_time()
    model = fitted(folder / "fit")
    print(f"  fit chose {model.method} in {time.process_time() - started:.0f} CPU-seconds")
    for name, table in unseen[1].items():
        row(name, evaluate(unseen[2], table))
    row("no model", scored(None, unseen))
    row("fitted without labels", scored(fit_unlabelled(*read_split(folder / "fit")[:2]), unseen))
    row("default", scored(model, unseen))
    if any(unseen[0].video):
        row("default, --no-smooth", scored(model, unseen, smooth=False))
        row("default, --carry", scored(model, unseen, carry=True))


def unlike():
    print("  best source; wbf; no model; fitted without labels; with labels")
    for name in SETS:
        labelled, unseen = read_set(name, "fit"), read_set(name, "test")
        best = max((evaluate(unseen[2], table) for table in unseen[1].values()), key=lambda s: s.ap)
        models = None, fit_unlabelled(*labelled[:2]), fit(*labelled)
        row(name, best, scored(None, unseen, method="wbf"), *(scored(m, unseen) for m in models))


def methods(folder):
    model = fit(*read_split(folder / "fit"), methods=METHODS)
    for method in METHODS:
        row(method, scored(model, read_split(folder / "test"), method=method))


def calibration_errors(model, given):
    """Over all boxes, and over those scored 0.1 or more."""
    table = fused(model, given).table
    return [calibration_error(given[2], table, least_score=least) for least in (0, 0.1)]


def calibration(folder):
    print("  expected calibration error: of all boxes, of those scored 0.1 or more")
    unseen = read_split(folder / "test")
    for source in None, *unseen[1]:
        errors = calibration_errors(fitted(folder / "fit"), without(unseen, source))
        name = f"without {source}" if source else "all sources"
        print(f"  {name:34}", *(f"{error:7.3f}" for error in errors))


def simulated():
    print("  labelled frames: default, with --carry, tuned WBF from ensemble-boxes and ours")
    unseen = drive(100, 1500)
    for count in 100, 1000:
        model = fit(*drive(0, count))
        ours = (scored(model, unseen, carry=carry) for carry in (False, True))
        row(f"{count}", *ours, *against_wbf.peer_scores(drive(0, count), unseen))


PARTS = {
    "headline": headline,
    "methods": methods,
    "peer": against_wbf.report,
    "calibration": calibration,
    "ablations": ablations.report,
    "labelling": labelling.report,
}
# These do not go by data set.
WHOLE = {"unlike": unlike, "simulated": simulated}


def main(chosen):
    if unknown := set(chosen) - {*PARTS, *WHOLE, *NAMES}:
        sys.exit(f"{min(unknown)!r} is none of {', '.join([*PARTS, *WHOLE, *NAMES])}")
    parts = [part for part in chosen if part not in NAMES] or [*PARTS, *WHOLE]
    if parts != ["simulated"] and not DATA.is_dir():
        sys.exit(f"{DATA} is absent: set TEST_DATA (docs/development.md)")
    for name in [name for name in chosen if name in NAMES] or NAMES:
        for part in filter(PARTS.__contains__, parts):
            print(f"{name}: {part}")
            PARTS[part](DATA / name)
    for part in filter(WHOLE.__contains__, parts):
        print(part)
        WHOLE[part]()


if __name__ == "__main__":
    main(sys.argv[1:])
