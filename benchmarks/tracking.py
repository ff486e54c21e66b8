"""Prints ByteTrack's MOTA and IDF1 on MOT17 `test`, for each input. All is tuned on `fit`.

Run as `python -m benchmarks.tracking [INPUT...]`, after `pip install '.[tracking]'`.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from trackers import ByteTrackTracker
from trackers.eval import evaluate_mot_sequences

from benchmarks.splits import DATA, fitted, fused, read_split
from benchmarks.tuned_wbf import TunedWbf
from benchmarks.tuning import climb, true_shares
from streamfuse import Detections

MOT17 = DATA / "mot17"
INPUTS = ("dpm", "frcnn", "sdp", "wbf", "wbf-plain", "default", "carry")
FRAME_RATES = {"MOT17-05": 14}  # 30 in the others
# Scores come on different scales, so thresholds are tried where these shares of boxes are true.
SHARES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def split(name):
    return read_split(MOT17 / name)


@cache
def peer():
    return TunedWbf(*split("fit"))


def boxes_of(name, split_name):
    frames, tables, _ = split(split_name)
    if name in tables:
        return tables[name]
    if name == "wbf":
        return peer().fuse(frames, tables)
    if name == "wbf-plain":
        # What is best for AP need not be best for a tracker.
        plain = {**dict.fromkeys(peer().options, 1), "calibrated": False, "iou": 0.55}
        return peer().fuse(frames, tables, plain)
    ours = fused(fitted(MOT17 / "fit"), split(split_name), carry=name == "carry")
    return replace(ours.table, scores=ours.probability)


def track(frames, table, folder, *, floor, **options):
    """Writes a MOTChallenge file a sequence. Boxes scored under `floor` never reach the tracker."""
    table = table.select(table.scores >= floor)
    starts = np.searchsorted(table.frames, np.arange(len(frames) + 1))
    for stream, name in enumerate(frames.streams):
        tracker, lines = ByteTrackTracker(frame_rate=FRAME_RATES.get(name, 30), **options), []
        for at in np.flatnonzero(frames.stream == stream):
            rows = slice(starts[at], starts[at + 1])
            out = tracker.update(Detections(table.boxes[rows], table.scores[rows]).to_supervision())
            lines += [
                f"{frames.ids[at]},{number},{x},{y},{x2 - x},{y2 - y},1,-1,-1,-1\n"
                for number, (x, y, x2, y2) in zip(out.tracker_id, out.xyxy.tolist(), strict=True)
                if number >= 0
            ]
        (folder / f"{name}.txt").write_text("".join(lines))


def score(split_name, table, options):
    with TemporaryDirectory() as folder:
        track(split(split_name)[0], table, Path(folder), **options)
        truth = MOT17 / split_name / "truth"
        return evaluate_mot_sequences(truth, folder, metrics=["CLEAR", "Identity"]).aggregate


def candidates(table):
    """For each option, the values to try and where to start."""
    scores, share = true_shares(split("fit")[2], table)
    levels = scores[np.searchsorted(share, SHARES).clip(max=len(scores) - 1)].tolist()
    level = dict(zip(SHARES, levels, strict=True))
    return {
        "floor": (sorted(set(levels)), level[0.3]),
        "track_activation_threshold": (sorted(set(levels)), level[0.7]),
        "high_conf_det_threshold": (sorted(set(levels)), level[0.6]),
        "minimum_iou_threshold": ([0.05, 0.1, 0.2, 0.3, 0.4, 0.5], 0.2),
        "lost_track_buffer": ([15, 30, 60, 90], 30),
        "minimum_consecutive_frames": ([1, 2, 3], 2),
    }


def tune(table):
    def merit(options):
        result = score("fit", table, options)
        return result.CLEAR.MOTA + result.Identity.IDF1

    return climb(candidates(table), merit)


def report(name):
    def rounded(table):
        # The tracker compares float32 scores, which must not fall just short of their own level.
        return replace(table, scores=table.scores.astype(np.float32).astype(np.float64))

    options = tune(rounded(boxes_of(name, "fit")))
    result = score("test", rounded(boxes_of(name, "test")), options)
    clear, chosen = result.CLEAR, " ".join(f"{value:.3g}" for value in options.values())
    print(
        f"{name:10}{100 * clear.MOTA:6.1f}{100 * result.Identity.IDF1:6.1f}"
        f"{clear.CLR_FP:8}{clear.CLR_FN:8}{clear.IDSW:10}  {chosen}",
        flush=True,
    )


if __name__ == "__main__":
    if not MOT17.is_dir():
        sys.exit(f"{MOT17} is absent: set TEST_DATA (docs/development.md)")
    print("input       MOTA  IDF1   false  missed  switches  floor start high IoU buffer frames")
    for name in sys.argv[1:] or INPUTS:
        report(name)
