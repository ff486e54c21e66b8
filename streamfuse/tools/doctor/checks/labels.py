"""Two words for one thing. Labels that differ only in case or separators are one already."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from streamfuse.core.labels import DEFAULT_LABEL, as_id, folded
from streamfuse.core.records import Record
from streamfuse.fusion.plan import Plan
from streamfuse.streaming.similarity import nearest, overlaps, spaced, stacked, surest_first
from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.findings import Finding, listed, note, of_source
from streamfuse.tools.doctor.traces import labels_of

# Two labels are one if so many boxes lie on each other, and they are this share of all that do.
MEETINGS, SHARE = 10, 0.8
# They must also be this share of each label's boxes. With less, one may be a kind of the other.
COVER = 0.6

Aliases = Mapping[str, Mapping[str, str]]


class _Match(NamedTuple):
    """The label that another's boxes lie on, and whether it is on most of that label's."""

    label: str
    mutual: bool


def check_labels(case: Case) -> Iterator[Finding]:
    sources = {name: source.fused_as for name, source in case.settings.sources.items()}
    given = Plan(sources, case.model, case.settings.fusion).aliases
    fitted = {
        x for each in (case.model.sources if case.model else {}).values() for x in each.labels
    }
    wanted = set(case.settings.fusion.labels or ())
    sent = {n: {x: _alias(given[n], x) for x in case.readings[n].labels} for n in case.traces}
    # One spelling stands for all that the fuser takes to be one label.
    everything = fitted.union(wanted, *(each.values() for each in sent.values()))
    spelling = {folded(label): label for label in sorted(everything)}
    aliases = {n: {x: spelling[folded(to)] for x, to in each.items()} for n, each in sent.items()}
    fitted, wanted = ({spelling[folded(x)] for x in each} for each in (fitted, wanted))
    used = {name: set(each.values()) for name, each in aliases.items()}

    def rank(name: str) -> tuple[bool, bool, int, bool]:
        """Those that the settings or the model expect stay, or else the commonest names."""
        labels = used[name]
        unnamed = all(as_id(x) is not None or x == DEFAULT_LABEL for x in labels)
        peers = sum(bool(labels & other) for other in used.values())
        return not labels & (fitted | wanted), unnamed, -peers, not all(map(str.islower, labels))

    settled: list[str] = []
    for name in sorted((name for name in used if used[name]), key=rank):
        known = fitted.union(wanted, *(used[other] for other in settled))
        matches = _matches(case, name, settled, used[name], known, aliases)
        for label, match in matches.items():
            if not match.mutual:
                yield note(
                    f"What {name!r} calls {label!r} is some of what is otherwise called "
                    f"{match.label!r}. That is right if it is one kind of them. If it is another "
                    f"word for them, add `{label}: {match.label}` to its `aliases`."
                )
        if meant := {label: match.label for label, match in matches.items() if match.mutual}:
            yield _renaming(case, name, meant)
            continue
        ids, theirs = (
            sorted(x for x in each if as_id(x) is not None) for each in (used[name], known)
        )
        if len(ids) == len(used[name]) and known and not theirs:
            yield Finding(
                f"{name!r} sends label ids ({listed(ids)}) where others send names, so their boxes "
                "are never fused. List what its ids mean in its `names`."
            )
        settled.append(name)
    for name in settled:
        reading = case.readings[name]
        declared = sources[name].names or any(r.names.declared for r in reading.records)
        unseen = set().union(*(used[other] for other in settled)) - used[name]
        if unseen and not declared and not (case.model and name in case.model.sources):
            yield note(
                f"{name!r} never said {listed(sorted(unseen))}, as other sources did. If it has "
                "other words for them, set its `aliases`. If it cannot detect them, nothing needs "
                "setting: the service learns that, or knows it at once from its `names`."
            )
    if wanted and settled and not any(wanted & labels for labels in used.values()):
        yield Finding(
            f"No source said any of `fusion.labels` ({listed(sorted(wanted))}), so every box "
            "would be left out."
        )


def _alias(aliases: Mapping[str, str], label: str) -> str:
    alike = (meant for sent, meant in aliases.items() if folded(sent) == folded(label))
    return aliases[label] if label in aliases else next(alike, label)


def _matches(
    case: Case, name: str, settled: list[str], used: set[str], known: set[str], aliases: Aliases
) -> dict[str, _Match]:
    """From a label as it is sent to the other sources' word for it."""
    found: dict[str, _Match] = {}
    tallies = [
        _meetings(case, name, other, aliases) for other in settled if not case.settings.floor
    ]
    for sent, label in sorted(aliases[name].items()):
        if met := sum((tally.met[sent] for tally in tallies), Counter[str]()):
            [(word, count)] = met.most_common(1)
            # Words that both know are a difference of opinion. Ids mean nothing of themselves.
            foreign = as_id(label) is not None or not (label in known or word in used)
            if word != label and foreign and count >= max(MEETINGS, SHARE * met.total()):
                mutual = any(
                    each.met[sent][word] >= COVER * max(each.ours[sent], each.theirs[word], 1)
                    for each in tallies
                )
                found[sent] = _Match(word, mutual)
    return found


