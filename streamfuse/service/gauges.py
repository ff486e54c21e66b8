"""Measures an engine for the metrics."""

from collections.abc import Mapping

import numpy as np

from streamfuse.alignment.mismatch import Mismatch
from streamfuse.engine import Engine
from streamfuse.service.status import Gauges


def measure(engine: Engine, now: float, mismatches: Mapping[int, Mismatch]) -> Gauges:
    aligner, names = engine.aligner, engine.fuser.sources
    lag, silent, live = dict.fromkeys(names, 0), dict.fromkeys(names, 0), []
    for partition in aligner.partitions:
        lag[names[partition.source]] += max(partition.end - partition.position, 0)
    for stream in aligner.streams.values():
        if now - stream.heard <= aligner.timing.silent_after:
            live.append(list(engine.fuser.weights(stream.name).values()))
            for name, voice in zip(names, stream.voices, strict=True):
                silent[name] += voice.silent
    weights = np.array(live).T.tolist()
    return Gauges(
        streams=len(aligner.streams),
        quiet_streams=len(aligner.streams) - len(live),
        open_frames=aligner.open_frames,
        lag=lag,
        least_weight=dict(zip(names, map(min, weights), strict=False)),
        mean_weight={name: sum(w) / len(w) for name, w in zip(names, weights, strict=False)},
        silent_streams=silent,
        unmatched_streams=dict.fromkeys(names, 0)
        | {names[source]: found.streams for source, found in mismatches.items()},
    )
