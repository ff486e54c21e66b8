"""The model file: one JSON document with a format version."""

import gzip
import hashlib
import zlib
from itertools import pairwise, product
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from streamfuse.core.atomic import write_whole
from streamfuse.core.errors import InputError
from streamfuse.core.options import NUMBERS, ShapeName

FORMAT = 1
# A large model may be a folder of these: its gzip stream, cut to fit Kubernetes' ConfigMaps.
_PART = "model.json.gz."
# Fields that a file may lack. Unused, they are no part of its id, on which checkpoints depend.
_OPTIONAL = {"placer": {}, "only": {}, "one_label": True, "quality_calibrations": {}}

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
# How far an edge may be moved in, so that opposite ones cannot cross, and how far out.
MOST_BIAS, MOST_GROWTH = 0.4, 1.0
Bias = Annotated[float, msgspec.Meta(ge=-MOST_GROWTH, le=MOST_GROWTH)]
Spread = Annotated[float, msgspec.Meta(ge=1e-4, le=1)]
Term = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
# By feature: its coefficient in the log-odds of the probability, and of the quality.
Scorer = dict[str, tuple[Term, Term]]
# By feature: how far it moves each edge of a fused box, as a share of the box's side.
Placer = dict[str, tuple[Term, ...]]
# The parts of a fit that may serve some labels and not others.
Learned = Literal["scorer", "placer", "seen"]


