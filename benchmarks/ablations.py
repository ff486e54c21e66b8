"""The ablations of the DBF paper: static masses, the exponent n, and the number of detectors."""

from msgspec.structs import replace

from benchmarks.splits import fitted, only, read_split, row, scored
from streamfuse.evaluation import evaluate
from streamfuse.fitting import fit
from streamfuse.fusion.methods.baselines.classic import RECALLS

# The last stands for the paper's ideal detector, whose n is infinite.
EXPONENTS = (0.5, 1, 2, 4, 8, 16, 32, 1e9)


def report(folder):
    model, labelled = fitted(folder / "fit"), read_split(folder / "fit")
    unseen, dbf = read_split(folder / "test"), model.methods["dbf"]

    def varied(method, **changes):
        changed = replace(dbf, calibration=None, calibrations={}, **changes)
        return scored(replace(model, method=method, methods={method: changed}), unseen)

    row("dynamic masses", scored(model, unseen, method="dbf"))
    for recall in RECALLS:
        row(f"static masses at recall {recall}", varied("static-dst", recall=recall))
    for exponent in EXPONENTS:
        row(f"n = {exponent:g}", varied("dbf", exponent=exponent, exponents={}))
    published = fit(*labelled, methods=["dbf"], iou=0.3, nms_iou=0.3)
    row("both IoUs at the paper's 0.3", scored(published, unseen))
    print("  detectors, best on `fit` first: dbf, evidence")
    ranked = sorted(labelled[1], key=lambda name: -evaluate(labelled[2], labelled[1][name]).ap)
    for count in range(2, len(ranked) + 1):
        subset = only(unseen, ranked[:count])
        row(f"{count}", *(scored(model, subset, method=name) for name in ("dbf", "evidence")))
