"""Prints HOTA, IDF1 and MOTA of our ids, and of three trackers tuned on `fit`, for each input.

Run as `python -m benchmarks.tracking [SET...]`, after `pip install '.[dev,tracking]'`. Tuning takes
about half an hour, so the trackers' results are kept in build/tracking. Delete it to tune again.
"""

import json
import logging
import sys
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path

from benchmarks.released import released_boxes
from benchmarks.splits import DATA, fused, read_set
from benchmarks.tuned_trackers import TRACKERS, track, tune, untuned
from benchmarks.tuned_wbf import plain_wbf, scaled
from streamfuse.evaluation import evaluate_tracks
from streamfuse.fitting import fit

SETS = ("pets09", "aicity", "mot17", "kitti")
SPLITS = ("fit", "test")
INPUTS = ("released", "wbf", "source")
KEPT = Path(__file__).parents[1] / "build" / "tracking" / f"trackers-{version('trackers')}"


def figures(given, table):
    frames, _, truth = given
    scores = evaluate_tracks(frames, truth, table)
    return [scores.hota, scores.idf1, scores.mota]


def best_source(given):
    """By HOTA, behind a ByteTrack whose thresholds suit the source's scores."""
    frames, tables, truth = given

    def hota(name):
        options = untuned("ByteTrack", truth, tables[name])
        return figures(given, track("ByteTrack", frames, tables[name], options))[0]

    return max(tables, key=hota)


@cache
def boxes_of(name, kind):
    """What the input is called, and its table in each split."""
    splits = [read_set(name, split) for split in SPLITS]
    fitting = splits[0][1]
    if kind == "released":
        return "released boxes", released_boxes(*splits)
    if kind == "wbf":
        return "plain WBF", [plain_wbf(frames, tables, fitting) for frames, tables, _ in splits]
    best = best_source(splits[0])
    return best, [scaled(tables[best], fitting[best].scores) for _, tables, _ in splits]


def peer(name, kind, tracker):
    path = KEPT / f"{name}-{kind}-{tracker}.json"
    if not path.exists():
        title, tables = boxes_of(name, kind)
        frames, _, truth = read_set(name, "fit")
        options = tune(tracker, frames, truth, tables[0])
        result = {"title": f"{tracker} on {title}", "options": options}
        for split, table in zip(SPLITS, tables, strict=True):
            given = read_set(name, split)
            result[split] = figures(given, track(tracker, given[0], table, options))
        KEPT.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result, indent=1))
    return json.loads(path.read_text())


def ours(name, title, model):
    splits = {split: read_set(name, split) for split in SPLITS}
    scores = {split: figures(given, fused(model, given).table) for split, given in splits.items()}
    return {"title": title, **scores}


def line(result):
    columns = ("".join(f"{100 * each:6.1f}" for each in result[split]) for split in SPLITS)
    return f"  {result['title']:30}{'     '.join(columns)}"


def report(name):
    print(f"{name:28}fit:  HOTA  IDF1  MOTA test: HOTA  IDF1  MOTA", flush=True)
    peers = []
    for kind, tracker in product(INPUTS, TRACKERS):
        peers.append(peer(name, kind, tracker))
        print(line(peers[-1]), flush=True)
    print(line(ours(name, "streamfuse without a model", None)), flush=True)
    print(line(fitted := ours(name, "streamfuse", fit(*read_set(name, "fit")))))
    best = max(peers, key=lambda each: each["test"][0])
    hota, idf1, _ = (100 * (a - b) for a, b in zip(fitted["test"], best["test"], strict=True))
    print(f"  Against {best['title']}, on test: {hota:+.1f} HOTA, {idf1:+.1f} IDF1\n", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    if unknown := set(sys.argv[1:]) - set(SETS):
        sys.exit(f"{unknown.pop()!r} is not one of {', '.join(SETS)}")
    for name in sys.argv[1:] or SETS:
        if not (DATA / name).is_dir():
            sys.exit(f"{DATA / name} is absent: set TEST_DATA (docs/development.md)")
        report(name)
