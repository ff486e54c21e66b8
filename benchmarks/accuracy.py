"""Prints the AP of each detector and of each method: fitted on `fit`, scored on `test`.

Run as `python benchmarks/accuracy.py`. TEST_DATA names the folder of the public data sets.
"""

import os
import sys
import time
from pathlib import Path

from streamfuse import Fuser, files
from streamfuse.evaluation import evaluate
from streamfuse.fitting import fit
from streamfuse.fusion.methods import METHODS
from streamfuse.offline import fuse_tables

DATA = Path(os.environ.get("TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


def source_paths(split):
    return {path.name: path for path in sorted(split.iterdir()) if path.name != "truth"}


def read_split(split):
    dataset = files.load(source_paths(split), truth=split / "truth")
    return dataset.frames, dataset.sources, dataset.truth


def report(folder):
    labelled = read_split(folder / "fit")
    started = time.process_time()
    model = fit(*labelled)
    print(f"{folder.name}: fitted in {time.process_time() - started:.0f} CPU-seconds")
    frames, tables, truth = read_split(folder / "test")

    def row(name, table):
        scores = evaluate(truth, table)
        print(f"  {name:32}{100 * scores.ap:6.1f}{100 * scores.ap50:6.1f}")

    def fused(model, **fusion):
        return fuse_tables(Fuser(model, sources=list(tables), **fusion), frames, tables).table

    print(f"  {'':32}{'AP':>6}{'AP50':>6}")
    for name, table in tables.items():
        row(name, table)
    for method in METHODS:
        row(f"{method}, no model", fused(None, method=method))
        chosen = ", chosen" if method == model.method else ""
        row(f"{method}, fitted{chosen}", fused(model, method=method))
    published = fit(*labelled, method="dbf", iou=0.3, nms_iou=0.3)
    row("dbf, fitted, both IoUs at 0.3", fused(published))


if __name__ == "__main__":
    for name in "mot17", "voc2007":
        if not (DATA / name).is_dir():
            sys.exit(f"{DATA / name} is absent: set TEST_DATA (docs/development.md)")
        report(DATA / name)
