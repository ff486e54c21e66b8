"""Chooses the ingredients of `evidence`. None is kept unless it raises the cross-validated AP."""

from collections.abc import Mapping

from msgspec.structs import replace

from streamfuse.fitting.scorers import learn_frames, learn_tracker
from streamfuse.fitting.search import Search
from streamfuse.model.format import Memory

IOUS = (0.5, 0.6, 0.7, 0.8)
SHARPNESSES = (1.0, 2.0, 4.0)
AGILITIES = (0.3, 1.0, 3.0, 10.0)
CARRYING = "carried boxes"
CANDIDATES = 2 * len(IOUS) + len(SHARPNESSES) + len(AGILITIES) + 3


def choose_ingredients(search: Search, fixed: Mapping[str, float]) -> None:
    folds, truth = search.folds, search.truth
    ious = [fixed["iou"]] if "iou" in fixed else IOUS
    search.offer(search.changed(iou=iou) for iou in ious)
    search.offer((search.changed(sharpness=s) for s in SHARPNESSES), "edges by precision")
    search.offer([search.changed(unbias=True)], "bias removal")
    learned = (learn_frames(folds, truth, search.changed(iou=iou), False) for iou in ious)
    search.offer(learned, "learned score")
    search.offer([learn_frames(folds, truth, search.best, True)], "terms for each source")
    if any(fold.is_video for fold in folds):
        _tune_tracker(search)


def _tune_tracker(search: Search) -> None:
    # A tracker that neither smooths nor rescores changes no box, but is there for `carry`.
    idle = Memory(agility=1.0, smooth=False)
    search.best = search.changed(memory=idle)
    smoothing = (replace(idle, agility=agility, smooth=True) for agility in AGILITIES)
    search.offer((search.changed(memory=memory) for memory in smoothing), "smoothing")
    search.best, rescoring = learn_tracker(search.folds, search.truth, search.best)
    search.offer([rescoring], "score from past frames")
    without, carried = (search.score(search.best, carry).ap for carry in (False, True))
    search.record(CARRYING, without, carried, kept=False)
