"""The figures and the answers in words that the terminal and the page share."""

from itertools import takewhile
from typing import NamedTuple

from streamfuse.tools.compare.comparison import Comparison
from streamfuse.tools.compare.entries import Entry
from streamfuse.tools.compare.strides import FACTORS

# Half a point of AP: less is not worth running another detector for.
WORTHWHILE = 0.005
# The share of the test frames' parts in which fusion must lead. Chance gives 8 of 10 once in 18.
STEADY = 0.8
STRIDE_HEADINGS = tuple(f"1/{factor} as often" for factor in FACTORS)
NOTHING = "-"


def points(share: float) -> str:
    return f"{100 * share:.1f}"


def signed(share: float) -> str:
    return f"{100 * share:+z.1f}"


def percent(share: float) -> str:
    return f"{share:.0%}"


def headings(comparison: Comparison) -> list[str]:
    return ["AP", "AP50", "gain", "threshold", "F1", "ECE", *["HOTA", "IDF1"] * comparison.has_ids]


def summary(comparison: Comparison, entry: Entry) -> list[str]:
    """An entry's figures, under `headings`."""
    tracks = entry.tracks
    of_ids = [points(tracks.hota), points(tracks.idf1)] if tracks else [NOTHING, NOTHING]
    return [
        points(entry.scores.ap),
        points(entry.scores.ap50),
        NOTHING if entry is comparison.sources[0] else signed(comparison.gain(entry)),
        str(entry.threshold),
        points(entry.f1),
        f"{entry.reliability.error:.3f}" if entry.reliability else NOTHING,
        *of_ids * comparison.has_ids,
    ]


def stride_costs(comparison: Comparison, source: str) -> list[str]:
    """The changes in the default's AP, under STRIDE_HEADINGS."""
    return [signed(each.ap - comparison.default.scores.ap) for each in comparison.strides[source]]


class Answer(NamedTuple):
    question: str
    short: str
    reason: str


def answers(comparison: Comparison) -> list[Answer]:
    found = [_worth(comparison), _threshold(comparison)]
    if comparison.without:
        found.append(_spare_source(comparison))
    if comparison.strides:
        found.append(_how_seldom(comparison))
    return found


def _worth(comparison: Comparison) -> Answer:
    ours, best, leads = comparison.default, comparison.sources[0], comparison.leads
    gain, ahead = comparison.gain(ours), sum(lead > 0 for lead in leads)
    word = "No" if gain < WORTHWHILE else "Yes" if ahead >= STEADY * len(leads) else "Unclear"
    carried = "".join(
        f" With --carry it scores {points(entry.scores.ap)}."
        for entry in comparison.methods
        if entry.role == "carry"
    )
    return Answer(
        "Is fusion worth it?",
        f"{word}: {signed(gain)} AP",
        f"The default method, {ours.name}, scores {points(ours.scores.ap)} AP. The best source, "
        f"{best.name}, scores {points(best.scores.ap)}. With the test frames cut into "
        f"{len(leads)} parts, fusion leads in {ahead}.{carried}",
    )


def _threshold(comparison: Comparison) -> Answer:
    ours, rival = comparison.default, max(comparison.sources, key=lambda entry: entry.f1)
    # AP rewards tight boxes and F1 does not, so a large gain in AP can hide a loss here.
    return Answer(
        "Which threshold?",
        f"{ours.threshold} and above",
        f"It gave the best F1 on the fitting frames. On the test frames, {percent(ours.precision)} "
        f"of the boxes it keeps are true, and they find {percent(ours.recall)} of the objects. "
        f"That is an F1 of {points(ours.f1)}, where {rival.name} alone has {points(rival.f1)}.",
    )


def _spare_source(comparison: Comparison) -> Answer:
    least, *others = sorted(comparison.without, key=comparison.loss)
    change = (
        f"AP goes from {points(comparison.default.scores.ap)} "
        f"to {points(comparison.without[least])}."
    )
    question = "Which source could go?"
    if comparison.loss(least) >= WORTHWHILE:
        return Answer(question, "None for free", f"{least} adds the least. Without it, {change}")
    also = sum(comparison.loss(name) < WORTHWHILE for name in others)
    more = (
        f" It would cost under half a point for {also} of the others too, but drop one at a time."
    )
    return Answer(question, least, f"Without it, {change}{more if also else ''}")


def _how_seldom(comparison: Comparison) -> Answer:
    ap, free, sentences = comparison.default.scores.ap, {}, []
    for name, trials in comparison.strides.items():
        if cheap := list(takewhile(lambda trial: ap - trial.ap < WORTHWHILE, trials)):
            free[name] = cheap[-1].stride
            sentences.append(f"{name} can run on one frame in {free[name]} for under half a point.")
        else:
            stride, less = trials[0]
            sentences.append(f"{name} on one frame in {stride} costs {points(ap - less)} AP.")
    if len(free) > 1:
        sentences.append("Each is with the others as they are, so slow down one at a time.")
    seldom = max(free, key=free.__getitem__, default=None)
    short = "No less often for free" if seldom is None else f"{seldom}: 1 frame in {free[seldom]}"
    return Answer("How seldom can each source run?", short, " ".join(sentences))
