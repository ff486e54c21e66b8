"""Runs a check once for each entry of `streams`, on that entry's streams and with its settings."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.findings import Finding, note

Check = Callable[[Case], Iterator[Finding]]
Path = tuple[str | int, ...]

# These are the camera's. Any other is the detector's, unless the entry has set it.
_OWN = {"timeout", "stride", "reorder", "frame_offset", "clock_offset"}


def by_pattern(check: Check) -> Check:
    def checked(case: Case) -> Iterator[Finding]:
        if not case.settings.streams:
            yield from check(case)
            return
        said = set()
        for pattern in None, *case.settings.streams:
            for finding in list(check(case.within(pattern))):
                if finding.text in said and not finding.changes:
                    continue
                said.add(finding.text)
                if pattern is not None:
                    changes = {_placed(case, pattern, p): v for p, v in finding.changes.items()}
                    text = f"On the streams {pattern!r}: {finding.text}"
                    finding = replace(finding, text=text, changes=changes)
                case = case.after(finding.changes)
                yield finding

    return checked


def _placed(case: Case, pattern: str, path: Path) -> Path:
    given = case.settings.streams[pattern]
    setting = path[2] if path[0] == "sources" else path[1]
    own = setting in _OWN or setting in given.get("sources", {}).get(path[1], ())
    return ("streams", pattern, *path) if own else path


def check_entries(case: Case) -> Iterator[Finding]:
    used = set(map(case.settings.by_stream().pattern_of, case.streams))
    for pattern in case.settings.streams if case.streams else ():
        if pattern not in used:
            yield note(f"The entry {pattern!r} of `streams` is for none of the sampled streams.")
