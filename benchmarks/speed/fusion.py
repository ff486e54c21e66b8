"""Fusion alone, from arrays in memory. The peers' inputs are converted beforehand."""

import warnings
from functools import partial

import numpy as np
from ensemble_boxes import weighted_boxes_fusion

from benchmarks.speed.peers import sv
from benchmarks.speed.turns import cpu_seconds
from benchmarks.splits import DATA, NAMES, fitted, read_split
from streamfuse import Detections, Fuser
from streamfuse.offline import fuse_tables

# The peers fuse every so many frames, which takes them long enough.
SAMPLE = 5
PEERS = "supervision's Detections.fuse", "ensemble-boxes"


def by_frame(frames, tables):
    """For each frame and source: valid boxes, scores and label ids; and the labels."""
    names = sorted({label for table in tables.values() for label in table.names})
    columns = []
    for table in tables.values():
        table = table.select((table.boxes[:, 2:] > table.boxes[:, :2]).all(axis=1))
        cuts = np.searchsorted(table.frames, np.arange(1, len(frames)))
        whole = table.boxes, table.scores, np.searchsorted(names, table.names)[table.labels]
        columns.append(zip(*(np.split(column, cuts) for column in whole), strict=True))
    return list(zip(*columns, strict=True)), names


def peers(given):
    # One detector's scores are margins.
    sample = [[(b, s.clip(0.01, 1), ids) for b, s, ids in frame] for frame in given[::SAMPLE]]
    theirs = [[sv.Detections(b, confidence=s, class_id=ids) for b, s, ids in f] for f in sample]
    scaled = [
        [*zip(*[((b + 1000) / 4000, s, ids) for b, s, ids in f], strict=True)] for f in sample
    ]

    def ensemble():
        with warnings.catch_warnings(action="ignore"):
            return [weighted_boxes_fusion(*frame, iou_thr=0.55) for frame in scaled]

    work = lambda: [sv.Detections.fuse(*f, threshold=0.55) for f in theirs], ensemble
    return {name: partial(each_frame, w, len(sample)) for name, w in zip(PEERS, work, strict=True)}


def each_frame(work, frames):
    return 1e6 * cpu_seconds(work) / frames


def compare(bench, name):
    (frames, tables, _), model = read_split(DATA / name / "test"), fitted(DATA / name / "fit")
    given, names = by_frame(frames, tables)
    ours = [{s: Detections(*c, names) for s, c in zip(tables, f, strict=True)} for f in given]

    def batched(**options):
        fuse_tables(Fuser(model, **options), frames, tables)

    def one_by_one():
        fuser = Fuser(model)
        for number, frame in enumerate(ours):
            fuser.fuse(frame, frame=number if frames.video[0] else None)

    work = {
        "batched, the default": batched,
        "batched, dbf": partial(batched, method="dbf"),
        "batched, wbf": partial(batched, method="wbf"),
        "batched, wbf with fixed weights, as the peers": partial(
            batched, method="wbf", weights="fixed"
        ),
        "Fuser.fuse, a frame a call": one_by_one,
    }
    for each in work.values():
        each()
    contenders = {title: partial(each_frame, each, len(frames)) for title, each in work.items()}
    found = bench.take_turns(f"{name}, microseconds a frame", contenders | peers(given))
    fastest = min(found[peer] for peer in PEERS)
    bench.check("the default, x the faster peer", fastest / found["batched, the default"], 50)
    bench.check("wbf, x the faster peer", fastest / found["batched, wbf"], 100)
    bench.check(
        "Fuser.fuse, x supervision", found[PEERS[0]] / found["Fuser.fuse, a frame a call"], 20
    )


def run(bench):
    for name in NAMES:
        compare(bench, name)
