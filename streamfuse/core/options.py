"""The choices that shape fusion. The settings file, the command line and Python share them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, get_args

from streamfuse.core.errors import InputError
from streamfuse.core.registry import METHODS

if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[tuple(METHODS)]
Weighting = Literal["consensus", "focus", "shapley", "fixed"]
# With one box a source in a cluster, ensemble-boxes' three averages are the same number.
Confidence = Literal["avg", "max", "box_and_model_avg", "absent_model_aware_avg"]
Scale = Literal["auto", "unit", "percent", "unbounded"]
ShapeName = Literal["box", "oriented", "box3d", "floor"]
NUMBERS: dict[ShapeName, int] = {"box": 4, "oriented": 5, "box3d": 7, "floor": 3}


@dataclass(frozen=True, kw_only=True)
class Source:
    """How one source is treated.

    Attributes:
        weight: multiplies its learned weight; 0 leaves it out. For `focus` and `shapley` as
            published, this is the size of its training set.
        scores: the scale of its scores, used if the model does not know the source.
        aliases: maps its labels or ids to the labels that are meant.
        names: what its label ids mean, as a list or by id. It is then taken to know no others.
        gate, gates: its boxes of lower confidence are left out; `gates` goes by label. The higher
            of this gate and the fusion's counts.
        shadow: it is waited for and judged, but it is not fused and it judges nobody.
        family: sources of one family share one weight, and do not vouch for each other.
        area: the corners of the convex part of the image that it can see.
        reference: its boxes have the right size and place, so the others' are fitted to them.
        tiled: it runs on overlapping tiles, so it may send an object in pieces.
    """

    weight: float = 1.0
    scores: Scale = "auto"
    aliases: Mapping[str, str] = field(default_factory=dict)
    names: Sequence[str] | Mapping[int, str] = ()
    gate: float = 0.0
    gates: Mapping[str, float] = field(default_factory=dict)
    shadow: bool = False
    family: str | None = None
    area: tuple[tuple[float, float], ...] | None = None
    reference: bool = False
    tiled: bool = False

    def __post_init__(self) -> None:
        _one_of("scores", self.scores, Scale)
        if self.family == "":
            raise InputError("family is empty; give it a name, or leave it out")
        if not 0 <= self.weight < math.inf:
            raise InputError(f"weight is {self.weight}; it must be 0 or more")
        # An id may be given as a number on either side.
        aliases = {str(k): str(v) for k, v in self.aliases.items()}
        if isinstance(self.names, str):
            raise InputError(f"names is {self.names!r}; give a list of labels, or one for each id")
        by_id = self.names if isinstance(self.names, Mapping) else dict(enumerate(self.names))
        named = {str(id): aliases.get(str(name), str(name)) for id, name in by_id.items()}
        object.__setattr__(self, "names", dict(by_id))
        object.__setattr__(self, "aliases", named | aliases)
        _check_gates(self)

    @property
    def known_labels(self) -> set[str]:
        """Those of `names`, as they are meant."""
        return {self.aliases[str(id)] for id in self.names}


@dataclass(frozen=True, kw_only=True)
class Fusion:
    """How frames are fused. What is left as None comes from the model, or the method's default.

    Attributes:
        method: how boxes are matched, merged and scored. Without a model, `evidence`.
        shape: what the numbers of a box mean. Without a model, `box`.
        weights: how the sources are re-weighted over each stream's window.
        window: the length of that window, in frames.
        iou: the overlap above which two boxes are one object.
        nms_iou: for `dbf` and its baselines, the overlap above which a lesser box is suppressed.
        confidence: for `wbf`, how a cluster's score is found.
        carry: on video, also publish objects that no source sees now, where tracks expect them.
        smooth: on video, let past frames steady the boxes, unless `fit` found no gain in it.
        labels: the only labels to fuse and to judge the sources by.
        gate: an input box whose confidence, from 0 to 1, is below this is left out.
        gates: a gate for each label, in place of `gate`.
    """

    method: MethodName | None = None
    shape: ShapeName | None = None
    weights: Weighting = "consensus"
    window: int = 300
    iou: float | None = None
    nms_iou: float | None = None
    confidence: Confidence = "avg"
    carry: bool = False
    smooth: bool = True
    labels: tuple[str, ...] | None = None
    gate: float = 0.0
    gates: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.method is not None:
            _one_of("method", self.method, MethodName)
        if self.shape is not None:
            _one_of("shape", self.shape, ShapeName)
        _one_of("weights", self.weights, Weighting)
        _one_of("confidence", self.confidence, Confidence)
        if self.window < 10:
            raise InputError(f"window is {self.window}; it must be 10 frames or more")
        if self.labels is not None:
            if isinstance(self.labels, str) or not self.labels:
                raise InputError(f"labels is {self.labels!r}; give a list of at least one label")
            object.__setattr__(self, "labels", tuple(map(str, self.labels)))
        _check_shares({"iou": self.iou, "nms_iou": self.nms_iou})
        _check_gates(self)


def _check_gates(owner: Source | Fusion) -> None:
    object.__setattr__(owner, "gates", {str(k): gate for k, gate in owner.gates.items()})
    by_label = {f"the gate of {label!r}": gate for label, gate in owner.gates.items()}
    _check_shares({"gate": owner.gate, **by_label})


def _check_shares(shares: Mapping[str, float | None]) -> None:
    for name, value in shares.items():
        if value is not None and not 0 <= value <= 1:
            raise InputError(f"{name} is {value}; it must be between 0 and 1")


def choices(literal: object) -> str:
    return ", ".join(get_args(literal))


def _one_of(name: str, value: str, literal: object) -> None:
    if value not in get_args(literal):
        raise InputError(f"{name} is {value!r}; choose from {choices(literal)}")