class Part(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Calibration(Part):
    """From a score to the probability of a true object: linear between knots, flat beyond."""

    scores: Annotated[list[float], msgspec.Meta(min_length=1)]
    probability: list[Share]

    def __post_init__(self) -> None:
        if any(len(column) != len(self.scores) for column in msgspec.structs.astuple(self)):
            raise ValueError("a curve's lists differ in length")
        if any(low >= high for low, high in pairwise(self.scores)):
            raise ValueError("a curve's scores must rise")
        if any(low > high for low, high in pairwise(self.probability)):
            raise ValueError("a curve's probability must not fall")


IDENTITY = Calibration(scores=[0.0, 1.0], probability=[0.0, 1.0])


class Curve(Calibration):
    """A source's confidence model: also the precision and recall of a threshold at each score.

    `quality` is the share of COCO's ten IoU thresholds at which such a box is expected to be right.
    """

    precision: list[Share]
    recall: list[Share]
    quality: list[Share]


class EdgeErrors(Part):
    """How far each number of a source's boxes lies from the truth, in the shape's `units`.

    The `spread` is what remains once the `bias` is removed.
    """

    bias: tuple[Bias, ...]
    spread: tuple[Spread, ...]


class Agreement(Part):
    """A source as it was when fitted, which is taken to be healthy.

    `backed` is the share of its confidence that each other source backed, `confidence` that of its
    boxes on average, and `graded` whether its scores varied at all.
    """

    backed: dict[str, Share]
    confidence: Share
    graded: bool


class SourceModel(Part):
    """A source knows the labels in `labels`. `pooled` serves for any other that it reports.

    `aliases` are the ones that it was fitted with, and `version` is the detector's then.
    """

    pooled: Curve
    labels: dict[str, Curve]
    pooled_edges: EdgeErrors | None = None
    edges: dict[str, EdgeErrors] = {}
    agreement: Agreement | None = None
    aliases: dict[str, str] = {}
    version: str | None = None


class Memory(Part):
    """The tracker's fit. The greater its `agility`, the less it trusts a prediction over a box.

    `seen` rescores reported boxes, unless it is empty; `unseen` scores carried ones.
    """

    agility: Annotated[float, msgspec.Meta(gt=0, le=1e6)]
    smooth: bool
    seen: Scorer = {}
    unseen: Scorer = {}


class Baseline(Part):
    """What one of the DBF paper's baselines learned.

    Attributes:
        platt: by source: the slope and the offset that make log-odds of its score.
        terms: by source, as the method reads them; `shared` are the method's other terms.
        together: by label: the share of its frames that also hold each other label.
    """

    platt: dict[str, tuple[float, float]] = {}
    terms: dict[str, list[float]] = {}
    shared: list[float] = []
    together: dict[str, dict[str, Share]] = {}

    def __post_init__(self) -> None:
        if len({len(terms) for terms in self.terms.values()}) > 1:
            raise ValueError("a baseline's terms differ in length")


class Trial(Part):
    """The cross-validated AP without and with one ingredient, all else being as chosen so far."""

    ingredient: str
    without: Share
    ap: Share
    kept: bool


class MethodFit(Part):
    """What was fitted for one method, and its cross-validated COCO `ap`.

    Attributes:
        unbias: `evidence` removes each source's edge bias.
        sharpness: an edge counts by its spread to the power of minus this. At 0 it counts by how
            steady each stream finds it.
        one_label: sources that call an object by different labels give one box.
        only: a part that is named here serves these labels alone. Any other label goes as if the
            part had not been learned.
        recall: the operating point of `static-dst`.
        calibration, calibrations: from a fused value to a probability, and the same by label.
        quality_calibrations: by label, from the quality to a probability. Where there is one, it
            gives the published score, and the calibrated value serves only the tracker.
    """

    iou: Share
    nms_iou: Share = 0.5
    exponent: Positive = 2.0
    exponents: dict[str, Positive] = {}
    unbias: bool = False
    sharpness: Annotated[float, msgspec.Meta(ge=0, le=8)] = 0.0
    scorer: Scorer = {}
    placer: Placer = {}
    one_label: bool = True
    only: dict[Learned, list[str]] = {}
    memory: Memory | None = None
    baseline: Baseline | None = None
    recall: Share = 0.5
    trials: list[Trial] = []
    calibration: Calibration | None = None
    calibrations: dict[str, Calibration] = {}
    quality_calibrations: dict[str, Calibration] = {}
    ap: Share | None = None


class Model(Part):
    """Confidence models for some sources, and the method to fuse them with."""

    format: Annotated[int, msgspec.Meta(ge=1, le=FORMAT)]
    method: str
    sources: dict[str, SourceModel]
    methods: dict[str, MethodFit]
    shape: ShapeName = "box"

    def __post_init__(self) -> None:
        edges = [e for s in self.sources.values() for e in (s.pooled_edges, *s.edges.values()) if e]
        rows = [row for each in edges for row in (each.bias, each.spread)]
        rows += [row for fit in self.methods.values() for row in fit.placer.values()]
        if any(len(row) != NUMBERS[self.shape] for row in rows):
            raise ValueError(
                f"edges of the shape {self.shape!r} have {NUMBERS[self.shape]} numbers"
            )

    def for_floor(self, iou: float) -> "Model":
        """What holds for the boxes' positions on a floor: the scores' curves, and `wbf`'s."""
        replace = msgspec.structs.replace
        sources = {n: replace(s, pooled_edges=None, edges={}) for n, s in self.sources.items()}
        methods = {n: replace(fit, iou=iou) for n, fit in self.methods.items() if n == "wbf"}
        return replace(self, sources=sources, methods=methods, shape="floor")

    @property
    def id(self) -> str:
        """A digest of the content, which the output and the metrics carry."""
        # As it would load, since 1 and 1.0 are written differently.
        loaded = msgspec.json.decode(msgspec.json.encode(self), type=Model)
        content = msgspec.to_builtins(loaded)
        for fit, (field, unused) in product(content["methods"].values(), _OPTIONAL.items()):
            if fit[field] == unused:
                del fit[field]
        if self.shape == "box":
            del content["shape"]
        return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:12]

    def save(self, path: Path) -> None:
        try:
            write_whole(path, [msgspec.json.encode(self, order="sorted"), b"\n"])
        except OSError as error:
            raise InputError(f"{path}: cannot write the model: {error.strerror}") from None

    def parts(self, size: int) -> dict[str, bytes]:
        """By name, files of at most `size` bytes. `load` reads a folder that holds them."""
        packed = gzip.compress(msgspec.json.encode(self, order="sorted"), 6, mtime=0)
        starts = enumerate(range(0, len(packed), size))
        return {f"{_PART}{number:04}": packed[at : at + size] for number, at in starts}

    @classmethod
    def load(cls, path: Path) -> "Model":
        try:
            parts = b"".join(part.read_bytes() for part in sorted(path.glob(f"{_PART}*")))
            text = (gzip.decompress(parts) if parts else path.read_bytes()).decode("utf-8-sig")
            version = msgspec.json.decode(text, type=_Versioned, strict=False).format
            if version > FORMAT:
                raise InputError(f"{path}: model format {version} needs a newer streamfuse")
            return msgspec.json.decode(text, type=cls, strict=False)
        except (gzip.BadGzipFile, zlib.error, EOFError):
            raise InputError(f"{path}: a part of the model is missing or damaged") from None
        except OSError as error:
            raise InputError(f"{path}: cannot read the model: {error.strerror}") from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not a model from `streamfuse fit`: {error}") from None


class _Versioned(msgspec.Struct):
    format: int
