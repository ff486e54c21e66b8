"""AP against the number of labelled frames."""

from dataclasses import replace

import numpy as np

from benchmarks.splits import read_split, scored
from streamfuse.fitting import fit

COUNTS = (10, 30, 100, 300, 1000)
DRAWS = 3


def sample(given, count, rng):
    """As one would label them: a run of consecutive frames from each stream."""
    frames, tables, truth = given
    runs = []
    for stream, part in enumerate(np.array_split(np.arange(count), len(frames.streams))):
        own = np.flatnonzero(frames.stream == stream)
        runs.append(own[rng.integers(len(own) - len(part) + 1) :][: len(part)])
    kept = np.concatenate(runs)

    def cut(table):
        table = table.select(np.isin(table.frames, kept))
        return table.with_columns(frame=np.searchsorted(kept, table.frames))

    fewer = replace(frames, stream=frames.stream[kept], ids=frames.ids[kept])
    return fewer, {name: cut(table) for name, table in tables.items()}, cut(truth)


def report(folder):
    labelled, unseen = (read_split(folder / split) for split in ("fit", "test"))
    print(f"  labelled frames: mean, lowest and highest AP of {DRAWS} draws")
    for count in COUNTS:
        samples = (sample(labelled, count, np.random.default_rng(seed)) for seed in range(DRAWS))
        aps = [100 * scored(fit(*each, methods=["evidence", "wbf"]), unseen).ap for each in samples]
        print(f"  {count:<34}{np.mean(aps):8.1f}{min(aps):6.1f}{max(aps):6.1f}", flush=True)
