"""Which format a topic's values are in, and the records that the service would refuse."""

from collections.abc import Iterator, Sequence

from streamfuse.core.options import choices
from streamfuse.streaming.similarity import spaced
from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.findings import Finding, listed, of_source
from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.formats import FORMATS, FormatName
from streamfuse.wire.formats.interface import Format
from streamfuse.wire.messages import Message

TRIED = 200
# Up to this share of bad records is a mishap, and not a wrong set-up.
STRAY = 0.01


def check_formats(case: Case) -> Iterator[Finding]:
    settings = case.settings
    for sharing in (each for t in settings.topics for each in settings.senders(t).values()):
        if not (names := [name for name in case.readings if name in sharing.values()]):
            continue
        entries, given = case.readings[names[0]].entries, settings.sources[names[0]].format
        values = [entries[at][1].value for at in spaced(len(entries), TRIED)]
        fits = {name: _fit(format, values) for name, format in FORMATS.items()}
        best = max(fits, key=lambda format: (fits[format], format == given))
        if best != given and 2 * fits[best][1] > len(values):
            yield Finding(
                f"The records of {listed(names)} are in the format {best}, not {given}.",
                {
                    k: v
                    for name in sharing.values()
                    for k, v in of_source(name, format=best).items()
                },
            )
        elif values and not fits[best][1]:
            yield Finding(
                f"The records of {listed(names)} are in none of the formats {choices(FormatName)}. "
                "Is it the right topic? See docs/messages.md."
            )


def _fit(format: Format, values: Sequence[bytes | None]) -> tuple[int, int]:
    """How many values give boxes, and how many are read: a lenient format finds no boxes."""
    with_boxes = read = 0
    for value in values:
        try:
            parsed = format.parse(value)
            message, clock = (
                (parsed, None) if isinstance(parsed, Message) else parsed.translate(0)[:2]
            )
        except BadRecord:
            continue
        with_boxes += bool(message.boxes)
        read += format.has_required_fields or bool(
            message.boxes or message.width or clock is not None
        )
    return with_boxes, read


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
