"""The search for a method's parameters and ingredients, one at a time, by cross-validated AP."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from streamfuse.evaluation import Scores
from streamfuse.fitting.folds import Folds
from streamfuse.fitting.truth import Truth
from streamfuse.model.format import Learned, MethodFit, Trial

NOISE = 0.25

# A fit for each fold, learned from the other folds, and last the one learned from all.
Fits = list[MethodFit]


class Search:
    """Holds the `best` fits so far. `advance` is called for each candidate that is offered."""

    def __init__(
        self,
        method: str,
        folds: Folds,
        truth: Truth,
        start: MethodFit,
        advance: Callable[[], object],
    ) -> None:
        self.method, self.folds, self.truth, self.advance = method, folds, truth, advance
        self.best: Fits = [start] * (len(folds) + 1)
        self.trials: list[Trial] = []
        self.shape = folds[0].shape
        # A clear lead, in AP.
        self.margin = noise(sum(truth.objects.values())) / 2
        # How much more it takes on video, which shows a few objects again and again.
        self.doubt = noise(truth.distinct) / 2 - self.margin

    def score(self, fits: Fits, carry: bool = False) -> Scores:
        key = msgspec.msgpack.encode((self.method, fits, carry))
        if key not in self.folds.scored:
            fused = self.folds.fuse(self.method, fits[:-1], carry=carry)
            self.folds.scored[key] = self.truth.score(fused, self.folds.starts)
        return self.folds.scored[key]

    def changed(self, **fields: Any) -> Fits:
        return [replace(fit, **fields) for fit in self.best]

    def offer(
        self, candidates: Iterable[Fits], ingredient: str | None = None, part: Learned | None = None
    ) -> None:
        """Take the best candidate if it beats the best so far. An `ingredient` is recorded.

        If the candidates have learned a `part`, it is taken for the labels that it helps.
        """
        before, chosen = self.score(self.best).ap, self.top(candidates)
        tried = self.score(chosen).ap
        if part:
            chosen = self._by_label(chosen, part) or self.best
        if kept := self.score(chosen).ap > before:
            self.best, tried = chosen, self.score(chosen).ap
        if ingredient:
            self.record(ingredient, before, tried, kept)

    def top(self, candidates: Iterable[Fits], head_start: float = 0.0) -> Fits:
        """The best candidate, with a `head_start` in AP for the first."""
        chosen, highest = self.best, -1.0
        for fits in candidates:
            if (ap := self.score(fits).ap + head_start) > highest:
                chosen, highest = fits, ap
            head_start = 0.0
            self.advance()
        return chosen

    def _by_label(self, fits: Fits, part: Learned) -> Fits | None:
        def serving(labels: list[str]) -> Fits:
            return [replace(fit, only=fit.only | {part: labels}) for fit in fits]

        helps = helped(self.score(serving([])), self.score(fits))
        labels = sorted(filter(helps, self.truth.objects))
        return serving(labels) if labels else None

    def record(self, ingredient: str, without: float, ap: float, kept: bool) -> None:
        trial = Trial(ingredient=ingredient, without=round(without, 4), ap=round(ap, 4), kept=kept)
        self.trials.append(trial)


def helped(without: Scores, with_it: Scores) -> Callable[[str | None], bool]:
    """Whether a change helps a label: as it does all, unless the label's own AP clearly differs."""
    overall = with_it.ap > without.ap
    gains = {label: each.ap - without.classes[label].ap for label, each in with_it.classes.items()}
    clear: dict[str | None, bool] = {
        label: gain > 0
        for label, gain in gains.items()
        if abs(gain) > noise(with_it.classes[label].objects)
    }
    return lambda label: clear.get(label, overall)


def noise(objects: int) -> float:
    """The difference in AP that chance may make among so many objects."""
    return NOISE / math.sqrt(objects)
