"""Runs the checks. One fault hides the next, so it takes its own advice and looks again."""

from collections import Counter
from dataclasses import dataclass, replace

from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.changes import Changes
from streamfuse.tools.doctor.checks.cadence import check_order, check_silence, check_strides
from streamfuse.tools.doctor.checks.copartitioning import check_copartitioning
from streamfuse.tools.doctor.checks.delays import check_delays
from streamfuse.tools.doctor.checks.formats import check_formats, check_refusals
from streamfuse.tools.doctor.checks.geometry import check_geometry
from streamfuse.tools.doctor.checks.homographies import check_homographies, check_patterns
from streamfuse.tools.doctor.checks.labels import check_labels
from streamfuse.tools.doctor.checks.metadata import check_clocks, check_frame_ids, check_metadata
from streamfuse.tools.doctor.checks.offsets import check_offsets
from streamfuse.tools.doctor.checks.rates import check_rates
from streamfuse.tools.doctor.checks.scores import check_model, check_scores
from streamfuse.tools.doctor.checks.sharing import check_mixing, check_unclaimed
from streamfuse.tools.doctor.checks.streams import check_coverage, check_merging, check_spellings
from streamfuse.tools.doctor.checks.topics import check_freshness, check_topics
from streamfuse.tools.doctor.findings import Finding
from streamfuse.tools.doctor.patterns import by_pattern, check_entries

# Advice from one of these changes how records are read, so they all start again.
READING = (
    *(check_formats, check_metadata, check_spellings, check_frame_ids, check_clocks, check_rates),
    *(check_geometry, by_pattern(check_offsets)),
)
# These go once each, in order.
JUDGING = (
    *(check_topics, check_freshness, check_unclaimed, check_mixing, check_refusals, check_coverage),
    *map(by_pattern, (check_strides, check_silence, check_order, check_delays)),
    *map(by_pattern, (check_labels, check_model, check_scores)),
    *(check_copartitioning, check_entries),
    *(check_patterns, check_homographies, check_merging),
)
# A setting may be corrected once in the light of later advice, but cannot go to and fro.
MOST_CHANGES = 2


@dataclass(frozen=True)
class Diagnosis:
    """`case` has all the advice taken."""

    case: Case
    findings: list[Finding]

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.problem]

    @property
    def changes(self) -> Changes:
        return {path: value for each in self.findings for path, value in each.changes.items()}


def diagnose(case: Case) -> Diagnosis:
    advice: list[Finding] = []
    times: Counter[tuple[str | int, ...]] = Counter()
    while True:
        rest: list[Finding] = []
        for check in READING:
            found = list(check(case))
            if new := [
                f for f in found if f.changes and max(times[p] for p in f.changes) < MOST_CHANGES
            ]:
                break
            rest += [replace(finding, changes={}) for finding in found]
        else:
            break
        for finding in new:
            case = case.after(finding.changes)
            advice = [*_without(advice, finding.changes), finding]
            times.update(finding.changes.keys())
    for check in JUDGING:
        for finding in list(check(case)):
            case = case.after(finding.changes) if finding.changes else case
            rest.append(finding)
    return Diagnosis(case, advice + rest)


def _without(advice: list[Finding], newer: Changes) -> list[Finding]:
    kept = [{path: value for path, value in f.changes.items() if path not in newer} for f in advice]
    return [replace(f, changes=changes) for f, changes in zip(advice, kept, strict=True) if changes]
