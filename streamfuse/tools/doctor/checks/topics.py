"""Topics that are missing, denied, empty or stale."""

from collections.abc import Iterator

from streamfuse.bus.topology import describe
from streamfuse.core.errors import RefusedError
from streamfuse.service.layout import input_counts
from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.findings import Finding, note


def check_topics(case: Case) -> Iterator[Finding]:
    settings, sample = case.settings, case.sample
    for name, source in settings.sources.items():
        try:
            input_counts(settings.model_copy(update={"sources": {name: source}}), sample.counts)
        except RefusedError as error:
            yield Finding(str(error))
    if sample.denied:
        rights = settings.topology.rights
        yield Finding(f"This user may not read {', '.join(sample.denied)}. {rights}.")
    absent = settings.topology.to_create(sample.counts)
    if absent and settings.topics.keys() <= sample.counts.keys():
        yield note(
            "`streamfuse run` will create these topics, which do not exist or are hidden from "
            f"this user. If it may not, create them: {describe(absent)}."
        )


def check_freshness(case: Case) -> Iterator[Finding]:
    running = [name for name in case.traces if name not in case.stale]
    busy = any(trace.counts.any() for name in running for trace in case.traces[name].values())
    for name in case.readings:
        source = case.settings.sources[name]
        topic, about = case.sample.topics[source.topic], f"The topic {source.topic} of {name!r}"
        # Such a source has nothing to send while nobody sees anything.
        excused = source.silence == "empty" and bool(running) and not busy
        if topic.cut_short:
            yield Finding(
                f"{about} was not read to its end. Raise --seconds, or lower --records.",
                problem=topic.newest is None,
            )
        elif topic.newest is None:
            yield Finding(
                f"{about} is empty. Start its detector, or check where it publishes.",
                problem=not excused,
            )
        elif name in case.stale:
            backlog = not running and case.settings.kafka.start == "earliest"
            age = _age((case.sample.now_ms - topic.newest) / 1000)
            yield Finding(
                f"{about} is stale: its newest record is {age} old. Is its detector running?",
                problem=not (excused or backlog),
            )


def _age(seconds: float) -> str:
    for unit, length in ("days", 86400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
