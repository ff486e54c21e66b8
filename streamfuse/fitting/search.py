"""The search for a method's parameters and ingredients, one at a time, by cross-validated AP."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from streamfuse.core.batch import Table
from streamfuse.evaluation import Scores, evaluate
from streamfuse.fitting.folds import Folds
from streamfuse.model.format import MethodFit, Trial

# A fit for each fold, learned from the other folds, and last the one learned from all.
Fits = list[MethodFit]


class Search:
    """Holds the `best` fits so far. `advance` is called for each candidate that is offered."""

    def __init__(
        self,
        method: str,
        folds: Folds,
        truth: Table,
        start: MethodFit,
        advance: Callable[[], object],
    ) -> None:
        self.method, self.folds, self.truth, self.advance = method, folds, truth, advance
        self.best: Fits = [start] * (len(folds) + 1)
        self.trials: list[Trial] = []
        self._scored: dict[bytes, Scores] = {}

    def score(self, fits: Fits, carry: bool = False) -> Scores:
        key = msgspec.msgpack.encode((fits, carry))
        if key not in self._scored:
            fused = self.folds.fuse(self.method, fits[:-1], carry=carry)
            self._scored[key] = evaluate(self.truth, fused)
        return self._scored[key]

    def changed(self, **fields: Any) -> Fits:
        return [replace(fit, **fields) for fit in self.best]

    def offer(self, candidates: Iterable[Fits], ingredient: str | None = None) -> None:
        """Take the best candidate if it beats the best so far. An `ingredient` is recorded."""
        before, top, chosen = self.score(self.best).ap, -1.0, self.best
        for fits in candidates:
            if (ap := self.score(fits).ap) > top:
                top, chosen = ap, fits
            self.advance()
        if kept := top > before:
            self.best = chosen
        if ingredient:
            self.record(ingredient, before, top, kept)

    def record(self, ingredient: str, without: float, ap: float, kept: bool) -> None:
        trial = Trial(ingredient=ingredient, without=round(without, 4), ap=round(ap, 4), kept=kept)
        self.trials.append(trial)
