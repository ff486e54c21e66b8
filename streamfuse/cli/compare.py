"""`streamfuse compare`: fit on some labelled frames, and report on others."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from streamfuse.cli import options
from streamfuse.cli.progress import library_warnings, progress_bars, warn
from streamfuse.cli.sources import SourceFiles
from streamfuse.cli.tables import print_table, printable
from streamfuse.core.errors import InputError
from streamfuse.core.options import Fusion, MethodName

if TYPE_CHECKING:
    from streamfuse.tools.compare import Comparison


def compare(
    fit_truth: Annotated[Path, typer.Option(help="The true boxes of the frames to fit on.")],
    fit_source: Annotated[list[str], options.each("NAME=PATH", "A source's boxes in those.")],
    truth: Annotated[Path, typer.Option(help="The true boxes of other frames, to test on.")],
    source: options.Sources,
    out: Annotated[Path, typer.Option(help="The report to write, such as report.html.")],
    config: options.Config = None,
    stream: options.Streams = None,
    shape: options.Shape = None,
    alias: options.Aliases = None,
    names: options.NameFiles = None,
    format: options.Formats = None,
    source_gate: options.SourceGates = None,
    stride: options.Strides = None,
    delay: options.Delays = None,
) -> None:
    """Report whether fusion beats each source, at which threshold, and what can be spared."""
    fit_paths, paths = (
        options.parse_sources(fit_source, "--fit-source"),
        options.parse_sources(source),
    )
    if odd := sorted(fit_paths.keys() ^ paths.keys()):
        raise InputError(f"source {odd[0]!r} needs both a --fit-source and a --source")
    treated = {"alias": alias, "names": names, "source_gate": source_gate}
    given = SourceFiles(source, config, format, shape=shape, **treated)
    to_fit = copy(given)
    to_fit.paths = fit_paths
    options.check_out(
        out, fit_truth, truth, config, *fit_paths.values(), *paths.values(), like="report.html"
    )

    from streamfuse.cli.fitting import terms_for
    from streamfuse.cli.pacing import Pacing
    from streamfuse.tools import compare as report

    pacing = Pacing(paths, stride, delay)
    with progress_bars() as progress, library_warnings():
        in_fit, in_test = "in the fitting frames, ", "in the test frames, "
        fit = to_fit.load(
            progress, truth=fit_truth, fusion=Fusion(), streams=stream, warning=in_fit
        )
        test = given.load(progress, truth=truth, streams=stream, warning=in_test)
        fit, test = pacing.apply(to_fit, fit, in_fit), pacing.apply(given, test, in_test)
        terms = terms_for(given, test)
        fit, test, fusion = terms.narrowed(fit), terms.narrowed(test), terms.fusion
        warnings = [in_fit + line for line in fit.warnings]
        warnings += [in_test + line for line in test.warnings]
        progress("Fitting", 0, 1)
        fitting, comparing = partial(progress, "Fitting"), partial(progress, "Comparing")
        model = report.fit_model(fit, terms.sources, fusion, get_args(MethodName), fitting)
        comparison = report.compare(model, fit, test, terms.sources, comparing, **vars(fusion))
    warn(comparison.warnings)
    repeated = {**treated, "format": format, "stride": stride, "delay": delay}
    shared: dict[str, Sequence[object]] = {
        **{key: [value] for key, value in {"config": config, "shape": shape}.items() if value},
        **{key.replace("_", "-"): values for key, values in repeated.items() if values},
    }
    recipe = report.recipe(
        {"truth": [fit_truth], "source": fit_source, "stream": stream or [], **shared},
        # Only a COCO truth says what the ids in COCO results mean.
        {"source": source, "frames": [truth] * test.agreed_categories, **shared},
        terms.sources,
        comparison.default.threshold,
    )
    # First, so that a report that cannot be written does not lose the result.
    _print(comparison)
    page = report.render(comparison, warnings + comparison.warnings, recipe)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"{out}: cannot write the report: {error.strerror}") from None
    print(printable(f"Wrote the report to {out}. It has the commands that put this model to use."))


def _print(comparison: "Comparison") -> None:
    from streamfuse.tools.compare.summary import (
        STRIDE_HEADINGS,
        answers,
        headings,
        stride_costs,
        summary,
    )

    rows = (
        [entry.title + " (source)" * (entry.role == "source"), *summary(comparison, entry)]
        for entry in comparison.entries
    )
    print_table(["", *headings(comparison)], rows)
    print()
    if comparison.strides:
        costs = ([name, *stride_costs(comparison, name)] for name in comparison.strides)
        print_table(["AP gain if run", *STRIDE_HEADINGS], costs)
        print()
    for question, short, reason in answers(comparison):
        print(printable(f"{question} {short}. {reason}"))
