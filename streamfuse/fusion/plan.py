"""Joins a model, the options and a batch's label names into the arrays that kernels read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfuse.arrays import F64, I32
from streamfuse.errors import InputError
from streamfuse.fusion.evidence import Edges, feature_names
from streamfuse.fusion.groups import KNOWN, UNKNOWN, UNSAID, Lookup
from streamfuse.fusion.logistic import coefficients
from streamfuse.fusion.memory import SEEN_FEATURES, UNSEEN_FEATURES, Recall
from streamfuse.fusion.methods import METHODS, WITHOUT_MODEL
from streamfuse.fusion.scales import SCALES, UNIT
from streamfuse.labels import Names, label_array
from streamfuse.model.curves import NO_CURVE, lay_out
from streamfuse.model.format import Calibration, Model
from streamfuse.options import Fusion, Source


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


def method_of(fusion: Fusion, model: Model | None) -> str:
    return fusion.method or (model.method if model else WITHOUT_MODEL)


class Plan:
    """All that is fixed while a fuser runs. Sources are numbered in the order of their names."""

    def __init__(self, sources: Mapping[str, Source], model: Model | None, fusion: Fusion) -> None:
        self.sources = dict(sorted(sources.items()))
        self.fusion = fusion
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
        self._declared = [source.known_labels for source in self.sources.values()]
        self.terms = coefficients(self.fit.scorer, feature_names(self.sources))
        self._number_curves()
        # Label lists seldom change, so nearly every batch finds its space here.
        self.space = lru_cache(maxsize=32)(self._space)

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
            if fitted and fitted.pooled_edges and names:
                errors = [fitted.edges.get(label, fitted.pooled_edges) for label in names]
                bias[source], spread[source] = [e.bias for e in errors], [e.spread for e in errors]
        # A source that the model does not know is taken to be as loose as the loosest.
        loosest = spread.max(axis=0, initial=1e-4)
        precision = (loosest / np.where(spread > 0, spread, loosest)) ** self.fit.sharpness
        return Edges(bias * self.fit.unbias, precision)

    def _recall(self, names: tuple[str, ...]) -> Recall | None:
        memory = self.fit.memory
        if memory is None:
            return None
        in_model = {label: at for at, label in enumerate(sorted(self._model_labels))}
        in_batch = {label: at for at, label in enumerate(names)}
        return Recall(
            np.array([in_model.get(label, -1) for label in names], np.int32),
            np.array([in_batch.get(label, -1) for label in in_model], np.int32),
            coefficients(memory.seen, SEEN_FEATURES),
            coefficients(memory.unseen, UNSEEN_FEATURES),
            float(memory.agility),
            bool(memory.seen),
            memory.smooth and self.fusion.smooth,
            self.fusion.carry,
        )

    def _space(self, lists: tuple[tuple[int, Names], ...]) -> LabelSpace:
        options, aliases = list(self.sources.values()), list(self.aliases.values())
        meant = [
            [aliases[source].get(label, label) for label in names.labels] for source, names in lists
        ]
        # A carried box may have a label that no report of the batch lists.
        carried = self._model_labels if self.fusion.carry and self.fit.memory else set()
        names = tuple(sorted(carried.union(*meant)))
        number = {label: index for index, label in enumerate(names)}
        numbered = [[number[label] for label in labels] for labels in meant]
        sources, shape = range(len(options)), (len(options), len(names))
        scales = [UNIT if self.modelled[s] else SCALES[options[s].scores] for s in sources]
        gates = [[self.fusion.gate_of(source, label) for label in names] for source in options]
        lookup = Lookup(
            np.cumsum([0, *map(len, numbered)], dtype=np.int64),
            np.array([label for labels in numbered for label in labels], np.int32),
            np.array([label for labels in numbered for label in sorted(labels)], np.int32),
            np.array([names.declared for _, names in lists], np.bool_),
            np.array([self._curves_of(s, names) for s in sources], np.int32).reshape(shape),
            np.array([self._known_by(s, names) for s in sources], np.int32).reshape(shape),
            np.array(scales, np.int32),
            np.array([source.weight == 0 for source in options], np.bool_),
            np.array(gates, np.float32).reshape(shape),
        )
        exponents = [self.fit.exponents.get(label, self.fit.exponent) for label in names]
        calibration = np.array(self._curves_of(None, names), np.int32)
        fitted = np.array(exponents, np.float64), calibration, self._edges(names)
        return LabelSpace(names, lookup, *fitted, self._recall(names))
