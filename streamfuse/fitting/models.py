"""Fits a whole model."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
from msgspec import structs

from streamfuse.core.batch import Frames, Table
from streamfuse.core.errors import InputError
from streamfuse.core.options import Fusion, MethodName, Source
from streamfuse.core.registry import WITHOUT_MODEL
from streamfuse.fitting.agreement import usual_agreement
from streamfuse.fitting.folds import Folds
from streamfuse.fitting.methods import candidates, fit_method
from streamfuse.fitting.outcomes import Marked, count_objects, mark
from streamfuse.fitting.sources import fit_source
from streamfuse.fuser import Fuser
from streamfuse.fusion.methods.evidence import SHARED, feature_names
from streamfuse.model.format import MethodFit, Model, SourceModel
from streamfuse.shapes.box import Box

log = logging.getLogger("streamfuse")

USUAL_METHODS: tuple[MethodName, ...] = ("evidence", "dbf", "wbf")
# Over the root of the number of objects: the AP by which another method must lead `evidence`.
NOISE = 0.25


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
    marked, fitted = _fit_sources(tables, truth, options)

    # The tables are renamed already, so the aliases enter the model last.
    weighted = {name: replace(options[name], aliases={}, names=()) for name in fitted}
    folds = Folds(frames, marked, truth, fitted, weighted)
    given = {name: v for name, v in (("iou", iou), ("nms_iou", nms_iou)) if v is not None}
    done, total = 0, sum(map(candidates, tried))

    def advance() -> None:
        nonlocal done
        done += 1
        if progress:
            progress(done, total)

    model = Model(format=1, method=WITHOUT_MODEL, sources=fitted, methods={})
    for each in tried:
        fixed, goal = given if method in (None, each) else {}, done + candidates(each)
        model.methods[each] = fit_method(each, folds, truth, fixed, advance)
        while done < goal:
            advance()
    model.method = method or _best(model.methods, truth)
    renamed = {name: source.table for name, source in marked.items()}
    agreement = usual_agreement(Fuser(model, sources=weighted), frames, renamed)
    for name, source in fitted.items():
        source.agreement, source.aliases = agreement.get(name), dict(options[name].aliases)
    return model


def refit(
    model: Model,
    tables: Mapping[str, Table],
    truth: Table,
    *,
    sources: Mapping[str, Source] | None = None,
) -> Model:
    """A copy of `model` in which the sources of `tables` are fitted anew, or added.

    The other sources need no boxes. They and the methods stay as they are, but `evidence` loses
    its terms for a refitted source, and the DBF paper's baselines, which are learned from all
    sources' raw scores together, leave the model. If one of them was its default method, the best
    of the rest takes its place.
    """
    options = {}
    for name in sorted(tables):
        before = model.sources[name].aliases if name in model.sources else {}
        options[name] = Source(aliases={**before, **(sources or {}).get(name, Source()).aliases})
    _, fitted = _fit_sources(tables, truth, options)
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
    lead = NOISE / sum(count_objects(truth).values()) ** 0.5
    standing = {name: (f.ap or 0) + lead * (name == "evidence") for name, f in methods.items()}
    return max(standing, key=standing.__getitem__, default=WITHOUT_MODEL)


def _forgetting(fit: MethodFit, sources: set[str]) -> MethodFit:
    stale = set(feature_names(sources)) - set(SHARED)
    scorer = {name: terms for name, terms in fit.scorer.items() if name not in stale}
    return structs.replace(fit, scorer=scorer)


def _fit_sources(
    tables: Mapping[str, Table], truth: Table, options: Mapping[str, Source]
) -> tuple[dict[str, Marked], dict[str, SourceModel]]:
    if not count_objects(truth):
        raise InputError("the truth holds no objects, so there is nothing to fit to")
    marked, fitted = {}, {}
    for name, table in usable_tables(tables, options).items():
        marked[name] = mark(truth, table)
        fitted[name] = fit_source(marked[name], truth) or _unrelated(name, table, truth)
    return marked, fitted


def usable_tables(tables: Mapping[str, Table], options: Mapping[str, Source]) -> dict[str, Table]:
    """The sources that have a valid box, with their aliases applied."""
    usable = {}
    for name, source in options.items():
        if len(table := _as_fused(tables[name]).renamed(source.aliases)):
            usable[name] = table
        else:
            log.warning("source %r has no valid boxes, so it is left out of the model", name)
    if not usable:
        raise InputError("no source has a valid box, so there is nothing to fit")
    return usable


def _as_fused(table: Table) -> Table:
    """The rows that fusion would keep, with the scores that it would see."""
    with np.errstate(over="ignore", invalid="ignore"):
        boxes, scores = table.boxes.astype(np.float32), table.scores.astype(np.float32)
    kept = Box(*boxes.T).is_valid() & np.isfinite(scores)
    return replace(table, scores=scores.astype(np.float64)).select(kept)


def _unrelated(name: str, table: Table, truth: Table) -> SourceModel:
    raise InputError(
        f"the truth has no object for any box of source {name!r}: its labels are "
        f"{_some(table.names)}, and the truth's are {_some(tuple(count_objects(truth)))}. "
        "Give it aliases if they mean the same"
    )


def _some(labels: tuple[str, ...]) -> str:
    return ", ".join(map(repr, labels[:5])) + (", ..." if len(labels) > 5 else "")
