"""Joins a model, the options and a batch's label names into the arrays that kernels read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, count, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F32, F64, I32, Bools
from streamfuse.core.batch import Batch, Lists
from streamfuse.core.cache import Cache
from streamfuse.core.errors import InputError
from streamfuse.core.inputs import narrowed
from streamfuse.core.labels import Names, all_ids, label_array
from streamfuse.core.options import Fusion, Source
from streamfuse.fusion.groups import KNOWN, UNKNOWN, UNSAID, Lookup
from streamfuse.fusion.logistic import coefficients
from streamfuse.fusion.methods.evidence import Edges, feature_names
from streamfuse.fusion.methods.registry import METHODS, WITHOUT_MODEL
from streamfuse.fusion.scales import SCALES, UNIT
from streamfuse.model.curves import NO_CURVE, lay_out
from streamfuse.model.format import Calibration, Model
from streamfuse.shapes.box import BOX
from streamfuse.tracking.tracker import SEEN_FEATURES, UNSEEN_FEATURES, Recall

# Narrowing a batch of no boxes takes as long as laying out so many labels.
NARROWING_COST = 256


@dataclass(frozen=True)
class LabelSpace:
    """The labels of one batch, numbered in the order of their names, and what goes by label."""

    names: tuple[str, ...]
    lookup: Lookup
    exponents: F64
    calibration: I32
    edges: Edges
    recall: Recall | None

    @cached_property
    def array(self) -> NDArray[Any]:
        return label_array(self.names)


class ByLabel(NamedTuple):
    """A place for each label that the model or an option names, and a last one for all others."""

    places: dict[str, int]
    curve: I32  # by source and place, as are the next three
    known: I32
    gate: F32
    edges: Edges
    exponent: F64
    calibration: I32
    in_model: I32


def method_of(fusion: Fusion, model: Model | None) -> str:
    return fusion.method or (model.method if model else WITHOUT_MODEL)


class Plan:
    """All that is fixed while a fuser runs. Sources are numbered in the order of their names."""

    def __init__(self, sources: Mapping[str, Source], model: Model | None, fusion: Fusion) -> None:
        self.sources = dict(sorted(sources.items()))
        self.fusion, self.shape = fusion, BOX
        self.method_name = method_of(fusion, model)
        if self.method_name not in METHODS:
            raise InputError(f"no method {self.method_name!r}; choose from {', '.join(METHODS)}")
        self.method = METHODS[self.method_name]
        fit = (model.methods if model else {}).get(self.method_name, self.method.unfitted)
        self.unfitted = model is not None and self.method_name not in model.methods
        chosen = {"iou": fusion.iou, "nms_iou": fusion.nms_iou}
        self.fit = msgspec.structs.replace(
            fit, **{name: float(value) for name, value in chosen.items() if value is not None}
        )
        self.modelled = [model.sources.get(name) if model else None for name in self.sources]
        self.aliases = {
            name: {**(fitted.aliases if fitted else {}), **source.aliases}
            for fitted, (name, source) in zip(self.modelled, self.sources.items(), strict=True)
        }
        fitted = model.sources.values() if model else ()
        self._model_labels = {label for source in fitted for label in source.labels}
        self._in_model = sorted(self._model_labels)
        # A carried box may have a label that no report of the batch lists.
        self._carried = self._in_model if fusion.carry and self.fit.memory else []
        self._aliases = list(self.aliases.values())
        self._spellings: list[dict[str, list[str]]] = [{} for _ in self.sources]
        for spellings, aliases in zip(self._spellings, self._aliases, strict=True):
            for label, meant in aliases.items():
                spellings.setdefault(meant, []).append(label)
        self._declared = [source.known_labels for source in self.sources.values()]
        self.terms = coefficients(self.fit.scorer, feature_names(self.sources))
        self._number_curves()
        # Label lists seldom change, so nearly every batch finds its space here.
        self._spaces: Cache[Lists, LabelSpace] = Cache()
        self._spent: Cache[int, int] = Cache()
        self._numeric: Cache[tuple[int, Names], bool] = Cache()

    def _number_curves(self) -> None:
        """Curves are keyed by source (None for the fused score) and label (None for any other)."""
        curves: dict[tuple[int | None, str | None], Calibration] = {}
        for source, fitted in enumerate(self.modelled):
            if fitted:
                curves[source, None] = fitted.pooled
                curves.update({(source, label): curve for label, curve in fitted.labels.items()})
        if self.fit.calibration:
            curves[None, None] = self.fit.calibration
        curves.update({(None, label): curve for label, curve in self.fit.calibrations.items()})
        self.curves = lay_out(list(curves.values()))
        self._numbers = {key: number for number, key in enumerate(curves)}

    def _curves_of(self, source: int | None, names: tuple[str, ...]) -> list[int]:
        otherwise = self._numbers.get((source, None), NO_CURVE)
        return [self._numbers.get((source, label), otherwise) for label in names]

    def _known_by(self, source: int, names: tuple[str, ...]) -> list[int]:
        fitted = self.modelled[source]
        if declared := self._declared[source]:
            return [KNOWN if label in declared else UNKNOWN for label in names]
        if fitted is None:
            return [UNSAID] * len(names)
        return [
            KNOWN if label in fitted.labels else UNKNOWN if label in self._model_labels else UNSAID
            for label in names
        ]

    def _edges(self, names: tuple[str, ...]) -> Edges:
        bias, spread = np.zeros((2, len(self.sources), len(names), 4))
        for source, fitted in enumerate(self.modelled):
            if fitted and fitted.pooled_edges:
                errors = [fitted.edges.get(label, fitted.pooled_edges) for label in names]
                bias[source], spread[source] = [e.bias for e in errors], [e.spread for e in errors]
        # A source that the model does not know is taken to be as loose as the loosest.
        loosest = spread.max(axis=0, initial=1e-4)
        precision = (loosest / np.where(spread > 0, spread, loosest)) ** self.fit.sharpness
        return Edges(bias * self.fit.unbias, precision)

    @cached_property
    def _by_label(self) -> ByLabel:
        options, fit, fusion = list(self.sources.values()), self.fit, self.fusion
        named = self._model_labels.union(
            fit.exponents,
            fit.calibrations,
            fusion.gates,
            fusion.labels or (),
            *self._declared,
            *(source.gates for source in options),
            *(fitted.edges for fitted in self.modelled if fitted),
        )
        # The last is longer than any of those, so it stands for all other labels.
        names = (*named, max(named, key=len, default="") + "?")
        sources, shape = range(len(options)), (len(options), len(names))
        gates = [[fusion.gate_of(source, label) for label in names] for source in options]
        in_model = dict(zip(self._in_model, count()))
        return ByLabel(
            dict(zip(names[:-1], count())),
            np.array([self._curves_of(s, names) for s in sources], np.int32).reshape(shape),
            np.array([self._known_by(s, names) for s in sources], np.int32).reshape(shape),
            np.array(gates, np.float32).reshape(shape),
            self._edges(names),
            np.array([fit.exponents.get(label, fit.exponent) for label in names], np.float64),
            np.array(self._curves_of(None, names), np.int32),
            np.array([in_model.get(label, -1) for label in names], np.int32),
        )

    @cached_property
    def _by_source(self) -> tuple[I32, Bools]:
        """The scale of its scores, and whether it is left out."""
        pairs = list(zip(self.sources.values(), self.modelled, strict=True))
        scales = [UNIT if fitted else SCALES[source.scores] for source, fitted in pairs]
        return np.array(scales, np.int32), np.array([s.weight == 0 for s, _ in pairs], np.bool_)

    @cached_property
    def _memory(self) -> Recall | None:
        """For a batch without labels."""
        memory = self.fit.memory
        if memory is None:
            return None
        return Recall(
            np.empty(0, np.int32),
            np.full(len(self._in_model), -1, np.int32),
            coefficients(memory.seen, SEEN_FEATURES),
            coefficients(memory.unseen, UNSEEN_FEATURES),
            float(memory.agility),
            bool(memory.seen),
            memory.smooth and self.fusion.smooth,
            self.fusion.carry,
        )

    def space(self, lists: Lists) -> LabelSpace:
        """The space of all the labels that these lists have."""
        if (space := self._spaces.get(lists)) is None:
            space = self._lay_out(lists, self._carried)
            # By source and label: eight floats for its edges, and three smaller numbers.
            size = sum(names.size for _, names in lists) + 80 * space.lookup.curve.size
            self._spaces.put(lists, space, size)
        return space

    def narrow(self, batch: Batch, tracked: Iterable[int]) -> tuple[Batch, LabelSpace]:
        """The batch and its space, without the labels that no box has if those would cost much.

        The whole space is laid out, and kept, once narrowing for the same lists has cost as much.
        Either gives the same boxes. `tracked` are the model's labels that may be carried.
        """
        if space := self._spaces.get(lists := batch.lists):
            return batch, space
        spent = self._spent.pop(key := hash(lists), 0) + len(batch.labels) + NARROWING_COST
        listed = sum(len(names.labels) for _, names in lists) + len(self._carried)
        if spent >= listed:
            return batch, self.space(lists)
        self._spent.put(key, spent)
        labels, used = narrowed(batch)
        meant = set().union(*map(self._meant, (source for source, _ in lists), used))
        short = []
        for (source, names), own in zip(lists, used, strict=True):
            if names.declared:
                # It must still tell which of the others' labels its source knows, and not be empty.
                spellings = self._spellings[source]
                spelt = meant.union(*map(spellings.__getitem__, spellings.keys() & meant))
                own += names.among(spelt).difference(own) or names.labels[:1]
            short.append((source, Names(tuple(own), names.declared)))
        carried = [self._carried[label] for label in tracked] if self._carried else []
        batch = replace(batch, labels=labels, lists=tuple(short))
        return batch, self._lay_out(batch.lists, carried)

    def label_array(self, lists: Lists, space: LabelSpace) -> NDArray[Any]:
        """A space's labels as users get them. Their type goes by the lists before narrowing."""
        if space.array.dtype == object or space is self._spaces.get(lists):
            return space.array
        for pair in lists:
            if (numeric := self._numeric.get(pair)) is None:
                numeric = all_ids(self._meant(pair[0], pair[1].labels))
                self._numeric.put(pair, numeric, pair[1].size)
            if not numeric:
                return np.array(space.names, object)
        return space.array if all_ids(self._carried) else np.array(space.names, object)

    def _meant(self, source: int, labels: Sequence[str]) -> Sequence[str]:
        aliases = self._aliases[source]
        return list(map(aliases.get, labels, labels)) if aliases else labels

    def _lay_out(self, lists: Lists, carried: Iterable[str]) -> LabelSpace:
        meant = [self._meant(source, names.labels) for source, names in lists]
        names = tuple(sorted(set(carried).union(*meant)))
        number, table = dict(zip(names, count())).__getitem__, self._by_label
        numbered = [list(map(number, labels)) for labels in meant]
        places = np.fromiter(map(table.places.get, names, repeat(-1)), np.int64, len(names))
        lookup = Lookup(
            np.array([0, *accumulate(map(len, numbered))], np.int64),
            np.fromiter(chain.from_iterable(numbered), np.int32),
            np.fromiter(chain.from_iterable(map(sorted, numbered)), np.int32),
            np.array([names.declared for _, names in lists], np.bool_),
            table.curve.take(places, axis=1),
            table.known.take(places, axis=1),
            *self._by_source,
            table.gate.take(places, axis=1),
        )
        if recall := self._memory:
            to_model, to_batch = table.in_model[places], recall.to_batch.copy()
            [modelled] = (to_model >= 0).nonzero()
            to_batch[to_model[modelled]] = modelled
            recall = recall._replace(to_model=to_model, to_batch=to_batch)
        edges = Edges(*(column.take(places, axis=1) for column in table.edges))
        return LabelSpace(
            names, lookup, table.exponent[places], table.calibration[places], edges, recall
        )
