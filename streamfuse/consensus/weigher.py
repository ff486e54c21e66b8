"""Chooses the rule, lays out what it keeps of each stream, and runs it."""

from collections.abc import Sequence

import numpy as np

from streamfuse.consensus import blindness, ledger
from streamfuse.consensus.changes import Changes
from streamfuse.consensus.focus import BUCKETS, KINDS, leave_one_out, shapley, slide, tally_focus
from streamfuse.consensus.health import Health, backed_shares, closest, mean_confidence
from streamfuse.consensus.judging import FLOOR_OVERLAP, OVERLAP, TYPICAL
from streamfuse.consensus.jury import FEW_SOURCES, NOBODY
from streamfuse.consensus.probes import fresh_probes
from streamfuse.consensus.trust import share_out, weigh_by_trust
from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Batch
from streamfuse.core.state import Part, Setting, Streams
from streamfuse.core.timeline import SETTLED, SLOT
from streamfuse.fusion.groups import Groups, Lookup
from streamfuse.fusion.plan import Plan
from streamfuse.learning.profiles import Profiles

# Sums fade by 1/e so many times over the window, which leaves a thousandth.
FADINGS = 7
# However little two healthy sources overlapped, they are held to this share of the usual.
LEAST_ALLOWANCE = 0.25
# A source is blind once it has missed one moving object for half a window, or for so many frames.
LEAST_BLINDNESS = 150.0
RULE: tuple[Setting, ...] = "sources", "weights"
# The names that checkpoints give the fields of `ledger.State`.
STORED = "ledger", "standing", "kin", "seats", "suspects", "overlooked"
PARTS = *STORED, "counts", "probes", "weights"


class Weigher:
    """Gives each frame its sources' weights, from the frames before it in its stream."""

    def __init__(self, plan: Plan) -> None:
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
        self._panel = self._panel_of(plan, [bool(u and not u.graded) for u in usual])
        self.changes = Changes(self._names)
        self._subsets = (shapley if self._rule == "shapley" else leave_one_out)(count)
        self.parts = {"weights": Part(self._prior.copy(), RULE)}
        if self._rule == "consensus":
            self._start_consensus([bool(u and u.graded) for u in usual])
        elif self._rule != "fixed":
            self.parts["window"] = Part(np.zeros((BUCKETS, count, KINDS)), (*RULE, "window"))
            self.parts["seen"] = Part(np.zeros((), np.int64), (*RULE, "window"))
            self.parts["focus"] = Part(np.ones(count), (*RULE, "window"))

    def _panel_of(self, plan: Plan, ungraded: list[bool]) -> ledger.Panel:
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
            max(self._window / 2, LEAST_BLINDNESS),
            FLOOR_OVERLAP if plan.shape_name == "floor" else OVERLAP,
        )

    def _start_consensus(self, graded: list[bool]) -> None:
        count = len(self._names)
        standing = np.zeros((count, ledger.COLUMNS))
        standing[:, ledger.TRUST], standing[:, ledger.SCORE] = 1, np.nan
        standing[:, ledger.GRADED] = graded
        standing[:, ledger.USUAL_RUN] = np.where(graded, 0.0, ledger.FIRST_RUN)
        sums = np.zeros((count, count, ledger.SUMS))
        sums[..., ledger.CONTESTED] = ledger.LEAST_CONTESTED
        state = ledger.State(
            ledger=sums,
            standing=standing,
            similarities=self._panel.family.astype(np.float64),
            seats=np.full(count, ledger.SETTLED if count <= FEW_SOURCES else 0, np.int64),
            suspects=np.full(count, NOBODY, np.int64),
            tracks=np.zeros((blindness.TRACKS, blindness.COLUMNS), np.float32),
        )
        fresh = *state, *fresh_probes(count), self._shares(state)
        for name, array in zip(PARTS, fresh, strict=True):
            # Sums only fade at another rate under another window, so they outlast a change of it.
            self.parts[name] = Part(np.asarray(array), RULE)

    def _shares(self, state: ledger.State) -> F64:
        weights = np.empty_like(self._prior)
        share_out(self._panel, state, np.ones(len(weights), np.bool_), weights)
        return weights

    def reweigh(self, streams: Streams, slot: int) -> None:
        """Work out a restored stream's next weights: the sources' own may have changed."""
        if self._rule == "consensus":
            weights = self._shares(ledger.State(*(streams[name][slot] for name in STORED)))
        else:
            weights = self._prior * (1 if self._rule == "fixed" else streams["focus"][slot])
        streams["weights"][slot] = weights

    def weigh(
        self, batch: Batch, lookup: Lookup, groups: Groups, timeline: I64, streams: Streams
    ) -> F64:
        """Shape (frames, sources), none above 1. Only the settled frames count as evidence."""
        slots = timeline[SLOT]
        if self._rule == "fixed" or not self._names:
            return np.repeat(self._prior[None], len(slots), axis=0)
        if self._rule != "consensus":
            subsets, credit = self._subsets
            tally = tally_focus(groups, subsets & (self._prior > 0), credit)
            window = streams["window"], streams["seen"], streams["focus"]
            settled = timeline[SETTLED] > 0
            weights = slide(tally, slots, settled, *window, self._window // BUCKETS) * self._prior
            streams["weights"][slots] = streams["focus"][slots] * self._prior
            return weights
        sent = batch.scores, batch.boxes, batch.offsets, batch.by_frame["list"], lookup.left_out
        weights, spans, changes = weigh_by_trust(
            tuple(groups), sent, timeline, tuple(self._panel), streams.of(PARTS)
        )
        self.changes.note(changes, slots, streams.slots)
        if len(self._names) > FEW_SOURCES:
            # Only jurors' probes are kept, and only now is it known who they are.
            sampled = np.unique(slots[spans > 0])
            at, source = np.nonzero(streams["seats"][sampled] == 0)
            streams["probes"][sampled[at], source] = 0
        return weights

    def health(self, streams: Streams, names: Sequence[str]) -> Health:
        slots = np.array([streams.slots[name] for name in names], np.int64)
        weights, learned = streams["weights"][slots], Profiles(self._names, streams, slots)
        if self._rule != "consensus":
            unknown, none = np.full(weights.shape, np.nan), np.zeros(weights.shape, np.int64)
            return Health(
                tuple(names),
                self._names,
                weights,
                unknown,
                none,
                *(unknown,) * 3,
                none > 0,
                learned,
            )
        sums, standing, similarity, *_ = (streams[name][slots] for name in STORED)
        related = similarity > 0.5
        heard = (standing[..., ledger.ABSENT] <= self._panel.patience) & (self._prior > 0)
        shares, peers = backed_shares(sums), ~related & heard[:, None]
        known = peers & ~np.isnan(shares + self._usual_shares)
        return Health(
            tuple(names),
            self._names,
            weights,
            standing[..., ledger.TRUST],
            standing[..., ledger.ALARM].astype(np.int64),
            closest(shares, peers),
            closest(shares, known) - closest(self._usual_shares, known),
            mean_confidence(sums) - self._usual_confidence,
            related.sum(axis=-1) > 1,
            learned,
        )
