"""KITTI's tracking text as image boxes, under the 2D rule of its benchmark."""

import numpy as np

from streamfuse.core.batch import Frames, table_of

CLASSES = "Car", "Cyclist", "Pedestrian"
# Objects of these types are ignored regions for these classes.
NEIGHBOURS = {"Van": ("Car",), "Person": ("Pedestrian",), "DontCare": CLASSES}
LEAST_HEIGHT, MOST_OCCLUDED = 25, 2
FRAME, ID, TYPE, TRUNCATED, OCCLUDED, BOX, SCORE = 0, 1, 2, 3, 4, slice(6, 10), 17


def read_kitti(truth, sources):
    """From the folders of the truth and of each source: the frames, the tables and the truth."""
    names = [file.name for file in sorted(truth.iterdir())]
    lengths = [1 + max(int(row[FRAME]) for row in _rows(truth / name)) for name in names]
    frames = Frames(
        tuple(name.removesuffix(".txt") for name in names),
        (True,) * len(names),
        np.repeat(np.arange(len(names)), lengths),
        np.concatenate([np.arange(length) for length in lengths]),
    )

    def table(folder, entries):
        found = [
            (first + int(row[FRAME]), [*map(float, row[BOX])], int(row[ID]), *entry)
            for name, first, length in zip(names, np.cumsum([0, *lengths]), lengths, strict=False)
            for row in _rows(folder / name)
            if int(row[FRAME]) < length
            for entry in entries(row)
        ]
        found.sort(key=lambda entry: entry[0])
        at, boxes, ids, types, scores, ignored = map(np.array, zip(*found, strict=True))
        known, labels = np.unique(types, return_inverse=True)
        columns = {"ignored": ignored, "track_ids": ids} if folder == truth else {}
        return table_of(at, boxes, scores, labels, tuple(known.tolist()), **columns)

    tables = {name: table(folder, _detections) for name, folder in sources.items()}
    return frames, tables, table(truth, _objects)


def _rows(file):
    return [line.split() for line in file.read_text().splitlines() if line.strip()]


def _is_small(row):
    _, top, _, bottom = map(float, row[BOX])
    return bottom - top < LEAST_HEIGHT


def _detections(row):
    wanted = row[TYPE] in CLASSES and not _is_small(row)
    return [(row[TYPE], float(row[SCORE]), False)] if wanted else []


def _objects(row):
    if row[TYPE] not in CLASSES:
        return [(label, 1.0, True) for label in NEIGHBOURS.get(row[TYPE], ())]
    hard = float(row[TRUNCATED]) > 0 or float(row[OCCLUDED]) > MOST_OCCLUDED or _is_small(row)
    return [(row[TYPE], 1.0, hard)]
