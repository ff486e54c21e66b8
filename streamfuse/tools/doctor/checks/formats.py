"""Which format a topic's values are in, and the records that the service would refuse."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from streamfuse.core.options import choices
from streamfuse.service.avro import transcoder_of
from streamfuse.service.settings.sources import SourceSettings
from streamfuse.streaming.similarity import spaced
from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.changes import Changes
from streamfuse.tools.doctor.findings import Finding, listed
from streamfuse.tools.doctor.proposal import Proposal, propose
from streamfuse.wire.decoding import BadRecord, parse_any
from streamfuse.wire.formats import FORMATS, FormatName
from streamfuse.wire.formats.custom import Paths
from streamfuse.wire.formats.interface import Format, translated
from streamfuse.wire.recognition import seems

TRIED = 200
# Up to this share of bad records is a mishap, and not a wrong set-up.
STRAY = 0.01


class _Fit(NamedTuple):
    """How many values give boxes, are read, give a frame id, and give labels."""

    with_boxes: int = 0
    read: int = 0
    framed: int = 0
    labelled: int = 0


def check_formats(case: Case) -> Iterator[Finding]:
    settings = case.settings
    for sharing in (each for t in settings.topics for each in settings.senders(t).values()):
        if not (names := [name for name in case.readings if name in sharing.values()]):
            continue
        entries, source = case.readings[names[0]].entries, settings.sources[names[0]]
        transcoder, values = transcoder_of(settings, source), []
        for _, entry in (entries[at] for at in spaced(len(entries), TRIED)):
            with suppress(BadRecord):
                values.append(transcoder.plain(entry) if transcoder else entry.value)
        if values and (verdict := _verdict(source, values)):
            said, advice = verdict
            changes: Changes = {
                ("sources", name, *setting): value
                for name in (sharing.values() if advice else ())
                for setting, value in advice.items()
            }
            yield Finding(f"The records of {listed(names)} {said}", changes)


def _verdict(
    source: SourceSettings, values: Sequence[bytes | None]
) -> tuple[str, dict[tuple[str, ...], Any]] | None:
    given, half = source.format, len(values) / 2
    fits: dict[str, _Fit] = {name: _fit(format, values) for name, format in FORMATS.items()}
    if source.paths:
        fits[given] = _fit(source.reader, values)
        if fits[given].read > half:
            return None
    best = max(fits, key=lambda format: (fits[format][:2], format == given))
    fit = fits[best]
    # A known list of boxes may sit in a team's own envelope, which has the frame id.
    unframed = not fit.framed and source.frame_from == "auto" and best not in (given, "dlstreamer")
    if (proposal := _proposal(values)) and (
        not fit.with_boxes
        or (unframed and "frame" in proposal.paths)
        or (not fit.labelled and "label" in proposal.paths)
    ):
        advice: dict[tuple[str, ...], Any] = {("format",): "custom", ("paths",): proposal.paths}
        if proposal.form != (source.geometry.boxes or "xyxy"):
            advice["geometry", "boxes"] = proposal.form
        said = "do not fit its `paths`" if source.paths else "are in a format of their own"
        said += ". These paths go by the fields' names, so check them."
        if proposal.form == "xywh":
            said += " If x and y are a box's centre, as in YOLO and Roboflow, `boxes` is cxcywh."
        return said, advice
    if best != given and fit.read > half:
        advice = {("format",): best} | ({("paths",): None} if source.paths else {})
        return f"are in the format {best}, not {given}.", advice
    if not fit.read:
        guesses = Counter(seems(value, given) if value else "empty" for value in values)
        return (
            f"are in none of the formats {choices(FormatName)}. They seem to be "
            f"{guesses.most_common(1)[0][0]}. See docs/sources.md.",
            {},
        )
    return None


def _fit(format: Format, values: Sequence[bytes | None]) -> _Fit:
    messages = []
    for value in values:
        with suppress(BadRecord):
            messages.append(translated(format.parse(value), 0)[0])
    framed = sum(each.frame is not None for each in messages)
    labelled = sum(bool(each.labels or each.names) for each in messages)
    return _Fit(sum(bool(each.scores) for each in messages), len(messages), framed, labelled)


def _proposal(values: Sequence[bytes | None]) -> Proposal | None:
    """Only one that reads most of the values."""
    documents = []
    for value in values:
        with suppress(BadRecord):
            documents.append(parse_any(value))
    # A few records of another kind, such as heartbeats, must not hide what all others have.
    kinds = [frozenset(each) if isinstance(each, dict) else None for each in documents]
    usual = [kind for kind, count in Counter(kinds).items() if count >= len(kinds) / 10]
    proposal = propose([each for each, kind in zip(documents, kinds, strict=True) if kind in usual])
    if proposal and _fit(Paths(**proposal.paths).format, values).read > len(values) / 2:
        return proposal
    return None


def check_refusals(case: Case) -> Iterator[Finding]:
    for name, reading in case.readings.items():
        if refused := reading.bad.total():
            total, [(cause, _)] = refused + len(reading.keyed), reading.bad.most_common(1)
            partition, offset = reading.places[cause]
            yield Finding(
                f"{refused:,} of {total:,} records of {name!r} would be refused. The one at "
                f"partition {partition}, offset {offset} has the commonest cause: {cause}.",
                problem=refused > STRAY * total,
            )
        if faulty := reading.faults.total():
            yield Finding(
                f"{faulty:,} of {len(reading.keyed):,} records of {name!r} would lose details. "
                f"The commonest cause: {reading.faults.most_common(1)[0][0]}.",
                problem=faulty > STRAY * len(reading.keyed),
            )
