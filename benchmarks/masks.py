"""Four YOLACT models' masks: person AP by pycocotools, and the speed against voting on bitmaps."""

import contextlib
import io
import json
import warnings
from collections import defaultdict
from itertools import combinations, pairwise

import numpy as np
from pycocotools import mask as codec
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.speed.turns import Bench, cpu_seconds
from benchmarks.splits import DATA
from streamfuse import Detections, Fuser
from streamfuse.details.masking import Canvas, Layer, Members, merged_masks
from streamfuse.details.voting import QUORUM

FOLDER, PERSON = DATA / "coco-masks", 1


def read():
    """By source: COCO's results."""
    return {path.stem: json.loads(path.read_bytes()) for path in sorted(FOLDER.glob("yolact*"))}


def frames_of(results):
    """By image and source."""
    rows = defaultdict(lambda: {name: [] for name in results})
    for name, its in results.items():
        for row in its:
            rows[row["image_id"]][name].append(row)
    return {at: {name: _detections(its) for name, its in rows[at].items()} for at in sorted(rows)}


def _detections(rows):
    boxes = [[x, y, x + w, y + h] for x, y, w, h in (row["bbox"] for row in rows)]
    scores, labels, masks = ([r[n] for r in rows] for n in ("score", "category_id", "segmentation"))
    return Detections(boxes, scores, labels, masks=masks)


def _as_coco(mask):
    return {"size": list(mask.size), "counts": mask.counts}


def fused_results(frames):
    fuser = Fuser()
    return [
        {"image_id": at, "category_id": label, "score": score, "segmentation": _as_coco(mask)}
        for at, fused in ((at, fuser.fuse(frame)) for at, frame in frames.items())
        for label, score, mask in zip(
            fused.labels.tolist(), fused.quality.tolist(), fused.masks or (), strict=True
        )
        if mask
    ]


def person_ap(results):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(FOLDER / "truth_person_masks.json")
        fields = "image_id", "category_id", "score", "segmentation"
        rows = [{n: row[n] for n in fields} for row in results if row["image_id"] in truth.imgs]
        scorer = COCOeval(truth, truth.loadRes(rows), "segm")
        scorer.params.catIds = [PERSON]
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return 100 * scorer.stats[0]


def members_of(frames):
    """By frame: the members of each fused box that has enough of them for a vote."""
    fuser = Fuser()
    for frame in frames.values():
        fused = fuser.fuse(frame)
        rows = [
            (box, -float(frame[name].scores[at]), frame[name].masks[at])
            for box, positions in enumerate(fused.members[fused.support > 2].tolist())
            for name, at in zip(fused.sources, positions, strict=True)
            if at >= 0
        ]
        if rows:
            boxes, pulls, masks = zip(*sorted(rows, key=lambda row: row[:2]), strict=True)
            layer = Layer(Canvas(each.details for each in frame.values() if each), None)
            yield (
                boxes[-1] + 1,
                Members(masks, [layer] * len(masks), np.array(boxes), -np.array(pulls)),
            )


def on_bitmaps(count, members):
    """With pycocotools' codec, and adding up only the columns that some member has."""
    masks = []
    for start, stop in pairwise(members.boxes.searchsorted(range(count + 1))):
        sent = [*map(_as_coco, members.masks[start:stop])]
        bitmaps, pulls = codec.decode(sent), np.float32(members.pulls[start:stop])
        left, _, width, _ = codec.toBbox(sent).astype(int).T
        used, won = slice(left.min(), (left + width).max()), np.zeros_like(bitmaps[..., 0])
        votes = sum(pull * bitmaps[:, used, at] for at, pull in enumerate(pulls))
        won[:, used] = votes > QUORUM * pulls.sum()
        masks.append(codec.encode(won))
    return masks


def main():
    warnings.simplefilter("ignore", DeprecationWarning)  # pycocotools' own
    results = read()
    alone = {name: person_ap(its) for name, its in results.items()}
    print(f"{'person mask AP':58}{'fused':>9}{'best source':>20}")
    for names in (some for count in (4, 3, 2) for some in combinations(results, count)):
        ap = person_ap(fused_results(frames_of({name: results[name] for name in names})))
        title = ", ".join(name.removeprefix("yolact_") for name in names)
        print(f"  {title:56}{ap:9.1f}{max(map(alone.get, names)):20.1f}")

    bench, work = Bench(3), list(members_of(frames_of(results)))
    count = sum(boxes for boxes, _ in work)

    def timed(vote):
        return lambda: 1e6 / count * cpu_seconds(lambda: [vote(*frame) for frame in work])

    ways = {"on runs": timed(merged_masks), "on bitmaps": timed(on_bitmaps)}
    costs = bench.take_turns(f"microseconds for each of {count:,} votes", ways)
    bench.check("times faster than on bitmaps", costs["on bitmaps"] / costs["on runs"], least=5)
    return bench.missed


if __name__ == "__main__":
    raise SystemExit(main())
