"""Accuracy and speed on 3D boxes (KITTI) and oriented ones (DOTA), beside WBF in plain shapely.

In 3D the figure is all-point AP: the mean of cars at IoU 0.7, and pedestrians and cyclists at 0.5.
A match with a van or a sitting person is neither right nor wrong.
"""

import logging
from functools import cache

import numpy as np
import shapely

from benchmarks.speed.turns import cpu_seconds
from benchmarks.splits import DATA, fused, source_paths
from streamfuse import files
from streamfuse.evaluation import evaluate_tracks, match
from streamfuse.fitting import fit
from streamfuse.shapes.catalog import corners

LIDARS = "pointrcnn", "pvrcnn", "second"
IOUS = {"Car": 0.7, "Pedestrian": 0.5, "Cyclist": 0.5}


@cache
def read(folder, shape, only=None):
    paths = {name: path for name, path in source_paths(folder).items() if not only or name in only}
    dataset = files.load(paths, truth=folder / "truth", shape=shape, details=())
    return dataset.frames, dataset.sources, dataset.truth


def kitti(split):
    return read(DATA / "kitti" / split, "box3d", LIDARS)


def all_point_ap(truth, table, label, iou):
    truth, table = (t.select(np.array(t.names)[t.labels] == label) for t in (truth, table))
    found = match(truth.with_columns(ignored=truth.labels < 0), table, iou, max_detections=None)
    order = np.argsort(-table.scores, kind="stable")
    hits = found.true[0][order][~(found.true[0] & truth.ignored[found.truth[0]])[order]]
    precision = np.maximum.accumulate((hits.cumsum() / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return 100 * precision[hits].sum() / np.count_nonzero(~truth.ignored)


def ap_3d(truth, table):
    return [all_point_ap(truth, table, *each) for each in IOUS.items()]


def plain_wbf(boxes, scores, iou):
    """One frame and label, as a user would write it: only boxes whose bounds meet are compared."""
    clusters, merged, outlines = [], [], []
    for row in np.argsort(-scores):
        box, outline = boxes[row], shapely.Polygon(corners(boxes[row : row + 1])[0])
        best, at = iou, None
        for other in np.flatnonzero(shapely.intersects(outline, outlines)) if outlines else ():
            shared, sizes = outline.intersection(outlines[other]).area, 0
            for each, polygon in (box, outline), (merged[other], outlines[other]):
                sizes += polygon.area * (each[5] if len(box) == 7 else 1)
            if len(box) == 7:
                pair = np.array([box, merged[other]])
                shared *= max(
                    min(pair[:, 2] + pair[:, 5] / 2) - max(pair[:, 2] - pair[:, 5] / 2), 0
                )
            if shared / (sizes - shared) > best:
                best, at = shared / (sizes - shared), other
        if at is None:
            clusters.append([row]), merged.append(box), outlines.append(outline)
            continue
        clusters[at].append(row)
        members = boxes[clusters[at]]
        members[:, -1] -= np.pi * np.round((members[:, -1] - members[0, -1]) / np.pi)
        merged[at] = np.average(members, 0, scores[clusters[at]])
        outlines[at] = shapely.Polygon(corners(merged[at][None])[0])
    return merged, [scores[rows].sum() for rows in clusters]


def compare_speed(name, given, shape):
    tables = given[1].values()
    boxes, scores = (np.concatenate([getattr(t, n) for t in tables]) for n in ("boxes", "scores"))
    keys = np.concatenate([np.array(t.names)[t.labels] + t.frames.astype(str) for t in tables])
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.unique(keys[order], return_index=True)[1][1:])
    scores = 1 / (1 + np.exp(-scores))
    theirs = cpu_seconds(lambda: [plain_wbf(boxes[rows], scores[rows], 0.25) for rows in groups])
    for method in "evidence", "wbf":
        ours = min(
            cpu_seconds(lambda m=method: fused(None, given, shape=shape, method=m)) for _ in "abc"
        )
        each = 1e6 * ours / len(boxes)
        print(f"{name}, {method}: {each:.2f} us a box, {theirs / ours:.0f} times shapely")


def main():
    logging.disable(logging.WARNING)
    test, model = kitti("test"), fit(*kitti("fit"))
    frames, tables, truth = test
    tables = tables | {"no model": fused(None, test, shape="box3d").table}
    for method in "evidence", "wbf", "dbf", "nms":
        tables[f"fitted, {method}"] = fused(model, test, method=method).table
    print(f"{'KITTI in 3D':20}    AP    Car   Ped.   Cyc.   HOTA   IDF1")
    for name, table in tables.items():
        figures = [np.mean(each := ap_3d(truth, table)), *each]
        if name not in LIDARS:
            tracks = evaluate_tracks(frames, truth, table)
            figures += [100 * tracks.hota, 100 * tracks.idf1]
        print(f"{name:20}", *(f"{figure:6.1f}" for figure in figures))
    compare_speed("KITTI", test, "box3d")
    compare_speed("DOTA", read(DATA / "dota", "oriented"), "oriented")


if __name__ == "__main__":
    main()
