"""Whether `kafka.copartitioned` is safe."""

from collections.abc import Iterator

from streamfuse.core.errors import RefusedError
from streamfuse.service.copartitioning import ADVICE, Copartitioning
from streamfuse.service.layout import Layout
from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.findings import Finding, note
from streamfuse.wire.decoding import BadRecord

_SETTING = "kafka", "copartitioned"


def check_copartitioning(case: Case) -> Iterator[Finding]:
    claimed, counts = case.settings.kafka.copartitioned, case.sample.counts
    if not case.settings.topics.keys() <= counts.keys():
        return
    fault, doubt = _objections(case)
    if fault and claimed:
        yield Finding(f"`kafka.copartitioned` is not safe: {fault}.", {_SETTING: False})
    elif fault:
        yield note(f"Leave `kafka.copartitioned` off: {fault}.")
    elif doubt:
        yield note(f"`kafka.copartitioned` may not be safe: {doubt}.")
    elif all(reading.keyed for reading in case.readings.values()) and case.readings:
        yield note("`kafka.copartitioned: true` is safe for the streams that were sampled.")


def _objections(case: Case) -> tuple[str | None, str | None]:
    """What the service would refuse, and what it would warn of."""
    settings, counts = case.after({_SETTING: True}).settings, case.sample.counts
    try:
        checker = Copartitioning(Layout.of(settings, settings.topology.planned(counts)).shards)
    except RefusedError as error:
        return str(error).replace("kafka.copartitioned", "it"), None
    for name, reading in case.readings.items():
        for key, record in reading.keyed:
            try:
                checker.check(name, key, record)
            except BadRecord as error:
                cause = str(error).removesuffix(f", {ADVICE}")
                return f"{name!r} writes to partition {record.partition}, but {cause}", None
    return None, "; ".join(f"{name!r} {why}" for name, why in checker.doubts().items()) or None
