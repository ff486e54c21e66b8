"""Fits a whole model."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
from msgspec import structs

from streamfuse.core.batch import Frames, Table
from streamfuse.core.errors import InputError
from streamfuse.core.labels import folded
from streamfuse.core.options import Fusion, MethodName, ShapeName, Source
from streamfuse.core.registry import WITHOUT_MODEL
from streamfuse.evaluation import match
from streamfuse.evaluation.spelling import spelt_alike
from streamfuse.fitting.agreement import usual_agreement
from streamfuse.fitting.conventions import corrected, find_conventions
from streamfuse.fitting.folds import Folds
from streamfuse.fitting.methods import candidates, fit_method
from streamfuse.fitting.outcomes import Marked, count_objects, mark
from streamfuse.fitting.own_scores import own_curve, scale_of
from streamfuse.fitting.search import noise
from streamfuse.fitting.sources import fit_source
from streamfuse.fitting.truth import Truth
from streamfuse.fuser import Fuser
from streamfuse.fusion.methods.evidence import SHARED, Evidence, feature_names
from streamfuse.fusion.placing import placing_names
from streamfuse.fusion.plan import shape_name_of
from streamfuse.model.format import MethodFit, Model, SourceModel
from streamfuse.shapes.catalog import are_valid, as_shape, canonical, name_of

log = logging.getLogger("streamfuse")

USUAL_METHODS: tuple[MethodName, ...] = ("evidence", "dbf", "wbf")
# A source that finds this share of a label's objects has only another name for that label.
SAME_OBJECTS = 0.5
# The AP by which another method must lead `evidence`, which alone goes on learning in each stream.
LEAST_LEAD = 0.01


def fit(
    frames: Frames,
    tables: Mapping[str, Table],
    truth: Table,
    *,
    method: MethodName | None = None,
    methods: Iterable[MethodName] = USUAL_METHODS,
    sources: Mapping[str, Source] | None = None,
    iou: float | None = None,
    nms_iou: float | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Model:
    """Fit each source's confidence model, and some methods, on labelled frames.

    Args:
        tables: each source's boxes. One with no valid box is left out, with a warning.
        method: the model's default. Without it, the one with the best cross-validated AP.
        methods: the ones to try, besides `method`. Only their kernels are compiled.
        sources: options by source. Aliases are kept in the model; weights are not.
        iou: given instead of fitted: for `method` if that is named, otherwise for all.
        nms_iou: likewise.
        progress: called with the steps done and their total.
    """
    tried = list(dict.fromkeys([*methods, *([method] if method else [])]))
    if not tried:
        raise InputError("there is no method to try")
    for each in tried:
        Fusion(method=each, iou=iou, nms_iou=nms_iou)  # refuses bad values
    options = {name: (sources or {}).get(name, Source()) for name in sorted(tables)}
    labelled = Truth(truth, frames.stream)
    # Only `evidence` corrects boxes, so any other method needs curves for them as they are sent.
    correct = method == "evidence" if method else "evidence" in tried
    marked, fitted = _fit_sources(tables, labelled, options, correct)
    if not any(each.counted.any() for each in marked.values()):
        raise InputError(_unlabelled(min(marked), marked[min(marked)].table, labelled))

    # The tables are renamed already, so the aliases enter the model last.
    weighted = {name: replace(options[name], aliases={}, names=()) for name in fitted}
    folds = Folds.of(frames, marked, labelled, fitted, weighted)
    given = {name: v for name, v in (("iou", iou), ("nms_iou", nms_iou)) if v is not None}
    done, total = 0, sum(map(candidates, tried))

    def advance() -> None:
        nonlocal done
        done += 1
        if progress:
            progress(done, total)

    fits = {}
    # `evidence` goes first, since it may change the confidence models that all methods share.
    for each in sorted(tried, key=lambda each: each != "evidence"):
        fixed, goal = given if method in (None, each) else {}, done + candidates(each)
        fits[each], folds = fit_method(each, folds, labelled, fixed, advance)
        while done < goal:
            advance()
    model = Model(
        format=1,
        method=method or _best(fits, truth),
        sources=dict(folds.whole),
        methods=fits,
        shape=folds[0].shape,
    )
    renamed = {name: source.table for name, source in marked.items()}
    agreement = usual_agreement(Fuser(model, sources=weighted), frames, renamed)
    for name, source in model.sources.items():
        source.agreement, source.aliases = agreement.get(name), dict(options[name].aliases)
    return model


def refit(
    model: Model,
    tables: Mapping[str, Table],
    truth: Table,
    *,
    sources: Mapping[str, Source] | None = None,
    frames: Frames | None = None,
) -> Model:
    """A copy of `model` in which the sources of `tables` are fitted anew, or added.

    The other sources need no boxes. They and the methods stay as they are, but `evidence` loses
    its terms for a refitted source, and the DBF paper's baselines, which are learned from all
    sources' raw scores together, leave the model. If one of them was its default method, the best
    of the rest takes its place. Without `frames`, all are taken to be of one stream.
    """
    shape_name_of(Fusion(shape=name_of(truth.boxes)), model)  # refuses another shape
    options = {}
    for name in sorted(tables):
        before = model.sources[name].aliases if name in model.sources else {}
        given = (sources or {}).get(name, Source())
        options[name] = Source(aliases={**before, **given.aliases}, scores=given.scores)
    last = max(table.frames.max(initial=0) for table in (truth, *tables.values()))
    stream = frames.stream if frames else np.zeros(last + 1, np.int64)
    # The model's labels keep their spelling.
    known = {folded(label): label for each in model.sources.values() for label in each.labels}
    truth = truth.renamed({label: known.get(folded(label), label) for label in truth.names})
    correct = model.method == "evidence" and model.methods.get("evidence", Evidence.unfitted).unbias
    _, fitted = _fit_sources(tables, Truth(truth, stream), options, correct)
    for name, source in fitted.items():
        source.aliases = dict(options[name].aliases)
    methods = {
        name: _forgetting(fit, set(fitted))
        for name, fit in model.methods.items()
        if not fit.baseline
    }
    method = model.method
    if method in model.methods.keys() - methods:
        method = _best(methods, truth)
        log.warning(
            "%s must be fitted on all sources together, so the model's method is now %s",
            model.method,
            method,
        )
    return structs.replace(model, method=method, sources=model.sources | fitted, methods=methods)


def _best(methods: Mapping[str, MethodFit], truth: Table) -> str:
    lead = max(noise(sum(count_objects(truth).values())), LEAST_LEAD)
    standing = {name: (f.ap or 0) + lead * (name == "evidence") for name, f in methods.items()}
    return max(standing, key=standing.__getitem__, default=WITHOUT_MODEL)


def _forgetting(fit: MethodFit, sources: set[str]) -> MethodFit:
    stale = set(feature_names(sources)) - set(SHARED)
    scorer = {name: terms for name, terms in fit.scorer.items() if name not in stale}
    # A placer's terms offset each other, so none holds without the rest.
    placer = fit.placer if fit.placer.keys().isdisjoint(placing_names(sources)) else {}
    return structs.replace(fit, scorer=scorer, placer=placer)


def _fit_sources(
    tables: Mapping[str, Table], truth: Truth, options: Mapping[str, Source], correct: bool
) -> tuple[dict[str, Marked], dict[str, SourceModel]]:
    if not truth.objects:
        raise InputError("the truth holds no objects, so there is nothing to fit to")
    marked, fitted = {}, {}
    for name, table in usable_tables(tables, options, truth.table).items():
        boxes = corrected(table, find_conventions(truth, table)).boxes if correct else None
        marked[name] = mark(truth.table, table, boxes)
        own = own_curve(scale_of(options[name], table.scores))
        if not (source := fit_source(marked[name], truth)):
            _check_unlabelled(name, table, truth)
            source = SourceModel(pooled=own, labels=dict.fromkeys(table.names, own))
        source.labels |= {label: own for label in table.names if label not in truth.objects}
        fitted[name] = source
    return marked, fitted


def usable_tables(
    tables: Mapping[str, Table], options: Mapping[str, Source], *truth: Table
) -> dict[str, Table]:
    """The sources that have a valid box, with their aliases, and labels spelt as in any `truth`."""
    usable, shapes = {}, {name_of(table.boxes) for table in truth or tables.values()}
    shape: ShapeName = min(shapes - {"box"}, default="box")
    for name, source in options.items():
        if len(table := _as_fused(tables[name], shape).renamed(source.aliases)):
            usable[name] = table
        else:
            log.warning("source %r has no valid boxes, so it is left out of the model", name)
    if not usable:
        raise InputError("no source has a valid box, so there is nothing to fit")
    return dict(zip(usable, spelt_alike(*truth, *usable.values())[len(truth) :], strict=True))


def _as_fused(table: Table, shape: ShapeName) -> Table:
    """The rows that fusion would keep, with the scores that it would see."""
    table = replace(table, boxes=canonical(as_shape(table.boxes, shape)))
    with np.errstate(over="ignore", invalid="ignore"):
        boxes, scores = table.boxes.astype(np.float32), table.scores.astype(np.float32)
    kept = are_valid(boxes) & np.isfinite(scores)
    return replace(table, scores=scores.astype(np.float64)).select(kept)


def _check_unlabelled(name: str, table: Table, truth: Truth) -> None:
    """A source of which the truth says nothing is a specialist, unless it finds its objects."""
    true, found = (t.renamed(dict.fromkeys(t.names, "")) for t in (truth.table, table))
    taken = match(true, found, 0.5, max_detections=None)
    hits = np.bincount(
        truth.table.labels[taken.truth[taken.true]], minlength=len(truth.table.names)
    )
    by_label = dict(zip(truth.table.names, hits.tolist(), strict=True))
    if any(by_label[label] > SAME_OBJECTS * count for label, count in truth.objects.items()):
        raise InputError(_unlabelled(name, table, truth))
    log.warning("%s. Its boxes keep their own scores", _unlabelled(name, table, truth))


def _unlabelled(name: str, table: Table, truth: Truth) -> str:
    return (
        f"the truth has no object for any box of source {name!r}: its labels are "
        f"{_some(table.names)}, and the truth's are {_some(tuple(truth.objects))}. "
        "Give it aliases if they mean the same"
    )


def _some(labels: tuple[str, ...]) -> str:
    return ", ".join(map(repr, labels[:5])) + (", ..." if len(labels) > 5 else "")
