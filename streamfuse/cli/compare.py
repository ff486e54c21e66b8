"""`streamfuse compare`: fit on some labelled frames, and report on others."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from streamfuse.cli.fusion_options import (
    Aliases,
    NameFiles,
    SourceGates,
    library_warnings,
    refuse_to_overwrite,
    source_options,
)
from streamfuse.cli.loading import check_targets, load_sources
from streamfuse.cli.options import Sources, parse_sources
from streamfuse.cli.progress import progress_bars, warn
from streamfuse.cli.tables import print_table, printable
from streamfuse.core.errors import InputError
from streamfuse.core.options import Fusion, MethodName

if TYPE_CHECKING:
    from streamfuse.tools.compare import Comparison


def compare(
    fit_truth: Annotated[Path, typer.Option(help="The true boxes of the frames to fit on.")],
    fit_source: Annotated[
        list[str],
        typer.Option(metavar="NAME=PATH", help="A source's boxes in those. Repeat for each."),
    ],
    truth: Annotated[Path, typer.Option(help="The true boxes of other frames, to test on.")],
    source: Sources,
    out: Annotated[Path, typer.Option(help="The report to write, such as report.html.")],
    alias: Aliases = None,
    names: NameFiles = None,
    source_gate: SourceGates = None,
) -> None:
    """Report whether fusion beats each source, at which threshold, and which source could go."""
    fit_paths, paths = parse_sources(fit_source, "--fit-source"), parse_sources(source)
    if odd := sorted(fit_paths.keys() ^ paths.keys()):
        raise InputError(f"source {odd[0]!r} needs both a --fit-source and a --source")
    options = source_options(paths, alias, None, name_files=names, gates=source_gate)
    refuse_to_overwrite(out, fit_truth, truth, *fit_paths.values(), *paths.values())
    if out.is_dir():
        raise InputError(f"{out}: is a folder; give a file, such as report.html")

    from streamfuse import fitting
    from streamfuse.tools import compare as report

    warnings, datasets = [], []
    if fit_truth.resolve() == truth.resolve():
        warnings.append("--fit-truth and --truth are the same frames, which flatters fusion")
    with progress_bars() as progress, library_warnings():
        for which, true, given in ("fitting", fit_truth, fit_paths), ("test", truth, paths):
            dataset = load_sources(given, options, progress, truth=true)
            if dataset.truth is None or dataset.truth.ignored.all():
                raise InputError(f"{true}: the truth has no objects, so there is no AP")
            warnings += [f"in the {which} frames, {line}" for line in dataset.warnings]
            datasets.append(dataset)
        warn(warnings)
        fit, test = datasets
        check_targets(fit, options, Fusion())
        assert fit.truth is not None
        progress("Fitting", 0, 1)
        model = fitting.fit(
            fit.frames,
            fit.sources,
            fit.truth,
            methods=get_args(MethodName),
            sources=options,
            progress=partial(progress, "Fitting"),
        )
        comparison = report.compare(model, fit, test, options, partial(progress, "Comparing"))
    # First, so that a report that cannot be written does not lose the result.
    _print(comparison)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(report.render(comparison, warnings), encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"{out}: cannot write the report: {error.strerror}") from None
    print(printable(f"Wrote the report to {out}."))


def _print(comparison: "Comparison") -> None:
    from streamfuse.tools.compare.figures import HEADINGS, summary
    from streamfuse.tools.compare.verdict import answers

    rows = (
        [entry.title + " (source)" * (entry.role == "source"), *summary(comparison, entry)]
        for entry in comparison.entries
    )
    print_table(["", *HEADINGS], rows)
    print()
    for question, short, reason in answers(comparison):
        print(printable(f"{question} {short}. {reason}"))
