"""The page's tables."""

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


def ranking(comparison: Comparison) -> Html:
    most = max(entry.scores.ap for entry in comparison.entries) or 1
    rows = (
        row(
            keyed(entry.colour, entry.title),
            "source" if entry.role == "source" else "method",
            bar((entry.colour, entry.scores.ap / most)),
            *summary(comparison, entry),
            kind=entry.role,
        )
        for entry in comparison.entries
    )
    return table(["", "", "", *headings(comparison)], rows, "Sources and methods")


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
                f"{np.count_nonzero(entry.mistakes.found & (finders == 1)):,}",
            )
        )
    columns = ["", "", "AP it adds", "AP without it", "AP alone", "objects only it finds"]
    return table(columns, rows, "What each source adds")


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
            entry.title,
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


def classes(comparison: Comparison) -> Html:
    entries, ours = comparison.entries, comparison.default.scores.classes
    front = sum(entry.role != "method" for entry in entries)

    def gain(label: str) -> float:
        return ours[label].ap - max(each.scores.classes[label].ap for each in comparison.sources)

    def line(label: str) -> Html:
        aps = [points(entry.scores.classes[label].ap) for entry in entries]
        best, change = max(aps[:front], key=float), signed(gain(label))
        return row(
            tag("bdi", label),
            f"{ours[label].objects:,}",
            tag("span.worse", change) if float(change) < 0 else change,
            *(tag("b", ap) if ap == best and float(ap) else ap for ap in aps[:front]),
            *aps[front:],
        )

    columns = [
        "class",
        "objects",
        "gain",
        *(keyed(entry.colour, entry.title) for entry in entries),
    ]
    return tag("div.tall", table(columns, map(line, sorted(ours, key=gain)), "AP by class"))
