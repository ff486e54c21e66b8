"""Labels that mean one thing and are spelt as two. Boxes with unlike labels are never fused."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from streamfuse.core.labels import DEFAULT_LABEL, as_id
from streamfuse.fusion.plan import Plan
from streamfuse.streaming.similarity import nearest, overlaps, stacked, surest_first
from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.findings import Finding, listed, note, of_source
from streamfuse.tools.doctor.pairs import paired
from streamfuse.tools.doctor.traces import labels_of

# Two labels are one if so many boxes lie on each other, and they are this share of all that do.
MEETINGS, SHARE = 10, 0.8

Aliases = Mapping[str, Mapping[str, str]]


def check_labels(case: Case) -> Iterator[Finding]:
    sources = {name: source.fused_as for name, source in case.settings.sources.items()}
    aliases = Plan(sources, case.model, case.settings.fusion).aliases
    used = {n: {aliases[n].get(x, x) for x in case.readings[n].labels} for n in case.traces}
    fitted = {
        x for each in (case.model.sources if case.model else {}).values() for x in each.labels
    }
    wanted = set(case.settings.fusion.labels or ())

    def rank(name: str) -> tuple[bool, bool, int, bool]:
        """Those that the settings or the model expect stay, or else the commonest names."""
        labels = used[name]
        unnamed = all(as_id(x) is not None or x == DEFAULT_LABEL for x in labels)
        peers = sum(bool(labels & other) for other in used.values())
        return not labels & (fitted | wanted), unnamed, -peers, not all(map(str.islower, labels))

    settled: list[str] = []
    for name in sorted((name for name in used if used[name]), key=rank):
        known = fitted.union(wanted, *(used[other] for other in settled))
        if meant := _meant(case, name, settled, used, known, aliases):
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
                "other words for them, set its `aliases`. If it cannot detect them, list what it "
                "can in its `names`, so that its silence is no evidence against them."
            )
    if wanted and settled and not any(wanted & labels for labels in used.values()):
        yield Finding(
            f"No source said any of `fusion.labels` ({listed(sorted(wanted))}), so every box "
            "would be left out."
        )


def _meant(
    case: Case,
    name: str,
    settled: list[str],
    used: Mapping[str, set[str]],
    known: set[str],
    aliases: Aliases,
) -> dict[str, str]:
    """From a label as it is sent to the other sources' word for it."""
    folded = {_folded(label): label for label in sorted(known)}
    met, meant = _meetings(case, name, settled, aliases), {}
    for sent in sorted(case.readings[name].labels):
        label = aliases[name].get(sent, sent)
        if label not in known and _folded(label) in folded:
            meant[sent] = folded[_folded(label)]
        elif met[sent]:
            [(other, count)] = met[sent].most_common(1)
            # Words that both know are a difference of opinion. Ids mean nothing of themselves.
            foreign = as_id(label) is not None or not (label in known or other in used[name])
            if other != label and foreign and count >= max(MEETINGS, SHARE * met[sent].total()):
                meant[sent] = other
    return meant


def _folded(label: str) -> str:
    return "".join(filter(str.isalnum, label.casefold())) or label


def _meetings(
    case: Case, name: str, others: list[str], aliases: Aliases
) -> dict[str, Counter[str]]:
    """By a label that the source sent: what the others call the boxes that its own lie on."""
    met: dict[str, Counter[str]] = defaultdict(Counter)
    for other in [] if case.settings.floor else others:
        for stream in case.shared(name, other):
            ours, theirs = case.traces[name][stream], case.traces[other][stream]
            image = case.image(stream)
            these, those = paired(ours, theirs, nearest(ours.positions, theirs.positions), 100)
            ious = overlaps(stacked(these, image), stacked(those, image))
            for this, that, iou in zip(these, those, ious, strict=True):
                a, b = ([labels_of(r)[at] for at in surest_first(r)] for r in (this, that))
                for label, row in zip(a, iou, strict=False):
                    if label is not None and row.max() >= 0.5 and (word := b[row.argmax()]):
                        met[label][aliases[other].get(word, word)] += 1
    return met


def _renaming(case: Case, name: str, meant: Mapping[str, str]) -> Finding:
    text = (
        f"{name!r} says {listed(meant)} for what is otherwise called {listed(meant.values())}, "
        "so those boxes are never fused."
    )
    ids = {number: to for label, to in meant.items() if (number := as_id(label)) is not None}
    # `names` also says that it knows no others, so it must hold every label that was seen.
    if len(ids) == len(case.readings[name].labels) and not case.settings.sources[name].aliases:
        more = "Add the ids that were not in the sample."
        return Finding(f"{text} {more}", of_source(name, names=ids))
    return Finding(text, {("sources", name, "aliases", x): to for x, to in meant.items()})
