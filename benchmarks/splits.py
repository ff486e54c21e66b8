"""The public data sets, the models fitted on them, and their scores, each worked out once."""

import os
from functools import cache
from pathlib import Path

from streamfuse import Fuser, files
from streamfuse.evaluation import evaluate
from streamfuse.fitting import fit
from streamfuse.offline import fuse_tables

DATA = Path(os.environ.get("TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
NAMES = ("mot17", "voc2007")


def source_paths(split):
    return {path.name: path for path in sorted(split.iterdir()) if path.name != "truth"}


@cache
def read_split(split):
    dataset = files.load(source_paths(split), truth=split / "truth")
    return dataset.frames, dataset.sources, dataset.truth


@cache
def fitted(split):
    return fit(*read_split(split))


def only(given, sources):
    frames, tables, truth = given
    return frames, {name: tables[name] for name in sources}, truth


def without(given, source):
    return only(given, [name for name in given[1] if name != source])


def fused(model, given, **fusion):
    frames, tables, _ = given
    return fuse_tables(Fuser(model, sources=list(tables), **fusion), frames, tables)


def scored(model, given, **fusion):
    return evaluate(given[2], fused(model, given, **fusion).table)


def row(name, *scores):
    print(f"  {name:34}", *(f"{100 * s.ap:7.2f} ({100 * s.ap50:.1f})" for s in scores), flush=True)
