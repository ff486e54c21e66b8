"""A diagnosis in plain words."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from streamfuse.tools.doctor.case import ENOUGH, Case
from streamfuse.tools.doctor.changes import Seconds, as_yaml
from streamfuse.tools.doctor.checks.cadence import stride_of
from streamfuse.tools.doctor.checks.delays import delays_of, fitting_timeout
from streamfuse.tools.doctor.diagnosis import Diagnosis
from streamfuse.tools.doctor.findings import Finding, listed
from streamfuse.wire.redaction import redacted_text


def render(diagnosis: Diagnosis, width: int, written: bool = False) -> Iterator[str]:
    """Lines. If the advice is `written` already, only what it cannot mend is a problem."""
    case, findings = diagnosis.case, diagnosis.findings
    for name in case.readings:
        source = case.settings.sources[name]
        partitions = _count(case.sample.counts[source.topic], "partition")
        yield f"Source {name!r}: topic {source.topic}, {partitions}"
        for heading, text in _facts(case, name):
            yield from _wrapped(f"  {heading:<9}", text, width)
        yield ""
    done = [finding for finding in findings if written and finding.changes]
    left = [finding for finding in findings if finding not in done]
    problems = [finding for finding in left if finding.problem]
    yield from _section("Set in the file", done, width)
    yield from _section("Notes", [finding for finding in left if not finding.problem], width)
    yield from _section("Problems", problems, width)
    if not problems:
        yield "Nothing is wrong."
    elif sum(bool(problem.changes) for problem in problems) > 1:
        yield f"{_count(len(problems), 'problem')}. Later advice counts on the earlier being taken."
    else:
        yield f"{_count(len(problems), 'problem')}."


def _section(title: str, findings: Sequence[Finding], width: int) -> Iterator[str]:
    if findings:
        yield title
    for number, finding in enumerate(findings, 1):
        yield from _wrapped(f"{number:>3}. ", finding.text, width)
        if finding.changes:
            yield ""
            yield from (f"       {line}" for line in as_yaml(finding.changes).splitlines())
            yield ""
    if findings and not findings[-1].changes:
        yield ""


def _wrapped(lead: str, text: str, width: int) -> list[str]:
    return textwrap.wrap(
        text,
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _facts(case: Case, name: str) -> Iterator[tuple[str, str]]:
    reading, source = case.readings[name], case.settings.sources[name]
    traces = list(reading.traces.values())
    if not traces:
        yield "records", "none that can be used"
        return
    matched = "time" if case.by_time(name) else "frame id"
    yield "records", f"{len(reading.keyed):,} in the format {source.format}, matched by {matched}"
    yield "streams", listed(reading.traces)
    clocks = [trace.timestamps if trace.times is None else trace.times for trace in traces]
    if rates := [(len(clock) - 1) / np.ptp(clock) for clock in clocks if np.ptp(clock)]:
        stride = stride_of(traces)
        every = f", a stride of {stride:g}" if stride else ""
        yield "rate", f"{round(np.median(rates), 1):g} records a second on a stream{every}"
    if len(delays := delays_of(case, name)) >= ENOUGH:
        usual, most = map(Seconds, np.quantile(delays, [0.5, 0.99]))
        fits = f"a timeout of {fitting_timeout(delays)} fits"
        yield "delay", f"{usual} after the first source, 99% within {most}; {fits}"
    if all(record.keyed for record in reading.records):
        yield "keys", "the stream"
    else:
        yield "keys", "not the stream" if any(key for key, _ in reading.keyed) else "none"
    sizes = sorted({size for trace in traces if (size := trace.size)})
    image = ", ".join(f"{width} x {height}" for width, height in sizes[:5])
    boxes = np.concatenate([trace.counts for trace in traces]).mean()
    mapped = any(each.matrix is not None for each in source.geometries)
    unsized = "through a homography" if mapped else "in an image of no stated size"
    unsized = "in 3D" if reading.traces.keys() <= case.in_space else unsized
    yield "boxes", f"{boxes:.1f} a record, {f'in an image of {image}' if image else unsized}"
    if reading.details:
        yield "details", listed(sorted({redacted_text(each)[:40] for each in reading.details}), 8)
    if len(reading.scores):
        yield "scores", f"{reading.scores.min():.3g} to {reading.scores.max():.3g}"
        yield "labels", listed((label for label, _ in reading.labels.most_common()), 8)
