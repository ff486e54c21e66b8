"""Chooses the ingredients of `evidence` by cross-validated AP. A near tie goes to the safer one."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from streamfuse.fitting.folds import Fold
from streamfuse.fitting.own_scores import hedged, unlearned
from streamfuse.fitting.placers import learn_placers
from streamfuse.fitting.scorers import FADING, learn_frames, learn_tracker, tempered
from streamfuse.fitting.search import Fits, Search, helped
from streamfuse.fitting.sources import correcting
from streamfuse.fusion.methods.evidence import Evidence
from streamfuse.fusion.plan import eased, unfitted_for
from streamfuse.model.format import Memory, MethodFit

IOUS = (0.6, 0.5, 0.7, 0.8)
# The first weighs an edge by its inverse variance, which is best if the sources are independent.
SHARPNESSES = (2.0, 1.0, 4.0)
AGILITIES = (0.05, 0.15, 0.5, 2.0)
# How much of a learned scorer to take.
SHARES = (1.0, 0.5)
HEDGE = 0.5
CARRYING = "carried boxes"
CANDIDATES = 2 * len(IOUS) + len(SHARPNESSES) + len(AGILITIES) + 3 * len(SHARES) + 7


def choose_ingredients(search: Search, fixed: Mapping[str, float]) -> None:
    ious = [fixed["iou"]] if "iou" in fixed else [eased(iou, search.shape) for iou in IOUS]
    unfitted = search.best[0]
    search.best = search.changed(unbias=True, memory=None)
    search.best = search.top((search.changed(iou=iou) for iou in ious), search.margin)
    _choose_curves(search)
    sharp = search.top((search.changed(sharpness=s) for s in SHARPNESSES), search.margin)
    search.offer([sharp], "edges by precision")
    _choose_biases(search)
    _choose_scorer(search, ious)
    search.offer(learn_placers(search.folds, search.truth, search.best), "learned edges", "placer")
    if len(search.truth.objects) > 1:
        _choose_second_guesses(search)
    if any(fold.is_video for fold in search.folds):
        _tune_tracker(search)
        _compare_with_no_model(search, unfitted)
        without, carried = (search.score(search.best, carry).ap for carry in (False, True))
        search.record(CARRYING, without, carried, kept=False)
    else:
        _compare_with_no_model(search, unfitted)
        # Frames of a video that lie far apart say nothing against the smoothing of no model.
        search.best = search.changed(memory=default_memory(search.folds))


def default_memory(folds: Sequence[Fold]) -> Memory | None:
    """The tracker of no model, if there is any video."""
    memory = unfitted_for("evidence", folds[0].shape).memory
    assert memory
    return replace(memory, unseen=FADING) if any(fold.has_video for fold in folds) else None


def _compare_with_no_model(search: Search, unfitted: MethodFit) -> None:
    """If the sources fuse better as they are, keep only their probabilities."""
    folds, fitted, scales = search.folds, search.score(search.best).ap, search.folds[0].scales
    plain = [replace(unfitted, memory=default_memory(folds))] * len(search.best)
    search.folds = folds.remodelled(lambda name, source: unlearned(source, scales[name]))
    without = search.score(search.top([plain])).ap
    # The best of many candidates is flattered, so it must lead clearly.
    if kept := fitted > without + search.margin:
        search.folds = folds
    else:
        search.best = plain
        search.trials = [replace(trial, kept=False) for trial in search.trials]
    search.record("all of these", without, fitted, kept)


def _choose_curves(search: Search) -> None:
    """A curve learned on a few scenes may suit others no better than the source's own score."""
    folds, whole, scales = search.folds, search.score(search.best).ap, search.folds[0].scales
    search.folds = folds.remodelled(lambda name, source: hedged(source, scales[name], HEDGE))
    half = search.score(search.best).ap
    if not (kept := half > whole + search.margin - search.doubt):
        search.folds = folds
    search.record("own scores", whole, half, kept)
    search.advance()


def _choose_scorer(search: Search, ious: Sequence[float]) -> None:
    folds, truth, prior = search.folds, search.truth, Evidence.unfitted.scorer

    def shares_of(fits: Fits) -> Iterator[Fits]:
        for share in SHARES:
            yield [replace(fit, scorer=tempered(fit.scorer, prior, share)) for fit in fits]

    ious = sorted(ious, key=lambda iou: iou != search.best[-1].iou)
    learned = (next(learn_frames(folds, truth, search.changed(iou=iou))) for iou in ious)
    own, shared = learn_frames(folds, truth, search.top(learned, search.margin))
    search.offer(shares_of(shared), "learned score", "scorer")
    search.offer(shares_of(own), "terms for each source", "scorer")


def _choose_biases(search: Search) -> None:
    folds, removed = search.folds, search.score(search.best)
    search.folds = folds.remodelled(lambda _, source: correcting(source, lambda _: False))
    left = search.score(search.best)
    helps = helped(left, removed)
    search.folds = folds.remodelled(lambda _, source: correcting(source, helps))
    kept = any(map(helps, removed.classes))
    search.record(
        "bias removal", left.ap, (search.score(search.best) if kept else removed).ap, kept
    )
    search.advance()


def _choose_second_guesses(search: Search) -> None:
    """Disputes that these frames hold get true probabilities, so settling them must clearly pay."""
    guessing = search.top([search.changed(one_label=False)])
    without, ap = search.score(search.best).ap, search.score(guessing).ap
    if kept := ap != without and ap > without - search.margin:
        search.best = guessing
    search.record("second guesses", without, ap, kept)


def _tune_tracker(search: Search) -> None:
    # A tracker that does not smooth changes no box, but is there for `carry`.
    usual = default_memory(search.folds)
    idle = Memory(agility=1.0, smooth=False, seen=usual.seen if usual else {})
    search.best = search.changed(memory=idle)
    smoothing = (replace(idle, agility=agility, smooth=True) for agility in AGILITIES)
    search.offer((search.changed(memory=memory) for memory in smoothing), "smoothing")
    # A shape's own rule suits other streams better than what a few objects' tracks can teach.
    shares = SHARES[1:] if idle.seen else SHARES
    search.best, rescoring = learn_tracker(search.folds, search.truth, search.best, shares)
    search.offer(rescoring, "score from past frames", None if idle.seen else "seen")
