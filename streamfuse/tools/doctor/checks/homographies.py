"""Geometry that was given by hand, and that no advice can mend: only say that it is wrong."""

from collections.abc import Iterator
from difflib import get_close_matches

import numpy as np

from streamfuse.core.inputs import batch_of_frames
from streamfuse.core.records import Record
from streamfuse.service.setup import Setup
from streamfuse.shapes.catalog import envelopes
from streamfuse.streaming.patterns import for_stream
from streamfuse.streaming.scenes import Scenes
from streamfuse.streaming.similarity import ALIKE, nearest, similarity, stacked
from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.findings import Finding, listed
from streamfuse.tools.doctor.pairs import paired

# Frames in which two sources both have a box where the other can see.
LEAST_FRAMES = 10


def check_patterns(case: Case) -> Iterator[Finding]:
    for name, traces in case.traces.items():
        source = case.settings.sources[name]
        plain = [stream for stream in traces if source.geometry_of(stream) is source.geometry]
        for pattern, geometry in source.stream_geometry.items():
            if not any(for_stream({pattern: geometry}, stream) for stream in traces):
                near = get_close_matches(pattern, plain, n=1)
                yield Finding(
                    f"The `stream_geometry` of {name!r} has {pattern!r}, which fits no stream in "
                    f"the sample.{f' Is {near[0]!r} meant?' if near else ''}",
                    # A camera that is merely off has a name like the others'.
                    problem=bool(near) and len(plain) == len(traces),
                )


def check_homographies(case: Case) -> Iterator[Finding]:
    sources, scenes = case.settings.sources, Setup(case.settings, None).new_scenes()
    astray: dict[str, str] = {}
    for name, traces in case.traces.items():
        for stream in [s for s in traces if sources[name].geometry_of(s).matrix is not None][:32]:
            others = case.on(stream).keys() - {name}
            found = [_agreement(case, scenes, stream, name, other) for other in others]
            if max((each for each in found if each is not None), default=1) < ALIKE / 2:
                astray.setdefault(name, stream)
    if astray:
        mapped = all(any(g.matrix is not None for g in s.geometries) for s in sources.values())
        floor = " If they lead to a floor, set `floor.radius`." * (
            mapped and not case.settings.floor
        )
        yield Finding(
            f"After the homography, the boxes of {listed(astray)} seldom lie on another source's "
            f"on {listed(sorted(set(astray.values())))}, so objects come out twice. Check the "
            f"order of the `points`, and every source's `size` and `letterbox`.{floor}"
        )


def _agreement(
    case: Case, scenes: Scenes | None, stream: str, one: str, other: str
) -> float | None:
    """Where both can see; None if they have too little there."""
    ours, theirs = case.traces[one][stream], case.traces[other][stream]
    pairs = paired(ours, theirs, nearest(ours.positions, theirs.positions))
    sides: tuple[list[Record], list[Record]] = [], []
    for pair in zip(*pairs, strict=True):
        placed = _in_both_views(case, scenes, stream, dict(zip((one, other), pair, strict=True)))
        for side, record in zip(sides, placed, strict=True):
            side.append(record)
    alike = similarity(*(stacked(side, case.image(stream)) for side in sides))
    known = alike[np.isfinite(alike)]
    return float(known.mean()) if len(known) >= LEAST_FRAMES else None


def _in_both_views(
    case: Case, scenes: Scenes | None, stream: str, records: dict[str, Record]
) -> Iterator[Record]:
    if scenes is None:
        yield from records.values()
        return
    names = sorted(case.settings.sources)
    batch = scenes.place(batch_of_frames([[records.get(name) for name in names]]), [stream])
    lines = np.concatenate([batch.by_frame["view"][0, names.index(name)] for name in records])
    for name, record in records.items():
        rows = slice(*batch.offsets[names.index(name) :][:2])
        boxes = envelopes(batch.boxes[rows])
        middles = boxes[:, :2] / 2 + boxes[:, 2:] / 2
        with np.errstate(invalid="ignore"):
            seen = (middles @ lines[:, :2].T + lines[:, 2] >= 0).all(axis=1)
        columns = boxes[seen].tobytes(), batch.scores[rows][seen].tobytes(), b""
        yield Record(*columns, record.names, None, record.width, record.height)
