"""Chooses the rule, lays out what it keeps of each stream, and runs it."""

from collections.abc import Sequence

import numpy as np

from streamfuse.consensus import ledger
from streamfuse.consensus.focus import leave_one_out, shapley, tally_focus
from streamfuse.consensus.health import Health, backed_shares, closest, mean_confidence
from streamfuse.consensus.judging import FLOOR_OVERLAP, OVERLAP, TYPICAL
from streamfuse.consensus.jury import FEW_SOURCES, NOBODY
from streamfuse.consensus.probes import fresh_probes, reports_of, tally_probes
from streamfuse.consensus.trust import Consensus, share_out, weigh_by_trust
from streamfuse.consensus.window import BUCKETS, slide
from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Batch
from streamfuse.core.state import Part, Setting, Streams
from streamfuse.fusion.groups import Groups, Lookup
from streamfuse.fusion.plan import Plan

# Sums fade by 1/e so many times over the window, which leaves a thousandth.
FADINGS = 7
# However little two healthy sources overlapped, they are held to this share of the usual.
LEAST_ALLOWANCE = 0.25
RULE: tuple[Setting, ...] = "sources", "weights"


class Weigher:
    """Gives each frame its sources' weights, from the frames before it in its stream."""

    def __init__(self, plan: Plan, on_floor: bool) -> None:
        self._rule, self._window = plan.fusion.weights, plan.fusion.window
        self._names, count = tuple(plan.sources), len(plan.sources)
        prior = np.array([0 if s.shadow else s.weight for s in plan.sources.values()], np.float64)
        self._prior = prior / (prior.max(initial=0) or 1)
        usual = [fit.agreement if fit else None for fit in plan.modelled]
        shares = [
            [(u.backed if u else {}).get(name, np.nan) for name in self._names] for u in usual
        ]
        self._usual_shares = np.array(shares).reshape(count, count)
        self._usual_confidence = np.array([u.confidence if u else np.nan for u in usual])
        self._panel = self._panel_of(plan, [bool(u and not u.graded) for u in usual], on_floor)
        self._subsets = (shapley if self._rule == "shapley" else leave_one_out)(count)
        self.parts = {"weights": Part(self._prior.copy(), RULE)}
        if self._rule == "consensus":
            self._start_consensus([bool(u and u.graded) for u in usual])
        elif self._rule != "fixed":
            self.parts["window"] = Part(np.zeros((BUCKETS, count, 2)), (*RULE, "window"))
            self.parts["seen"] = Part(np.zeros((), np.int64), (*RULE, "window"))
            self.parts["focus"] = Part(np.ones(count), (*RULE, "window"))

    def _panel_of(self, plan: Plan, ungraded: list[bool], on_floor: bool) -> ledger.Panel:
        names = np.array([source.family or "" for source in plan.sources.values()], str)
        family = (names == names[:, None]) & (names != "") | np.eye(len(names), dtype=np.bool_)
        # The model only ever makes allowances: a scene may be harder than those it was fitted on.
        allowance = np.fmax(self._usual_shares, self._usual_shares.T) / TYPICAL
        return ledger.Panel(
            self._prior,
            family,
            np.array([fit is not None for fit in plan.modelled], np.bool_),
            np.array(ungraded, np.bool_),
            np.ascontiguousarray(np.fmin(allowance, 1).clip(LEAST_ALLOWANCE)),
            FADINGS / self._window,
            self._window / 3,
            FLOOR_OVERLAP if on_floor else OVERLAP,
        )

    def _start_consensus(self, graded: list[bool]) -> None:
        count = len(self._names)
        sources, kin = np.zeros((count, ledger.COLUMNS)), self._panel.family.astype(np.float64)
        sources[:, ledger.TRUST], sources[:, ledger.SCORE] = 1, np.nan
        sources[:, ledger.GRADED] = graded
        counts, probes = fresh_probes(count)
        fresh = Consensus(
            np.zeros((count, count, ledger.EVIDENCE + 1)),
            sources,
            kin,
            np.full(count, ledger.SETTLED if count <= FEW_SOURCES else 0, np.int64),
            np.full(count, NOBODY, np.int64),
            probes,
            self._shares(sources, kin),
        )
        # Sums only fade at another rate under another window, so they outlast a change of it.
        self.parts = {name: Part(array, RULE) for name, array in fresh._asdict().items()}
        self.parts["counts"] = Part(counts, RULE)

    def _shares(self, sources: F64, kin: F64) -> F64:
        weights, everyone = np.empty(len(sources)), np.ones(len(sources), np.bool_)
        share_out.py_func(self._panel, sources, kin, everyone, weights)  # type: ignore[attr-defined]
        return weights

    def reweigh(self, streams: Streams, slot: int) -> None:
        """Work out a restored stream's next weights: the sources' own may have changed."""
        if self._rule == "consensus":
            weights = self._shares(streams["standing"][slot], streams["kin"][slot])
        else:
            weights = self._prior * (1 if self._rule == "fixed" else streams["focus"][slot])
        streams["weights"][slot] = weights

    def weigh(
        self, batch: Batch, lookup: Lookup, groups: Groups, slots: I64, streams: Streams
    ) -> F64:
        """Shape (frames, sources), none above 1."""
        if self._rule == "fixed" or not self._names:
            return np.repeat(self._prior[None], len(slots), axis=0)
        if self._rule == "consensus":
            reports = reports_of(batch, lookup, self._prior)
            tallies = tally_probes(groups, reports, slots, streams["counts"], streams["probes"])
            state = Consensus(*map(streams.__getitem__, Consensus._fields))
            return weigh_by_trust(*tallies, reports, slots, self._panel, state)
        subsets, credit = self._subsets
        tally = tally_focus(groups, subsets & (self._prior > 0), credit)
        window = streams["window"], streams["seen"], streams["focus"]
        weights = slide(tally, slots, *window, self._window // BUCKETS) * self._prior
        streams["weights"][slots] = streams["focus"][slots] * self._prior
        return weights

    def health(self, streams: Streams, names: Sequence[str]) -> Health:
        slots = np.array([streams.slots[name] for name in names], np.int64)
        weights = streams["weights"][slots]
        if self._rule != "consensus":
            unknown, none = np.full(weights.shape, np.nan), np.zeros(weights.shape, np.int64)
            return Health(
                tuple(names), self._names, weights, unknown, none, *(unknown,) * 3, none > 0
            )
        sums, sources = streams["ledger"][slots], streams["standing"][slots]
        kin = streams["kin"][slots] > 0.5
        heard = (sources[..., ledger.ABSENT] <= self._panel.patience) & (self._prior > 0)
        shares, peers = backed_shares(sums), ~kin & heard[:, None]
        known = peers & ~np.isnan(shares + self._usual_shares)
        return Health(
            tuple(names),
            self._names,
            weights,
            sources[..., ledger.TRUST],
            sources[..., ledger.ALARM].astype(np.int64),
            closest(shares, peers),
            closest(shares, known) - closest(self._usual_shares, known),
            mean_confidence(sums) - self._usual_confidence,
            kin.sum(axis=-1) > 1,
        )
