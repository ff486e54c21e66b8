"""The page's tables."""

from collections.abc import Iterator

import numpy as np

from streamfuse.evaluation.mistakes import KINDS
from streamfuse.tools.compare.charts import bar, keyed
from streamfuse.tools.compare.comparison import Comparison
from streamfuse.tools.compare.entries import Entry
from streamfuse.tools.compare.markup import Content, Html, folded, row, table, tag
from streamfuse.tools.compare.summary import (
    STRIDE_HEADINGS,
    headings,
    points,
    signed,
    stride_costs,
    summary,
)

# More sources or methods than this, side by side, fit neither a sheet of paper nor a phone.
SIDE_BY_SIDE = 6


def ranking(comparison: Comparison) -> Html:
    most = max(entry.scores.ap for entry in comparison.entries) or 1
    rows = (
        row(
            keyed(entry.colour, entry.title, [tag("small", " source")] * (entry.role == "source")),
            bar((entry.colour, entry.scores.ap / most)),
            *summary(comparison, entry),
            kind=entry.role,
        )
        for entry in comparison.entries
    )
    return table(["", "", *headings(comparison)], rows, "Sources and methods")


def contributions(comparison: Comparison) -> Html:
    finders = np.sum([entry.mistakes.found for entry in comparison.sources], axis=0)
    most = max(map(comparison.loss, comparison.without))
    rows = []
    for entry in sorted(comparison.sources, key=lambda each: -comparison.loss(each.name)):
        loss = comparison.loss(entry.name)
        rows.append(
            row(
                keyed(entry.colour, entry.title),
                bar((entry.colour, loss / most if loss > 0 else 0)),
                signed(loss),
                points(comparison.without[entry.name]),
                points(entry.scores.ap),
                points(comparison.alone[entry.name]),
                f"{np.count_nonzero(entry.mistakes.found & (finders == 1)):,}",
            )
        )
    aps = "AP it adds", "AP without it", "AP alone", "AP alone, fitted"
    return table(["", "", *aps, "objects only it finds"], rows, "What each source adds")


def strides(comparison: Comparison) -> Html:
    rows = (
        row(keyed(entry.colour, entry.title), *stride_costs(comparison, entry.name))
        for entry in comparison.sources
    )
    return table(["AP gain if run", *STRIDE_HEADINGS], rows, "Running a source less often")


def false_boxes(comparison: Comparison) -> Content:
    most = max(sum(entry.mistakes.false.values()) for entry in comparison.entries) or 1
    colours = {kind: kind.replace(" ", "-") for kind in KINDS}
    columns = ["", "", *(keyed(colours[kind], kind) for kind in KINDS), "objects missed"]

    def line(entry: Entry) -> Html:
        false, found = entry.mistakes.false, int(entry.mistakes.found.sum())
        return row(
            tag("bdi", entry.title),
            bar(*((colours[kind], false[kind] / most) for kind in KINDS)),
            *(f"{count:,}" for count in (*false.values(), comparison.test.objects - found)),
            kind=entry.role,
        )

    front = [line(entry) for entry in comparison.entries if entry.role != "method"]
    others = [line(entry) for entry in comparison.entries if entry.role == "method"]
    return [
        table(columns, front, "False boxes"),
        folded("The other methods", table(columns, others, "False boxes of other methods")),
    ]


def classes(comparison: Comparison) -> Content:
    ours = comparison.default.scores.classes
    front = [entry for entry in comparison.entries if entry.role != "method"]
    others = [entry for entry in comparison.entries if entry.role == "method"]

    def gain(label: str) -> float:
        return ours[label].ap - max(each.scores.classes[label].ap for each in comparison.sources)

    def line(label: str, entries: list[Entry]) -> Html:
        best = points(max(entry.scores.classes[label].ap for entry in front))
        aps = [points(entry.scores.classes[label].ap) for entry in entries]
        cells: list[Content] = [
            tag("b", ap) if ap == best and float(ap) and entry.role != "method" else ap
            for ap, entry in zip(aps, entries, strict=True)
        ]
        if entries[0].role == "default":
            change = signed(gain(label))
            marked = tag("span.worse", change) if float(change) < 0 else change
            cells[:0] = f"{ours[label].objects:,}", marked
        return row(tag("bdi", label), *cells)

    def parts(entries: list[Entry]) -> Iterator[Html]:
        for start in range(0, len(entries), SIDE_BY_SIDE):
            some = entries[start : start + SIDE_BY_SIDE]
            first = ["objects", "gain"] * (some[0].role == "default")
            columns = ["class", *first, *(keyed(entry.colour, entry.title) for entry in some)]
            rows = (line(label, some) for label in sorted(ours, key=gain))
            # It scrolls by keyboard too.
            yield tag("div.tall", table(columns, rows, "AP by class"), tabindex=0)

    return [parts(front), folded("The other methods", parts(others))]
