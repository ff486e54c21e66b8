"""Joins a model and the options into all that is fixed while a fuser runs."""

from collections.abc import Mapping
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, TypeVar, cast

import msgspec
import numpy as np

from streamfuse.core.arrays import I32, Bools
from streamfuse.core.errors import InputError
from streamfuse.core.labels import folded
from streamfuse.core.options import Fusion, ShapeName, Source
from streamfuse.core.registry import METHODS, WITHOUT_MODEL
from streamfuse.model.curves import NO_CURVE, lay_out
from streamfuse.model.format import IDENTITY, Calibration, Learned, MethodFit, Model, Scorer
from streamfuse.shapes.catalog import SHAPES
from streamfuse.shapes.spot import AT_RADIUS

if TYPE_CHECKING:
    from streamfuse.fusion.method import Method

Value = TypeVar("Value")


IOU_FIELDS = "iou", "nms_iou"
# Without a model, any but an upright box is scored mostly by what is usual for its track.
STEADYING: Scorer = {
    "constant": (-0.5, -0.5),
    "matched": (0.5, 0.5),
    "probability": (1.0, 0.0),
    "quality": (0.0, 1.0),
    "decline": (0.6, 0.6),
}


def shape_name_of(fusion: Fusion, model: Model | None) -> ShapeName:
    name = fusion.shape or (model.shape if model else "box")
    # A floor's positions come from upright boxes, so their confidence models hold there too.
    if model and model.shape != name and (model.shape, name) != ("box", "floor"):
        raise InputError(f"the model was fitted on the shape {model.shape!r}, not on {name!r}")
    return name


def method_of(fusion: Fusion, model: Model | None) -> str:
    if fusion.shape == "floor" and not (model and model.shape == "floor"):
        return fusion.method or "wbf"
    # Only `wbf` has a `confidence`, so choosing one chooses it.
    otherwise = WITHOUT_MODEL if fusion.confidence == Fusion.confidence else "wbf"
    return fusion.method or (model.method if model else otherwise)


def eased(iou: float, shape: ShapeName) -> float:
    return float(round(iou ** SHAPES[shape].looseness(), 2))


def unfitted_for(method: str, shape: ShapeName) -> MethodFit:
    fit = method_class(method).unfitted
    ious = {name: eased(getattr(fit, name), shape) for name in IOU_FIELDS}
    if shape == "floor":
        ious = dict.fromkeys(ious, AT_RADIUS)
    if shape != "box" and fit.memory:
        fit = msgspec.structs.replace(
            fit, memory=msgspec.structs.replace(fit.memory, seen=STEADYING)
        )
    return msgspec.structs.replace(fit, **ious)


def method_class(name: str) -> type["Method"]:
    if name not in METHODS:
        raise InputError(f"no method {name!r}; choose from {', '.join(METHODS)}")
    return cast(type["Method"], resolve_name(f"streamfuse.fusion.methods.{METHODS[name]}"))


class Plan:
    """Sources are numbered in the order of their names.

    Attributes:
        fit: the method's parameters: the model's or else its own, under those of the options.
        modelled: by source: its confidence model, if it has one.
        model_labels: the labels of those, each in one spelling, in the order of their names.
    """

    def __init__(self, sources: Mapping[str, Source], model: Model | None, fusion: Fusion) -> None:
        self.sources, self.fusion = dict(sorted(sources.items())), fusion
        self.shape_name, self.method_name = shape_name_of(fusion, model), method_of(fusion, model)
        self.shape = SHAPES[self.shape_name]
        # On a floor, sources send the upright boxes of their own images.
        self.sent_shape = SHAPES["box" if self.shape_name == "floor" else self.shape_name]
        if model and model.shape != self.shape_name:
            model = model.for_floor(AT_RADIUS)
        unfitted = unfitted_for(self.method_name, self.shape_name)
        fit = (model.methods if model else {}).get(self.method_name, unfitted)
        self.unfitted = model is not None and self.method_name not in model.methods
        chosen = {"iou": fusion.iou, "nms_iou": fusion.nms_iou}
        self.fit = msgspec.structs.replace(
            fit, **{name: float(value) for name, value in chosen.items() if value is not None}
        )
        fitted_on_video = bool(model and not self.unfitted and self.fit.memory)
        self.carries = fusion.carry and fitted_on_video
        self.modelled = [model.sources.get(name) if model else None for name in self.sources]
        self.aliases = {
            name: {**(fitted.aliases if fitted else {}), **source.aliases}
            for fitted, (name, source) in zip(self.modelled, self.sources.items(), strict=True)
        }
        fitted = model.sources.values() if model else ()
        spelt = sorted({label for source in fitted for label in source.labels})
        self.model_labels = sorted({folded(label): label for label in spelt}.values())
        self._number_curves()

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Each label that the model or an option names, `folded`, and a last one for all others.

        A table by label is worked out once, with a place for each of these.
        """
        named = set(self.model_labels).union(
            self.fit.exponents,
            self.fit.calibrations,
            self.fit.quality_calibrations,
            self.fusion.gates,
            self.fusion.labels or (),
            *(source.known_labels for source in self.sources.values()),
            *(source.gates for source in self.sources.values()),
            *(fitted.edges for fitted in self.modelled if fitted),
        )
        return *set(map(folded, named)), max(named, key=len, default="") + "?"

    def by_place(self, given: Mapping[str, Value], otherwise: Value) -> list[Value]:
        """What is `given` for each of the `labels`, however it is spelt."""
        found = {folded(label): value for label, value in given.items()}
        return [found.get(label, otherwise) for label in self.labels]

    def served_by(self, part: Learned) -> Bools:
        """By place: whether that part of the fit is for the label."""
        only = self.fit.only.get(part)
        return np.array(self.by_place(dict.fromkeys(only or (), True), only is None), np.bool_)

    @cached_property
    def quality_curves(self) -> I32:
        """By place: the curve from the quality to the score, if the score is made of that."""
        return np.array(self.curves_of("quality"), np.int32)

    def curves_of(self, source: int | str | None) -> list[int]:
        """By place: the number, in `curves`, of a source's curve or of the fused score's."""
        otherwise = self._numbers.get((source, None), NO_CURVE)
        return [self._numbers.get((source, label), otherwise) for label in self.labels]

    def _number_curves(self) -> None:
        """Curves are keyed by source and label (None for any other).

        In place of a source, None stands for the fused value, and "quality" for the fused quality.
        """
        curves: dict[tuple[int | str | None, str | None], Calibration] = {}
        for source, fitted in enumerate(self.modelled):
            if fitted:
                curves[source, None] = fitted.pooled
                curves.update({(source, folded(label)): c for label, c in fitted.labels.items()})
        if self.fit.calibration:
            curves[None, None] = self.fit.calibration
        curves.update({(None, folded(label)): c for label, c in self.fit.calibrations.items()})
        if method_class(self.method_name).graded and not any(self.modelled):
            curves["quality", None] = IDENTITY
        by_quality = self.fit.quality_calibrations.items()
        curves.update({("quality", folded(label)): c for label, c in by_quality})
        self.curves = lay_out(list(curves.values()))
        self._numbers = {key: number for number, key in enumerate(curves)}
