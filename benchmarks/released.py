"""The boxes that the released version publishes, from a process that imports its source."""

import os
import pickle
import subprocess
import sys

from streamfuse.core.batch import table_of
from tests.stored.release import released_tree

# Only arrays and built-in types cross over, since the two versions' classes differ.
PROGRAM = """
import pickle, sys
from streamfuse import Fuser
from streamfuse.detections import Frames, Table
from streamfuse.fitting import fit
from streamfuse.offline import fuse_tables

splits = [
    (Frames(**frames), {name: Table(*each) for name, each in tables.items()}, Table(*truth))
    for frames, tables, truth in pickle.load(sys.stdin.buffer)
]
model, results = fit(*splits[0]), []
for frames, tables, _ in splits:
    fused = fuse_tables(Fuser(model, sources=list(tables)), frames, tables)
    table = fused.table
    results.append((table.frames, table.boxes, fused.probability, table.labels, table.names))
pickle.dump(results, sys.stdout.buffer)
"""


def released_boxes(*splits):
    """A table for each split, under the default settings and a model fitted on the first."""

    def fields(table):
        rows = table.frames, table.boxes, table.scores, table.labels.astype("int32")
        return *rows, table.names, table.ignored, table.absent

    plain = [
        (vars(frames), {name: fields(each) for name, each in tables.items()}, fields(truth))
        for frames, tables, truth in splits
    ]
    tree = released_tree()
    output = subprocess.check_output(
        [sys.executable, "-c", PROGRAM],
        input=pickle.dumps(plain),
        cwd=tree,
        env={**os.environ, "PYTHONPATH": str(tree)},
    )
    return [table_of(*each) for each in pickle.loads(output)]
