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
# By data set: the sources that its figures are for, if not all.
SETS = {
    "mot17": None,
    "voc2007": None,
    "aicity": None,
    "coco": None,
    "kitti": ("pointrcnn", "pvrcnn", "yolov3", "yolox"),
    "pets09": ("hog", "motion"),
}


def source_paths(split):
    return {path.stem: path for path in sorted(split.iterdir()) if path.stem != "truth"}


@cache
def read_split(split):
    dataset = files.load(source_paths(split), truth=next(split.glob("truth*")))
    return dataset.frames, dataset.sources, dataset.truth


def read_set(name, split):
    given = read_split(DATA / name / split)
    return only(given, SETS[name] or given[1])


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
