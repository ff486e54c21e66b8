"""Breaks each source in turn, and prints what the weights make of it. The faults are simulated.

Run as `python -m benchmarks.faults`; `--help` lists the ways to run a part of it.
"""

import argparse
import logging
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.breaking import FAULTS, broken, extents, jittered, resent, shuffled
from benchmarks.splits import DATA, NAMES, fitted, read_split
from streamfuse import Fuser
from streamfuse.core.batch import Frames, Table
from streamfuse.core.inputs import batch_of_tables
from streamfuse.core.timeline import timeline_of
from streamfuse.evaluation import evaluate
from streamfuse.model.format import Model
from streamfuse.offline import fuse_tables

RULES = "fixed", "focus", "consensus"
LOST = 0.01


@dataclass
class Trial:
    """One data set, and one way to fuse it."""

    frames: Frames
    tables: dict[str, Table]
    truth: Table
    model: Model | None
    method: str

    def fuser(self, tables, weights="consensus"):
        return Fuser(self.model, sources=list(tables), method=self.method, weights=weights)

    def ap(self, tables, weights="consensus"):
        fused = fuse_tables(self.fuser(tables, weights), self.frames, tables)
        return 100 * evaluate(self.truth, fused.table).ap


def weigh(fuser, frames, tables, start=0, stop=None):
    """The weights of some frames, without fusing them; and the CPU-seconds that they took."""
    stop = stop or len(frames)
    batch = batch_of_tables([tables.get(name) for name in fuser.sources], start, stop)
    slots = fuser.streams.slots_of([frames.streams[s] for s in frames.stream[start:stop]])
    space = fuser.spaces.whole(batch.lists)
    groups, _ = fuser.calibrator.calibrate(batch, space.lookup, slots, fuser.streams)
    timeline = timeline_of(slots, frames.ids[start:stop], None)
    groups = fuser.learner.learn(batch, space, groups, timeline, fuser.streams).groups
    started = time.process_time()
    weights = fuser.weigher.weigh(batch, space.lookup, groups, timeline, fuser.streams)
    return weights, time.process_time() - started


def alarmed_frames(fuser, frames, tables):
    count = 0
    for frame, stream in enumerate(frames.stream):
        weigh(fuser, frames, tables, frame, frame + 1)
        count += fuser.health([frames.streams[stream]]).alarms.any()
    return count


def there_and_back(trial):
    """Each stream on its own, a video followed by itself in reverse, to leave room to recover."""
    for first, stop in sorted(set(zip(*extents(trial.frames), strict=True))):
        origin = np.arange(first, stop)
        if trial.frames.video[trial.frames.stream[first]]:
            origin = np.r_[origin, origin[::-1]]
        frames = Frames(("camera",), (True,), np.zeros_like(origin), np.arange(len(origin)))
        yield frames, {name: resent(table, origin) for name, table in trial.tables.items()}


def delays(trial, name, fault):
    """At worst over the streams: frames to lose the weight and to have it back; others' lowest."""
    lost, back, others = [], [], []
    for frames, tables in there_and_back(trial):
        start, stop = len(frames) // 4, len(frames) // 2
        tables[name] = broken(tables[name], frames, fault, start, stop)
        fuser = trial.fuser(tables)
        weights, _ = weigh(fuser, frames, tables)
        own = weights[:, fuser.sources.index(name)]
        lost.append(min(np.flatnonzero(own[start:stop] <= LOST), default=np.inf))
        back.append(min(np.flatnonzero(own[stop:] == 1), default=np.inf))
        others.append(np.delete(weights, fuser.sources.index(name), axis=1).min())
    return max(lost), max(back), min(others)


def row(title, *cells):
    print(f"  {title:46}" + "".join(f"{cell:>10}" for cell in cells), flush=True)


def report_healthy(trial, rules):
    tables = trial.tables
    row("healthy", *(f"{trial.ap(tables, rule):.2f}" for rule in rules))
    weakest = min(tables, key=lambda name: evaluate(trial.truth, tables[name]).ap)
    copied = tables | {"copy": jittered(tables[weakest])}
    row(f"with a jittered copy of {weakest}", *(f"{trial.ap(copied, rule):.2f}" for rule in rules))
    alarmed = alarmed_frames(trial.fuser(tables), trial.frames, tables)
    seconds = min(weigh(trial.fuser(tables), trial.frames, tables)[1] for _ in range(20))
    cost = 1e6 * seconds / len(trial.frames)
    print(f"  healthy: {alarmed} frames with an alarm; weighing takes {cost:.1f} us a frame")


def report_faults(trial, rules):
    tables = trial.tables
    without = {name: trial.ap({n: t for n, t in tables.items() if n != name}) for name in tables}
    for title, fault in FAULTS.items():
        for name, table in tables.items():
            if fault is shuffled and len(table.names) < 2:
                continue
            given = tables | {name: broken(table, trial.frames, fault)}
            aps = [*(trial.ap(given, rule) for rule in rules), without[name]]
            lost, back, others = delays(trial, name, fault)
            cells = *(f"{ap:.1f}" for ap in aps), f"{lost:.0f}", f"{back:.0f}", f"{others:.2f}"
            row(f"{title}: {name}", *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=NAMES)
    parser.add_argument("--split", default="test")
    parser.add_argument("--fitted", nargs="*", default=["evidence"], help="methods with a model")
    parser.add_argument("--unfitted", nargs="*", default=["evidence"], help="methods without")
    parser.add_argument("--rules", nargs="+", default=RULES)
    parser.add_argument("--models", type=Path, help="a folder to keep the models in between runs")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in options.data:
        model = fitted_model(name, options.models) if options.fitted else None
        given = read_split(DATA / name / options.split)
        for used, methods in (model, options.fitted), (None, options.unfitted):
            for method in methods:
                print(f"{name}, {method}, {'fitted' if used else 'no model'}")
                row("AP", *options.rules, "left out", "lost in", "back in", "others")
                report_healthy(Trial(*given, used, method), options.rules)
                report_faults(Trial(*given, used, method), options.rules)


def fitted_model(name, folder):
    kept = folder and folder / f"{name}.json"
    if kept and kept.exists():
        return Model.load(kept)
    model = fitted(DATA / name / "fit")
    if kept:
        model.save(kept)
    return model


if __name__ == "__main__":
    main()
