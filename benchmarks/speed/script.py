"""What a user would write on ensemble-boxes: `script.py OUT MOT_FILE...` fuses to one file."""

import sys

import numpy as np
import pandas as pd
from ensemble_boxes import weighted_boxes_fusion

out, *paths = sys.argv[1:]
tables = [pd.read_csv(path, header=None).to_numpy() for path in paths]
frames = np.arange(1, max(table[-1, 0] for table in tables) + 1)
parts = [np.split(table, np.searchsorted(table[:, 0], frames[1:])) for table in tables]
rows = []
for frame, *given in zip(frames, *parts, strict=True):
    corners = [(np.c_[t[:, 2:4], t[:, 2:4] + t[:, 4:6]] + 1000) / 4000 for t in given]
    scores, labels = [t[:, 6].clip(0.01, 1) for t in given], [np.zeros(len(t)) for t in given]
    boxes, scores, _ = weighted_boxes_fusion(corners, scores, labels, iou_thr=0.55)
    boxes = np.c_[4000 * boxes[:, :2] - 1000, 4000 * (boxes[:, 2:] - boxes[:, :2])]
    rows.append(np.c_[np.full((len(boxes), 2), (frame, -1)), boxes, scores])
np.savetxt(out, np.concatenate(rows), "%g", ",")
