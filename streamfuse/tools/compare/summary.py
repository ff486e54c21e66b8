"""The figures and the answers in words that the terminal and the page share."""

from typing import NamedTuple

from streamfuse.tools.compare.comparison import Comparison
from streamfuse.tools.compare.entries import Entry

# Half a point of AP: less is not worth running another detector for.
WORTHWHILE = 0.005
# The share of the test frames' parts in which fusion must lead. Chance gives 8 of 10 once in 18.
STEADY = 0.8
HEADINGS = ("AP", "AP50", "gain", "threshold", "F1", "ECE")
NOTHING = "-"


def points(share: float) -> str:
    return f"{100 * share:.1f}"


def signed(share: float) -> str:
    return f"{100 * share:+z.1f}"


def percent(share: float) -> str:
    return f"{share:.0%}"


def summary(comparison: Comparison, entry: Entry) -> list[str]:
    """An entry's figures, under HEADINGS."""
    return [
        points(entry.scores.ap),
        points(entry.scores.ap50),
        NOTHING if entry is comparison.sources[0] else signed(comparison.gain(entry)),
        str(entry.threshold),
        points(entry.f1),
        f"{entry.reliability.error:.3f}" if entry.reliability else NOTHING,
    ]


class Answer(NamedTuple):
    question: str
    short: str
    reason: str


def answers(comparison: Comparison) -> list[Answer]:
    found = [_worth(comparison), _threshold(comparison)]
    return [*found, _spare_source(comparison)] if comparison.without else found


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