class _Tally(NamedTuple):
    """Over frames that two sources share.

    Attributes:
        met: by a label as one sent it, what the other calls the boxes that its own lie on.
        ours, theirs: how many sure boxes each has of each label.
    """

    met: defaultdict[str, Counter[str]]
    ours: Counter[str]
    theirs: Counter[str]


def _meetings(case: Case, name: str, other: str, aliases: Aliases) -> _Tally:
    tally = _Tally(defaultdict(Counter), Counter(), Counter())
    our_least, their_least = _sure_from(case, name), _sure_from(case, other)
    for stream in case.shared(name, other):
        ours, theirs, image = (
            case.traces[name][stream],
            case.traces[other][stream],
            case.image(stream),
        )
        # Also the frames in which a specialist saw nothing, since those tell it from a synonym.
        here, there = nearest(ours.positions, theirs.positions)
        some = spaced(len(here), 300)
        these, those = (
            [ours.records[i] for i in here[some]],
            [theirs.records[i] for i in there[some]],
        )
        ious = overlaps(stacked(these, image), stacked(those, image))
        for this, that, iou in zip(these, those, ious, strict=True):
            a, b = _ranked(this), _ranked(that)
            tally.ours.update(x for x, score in a if x is not None and score >= our_least)
            tally.theirs.update(
                aliases[other][x] for x, score in b if x is not None and score >= their_least
            )
            for (label, _), row in zip(a, iou, strict=False):
                if label is not None and row.max() >= 0.5 and (word := b[row.argmax()][0]):
                    tally.met[label][aliases[other][word]] += 1
    return tally


def _ranked(record: Record) -> list[tuple[str | None, float]]:
    labels, scores = labels_of(record), memoryview(record.scores).cast("f")
    return [(labels[at], scores[at]) for at in surest_first(record).tolist()]


def _sure_from(case: Case, name: str) -> float:
    """The score from which a source's box should be met by another's: many send a tail of junk."""
    scores = case.readings[name].scores
    best = float(scores.max()) if len(scores) else 0.0
    return best - abs(best) / 2


def _renaming(case: Case, name: str, meant: Mapping[str, str]) -> Finding:
    text = (
        f"{name!r} says {listed(meant)} for what is otherwise called {listed(meant.values())}, "
        "so one thing has two labels."
    )
    ids = {number: to for label, to in meant.items() if (number := as_id(label)) is not None}
    # `names` also says that it knows no others, so it must hold every label that was seen.
    if len(ids) == len(case.readings[name].labels) and not case.settings.sources[name].aliases:
        more = "Add the ids that were not in the sample."
        return Finding(f"{text} {more}", of_source(name, names=ids))
    return Finding(text, {("sources", name, "aliases", x): to for x, to in meant.items()})
