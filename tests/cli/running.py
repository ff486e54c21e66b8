"""Runs commands in process, on a scene that is saved as COCO files."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from streamfuse.cli import main

SOURCES = "--source a=a.json --source b=b.json --source c=c.json"


class Ran(NamedTuple):
    status: int | str
    out: str
    err: str


def run(line, *more):
    """The status is 0, or the error's text."""
    out, err = io.StringIO(), io.StringIO()
    arguments = ["streamfuse", *line.split(), *map(str, more)]
    with patch.object(sys, "argv", arguments), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            return Ran(stop.code, out.getvalue(), err.getvalue())


def save_scene(folder, scene):
    """truth.json, and for each source a file of results; b-own.json has other label names."""

    def rows(table):
        columns = (c.tolist() for c in (table.frames, table.labels, table.boxes, table.scores))
        return [
            {"image_id": f, "category_id": c + 1, "bbox": [x, y, x2 - x, y2 - y], "score": score}
            for f, c, (x, y, x2, y2), score in zip(*columns, strict=True)
        ]

    def listed(table, names):
        return {
            "images": [{"id": at} for at in range(len(scene.frames))],
            "categories": [{"id": at, "name": name} for at, name in enumerate(names, 1)],
            "annotations": [{"id": at, **row} for at, row in enumerate(rows(table))],
        }

    documents = {name: rows(table) for name, table in scene.tables.items()}
    documents["truth"] = listed(scene.truth, scene.truth.names)
    documents["b-own"] = listed(scene.tables["b"], ["auto", "pedestrian"])
    for name, document in documents.items():
        (folder / f"{name}.json").write_text(json.dumps(document))
