"""The figures and the answers in words that the terminal and the page share."""

from itertools import takewhile
from typing import NamedTuple

from streamfuse.tools.compare.comparison import Comparison
from streamfuse.tools.compare.entries import Entry
from streamfuse.tools.compare.sample import listed
from streamfuse.tools.compare.strides import FACTORS

# Half a point of AP: less is not worth running another detector for.
WORTHWHILE = 0.005
# The share of the test frames' parts in which fusion must lead. Chance gives 8 of 10 once in 18.
STEADY = 0.8
# With a greater share of the test frames among the fitting frames, a gain proves nothing.
MOST_REPEATED = 0.1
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


def _margin(comparison: Comparison) -> float:
    """The least difference in AP that counts."""
    return max(WORTHWHILE, comparison.sample.chance)


def _worth(comparison: Comparison) -> Answer:
    ours, best, leads = comparison.default, comparison.sources[0], comparison.leads
    gain, ahead = comparison.gain(ours), sum(lead > 0 for lead in leads)
    name, alone = max(comparison.alone.items(), key=lambda pair: pair[1])
    # Only what no one source can give is fusion's.
    fusions, short = min(gain, ours.scores.ap - alone), f"{signed(gain)} AP"
    sentences = [
        f"The default method, {ours.name}, scores {points(ours.scores.ap)} AP.",
        f"The best source, {best.name}, scores {points(best.scores.ap)}.",
    ]
    if alone - best.scores.ap >= WORTHWHILE:
        how = "tracking" if any(comparison.test.dataset.frames.video) else "correction"
        sentences.append(
            f"With no other source, {name} reaches {points(alone)} in streamfuse, by {how} alone, "
            f"so fusion itself gains {signed(fusions)}."
        )
        short = f"{signed(fusions)} AP, and {signed(gain - fusions)} from {how}"
    if comparison.without:
        sentences.append(f"Fusion leads in {ahead} of {len(leads)} parts of the test frames.")
    if fusions < WORTHWHILE:
        word = "No"
    elif comparison.sample.repeated > MOST_REPEATED * len(comparison.test.dataset.frames):
        word = "Unclear"
        sentences.append("It was tested on frames that it was fitted on.")
    elif fusions < _margin(comparison):
        word = "Unclear"
        sentences.append(f"On so few frames, chance can give {points(_margin(comparison))}.")
    else:
        word = "Yes" if ahead >= STEADY * len(leads) else "Unclear"
    carried = (entry for entry in comparison.methods if entry.role == "carry")
    sentences += [f"With --carry it scores {points(entry.scores.ap)}." for entry in carried]
    return Answer("Is fusion worth it?", f"{word}: {short}", " ".join(sentences))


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
    question, ranked = "Which source could go?", sorted(comparison.without, key=comparison.loss)
    cheap = [name for name in ranked if comparison.loss(name) < _margin(comparison)]
    spare = [name for name in cheap if not comparison.sample.only_from(name)]
    doubts = [_untested(comparison, name) for name in cheap if name not in spare]
    if cheap and not spare:
        return Answer(question, "Cannot tell", " ".join(doubts))
    least = (spare or ranked)[0]
    change = (
        f"With a model fitted without it, AP goes from {points(comparison.default.scores.ap)} "
        f"to {points(comparison.without[least])}."
    )
    if not spare:
        return Answer(question, "None for free", f"{least} adds the least. {change}")
    sentences = [change]
    if comparison.loss(least) >= WORTHWHILE:
        sentences.append("On so few frames, that may be chance.")
    if len(spare) > 1:
        sentences.append(f"So could {len(spare) - 1} of the others, but drop one at a time.")
    if labels := comparison.sample.untested[least]:
        sentences.append(f"What it adds to {listed(labels)} could not be tested.")
    return Answer(question, least, " ".join([*sentences, *doubts]))


def _untested(comparison: Comparison, source: str) -> str:
    labels = listed(comparison.sample.only_from(source))
    return f"Only {source} reports {labels}, which could not be tested."


def _how_seldom(comparison: Comparison) -> Answer:
    ap, free, sentences = comparison.default.scores.ap, {}, []
    otherwise = "No less often for free"
    for name, trials in comparison.strides.items():
        cheap = list(takewhile(lambda trial: ap - trial.ap < WORTHWHILE, trials))
        if not cheap:
            stride, less = trials[0]
            sentences.append(f"{name} on one frame in {stride} costs {points(ap - less)} AP.")
        elif comparison.sample.only_from(name):
            sentences.append(_untested(comparison, name))
            otherwise = "Cannot tell"
        else:
            free[name] = cheap[-1].stride
            sentences.append(f"{name} can run on one frame in {free[name]} for under half a point.")
    if len(free) > 1:
        sentences.append("Each is with the others as they are, so slow down one at a time.")
    seldom = max(free, key=free.__getitem__, default=None)
    short = otherwise if seldom is None else f"{seldom}: 1 frame in {free[seldom]}"
    return Answer("How seldom can each source run?", short, " ".join(sentences))
