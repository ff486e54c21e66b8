"""pycocotools, run on our tables."""

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def _coco(table, names, frames):
    ignored = table.ignored if len(table.ignored) else np.zeros(len(table), dtype=bool)
    columns = table.frames, table.labels, table.boxes, table.scores, ignored
    coco = COCO()
    coco.dataset = {
        "images": [{"id": frame} for frame in range(frames)],
        "categories": [{"id": id} for id in range(len(names))],
        "annotations": [
            {
                "id": id,
                "image_id": frame,
                "category_id": names.index(table.names[label]),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "score": score,
                "iscrowd": int(crowd),
            }
            for id, (frame, label, (x1, y1, x2, y2), score, crowd) in enumerate(
                zip(*(column.tolist() for column in columns), strict=True), 1
            )
        ],
    }
    coco.createIndex()
    return coco


def reference(truth, detections, cap=100):
    """The finished COCOeval, and each label's AP at the ten thresholds. Ids are rows plus 1."""
    names = sorted({*truth.names, *detections.names})
    frames = 1 + max(truth.frames.max(), detections.frames.max())
    run = COCOeval(_coco(truth, names, frames), _coco(detections, names, frames), "bbox")
    run.params.areaRng, run.params.maxDets = [[0, 1e10]], [cap]
    run.evaluate()
    run.accumulate()
    ap = run.eval["precision"][:, :, :, 0, 0].mean(axis=1).T
    return run, {name: row for name, row in zip(names, ap, strict=True) if row[0] >= 0}
