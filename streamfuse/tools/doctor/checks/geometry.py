"""Boxes that are not corners, or not in the same image as the other sources'.

Each likely geometry is applied with the service's own correction, and the one that best lays the
source's boxes on those of a sound source, the *anchor*, is advised.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamfuse.core.arrays import F32
from streamfuse.core.labels import NO_NAMES
from streamfuse.core.records import Record
from streamfuse.shapes.box import Box
from streamfuse.shapes.geometry import Geometry
from streamfuse.shapes.planes import Size
from streamfuse.shapes.transforms import Correction
from streamfuse.streaming.similarity import ALIKE, FRAMES, mean, similarity, spaced, stacked
from streamfuse.tools.doctor.case import ENOUGH, Case
from streamfuse.tools.doctor.changes import Changes
from streamfuse.tools.doctor.findings import Finding, note, of_source
from streamfuse.tools.doctor.pairs import paired, rough_pairings, rough_similarity
from streamfuse.tools.doctor.traces import Trace, boxes_of

SCREENS = (
    *((320, 240), (640, 360), (640, 480), (704, 576), (800, 600), (960, 540), (1024, 768)),
    *((1280, 720), (1280, 960), (1920, 1080), (2560, 1440), (2688, 1520), (3840, 2160)),
)
INPUTS = (
    *((side, side) for side in (300, 320, 416, 512, 608, 640, 1024, 1280)),
    (640, 384),
    (960, 544),
)
SCALES = 1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 4 / 3, 3 / 2, 2, 3, 4
# A source with more invalid boxes than this share is not sending corners.
INVALID = 0.25
_FORMS = {"xyxy": "corners", "xywh": "x, y, width, height", "cxcywh": "centre, width, height"}
_UNSET = {"boxes": "xyxy", "normalised": False, "size": None, "letterbox": None, "padding": None}


def _boxes(traces: Sequence[Trace]) -> F32:
    some = [trace.records[at] for trace in traces for at in spaced(len(trace.records))]
    boxes = np.frombuffer(b"".join(record.boxes for record in some), np.float32)
    return boxes.reshape(-1, 4)


def _is_invalid(boxes: F32) -> bool:
    valid = Box(*boxes.T).is_valid()
    return len(boxes) >= 5 and bool(1 - valid.mean() > INVALID)


def _reach(boxes: F32) -> float:
    known = abs(boxes[np.isfinite(boxes)])
    return float(np.quantile(known, 0.98)) if len(known) else 0.0


def _is_normalised(boxes: F32) -> bool:
    return 0 < _reach(boxes) <= 1.5


def _area(size: Size | None) -> int:
    return size[0] * size[1] if size else 0


def check_geometry(case: Case) -> Iterator[Finding]:
    groups: dict[Size | None, list[str]] = defaultdict(list)
    for stream in case.streams:
        if stream not in case.in_space:
            groups[case.image(stream)].append(stream)
    verdicts: dict[str, list[tuple[list[str], Geometry, Finding]]] = defaultdict(list)
    for image, streams in groups.items():
        for name, geometry, finding in _ImageGroup(case, streams, image).verdicts():
            sent = [stream for stream in streams if stream in case.traces[name]]
            verdicts[name].append((sent, geometry, finding))
    for name, found in sorted(verdicts.items()):
        source, worst = case.settings.sources[name], max(found, key=lambda each: each[2].problem)
        covered = sum(len(streams) for streams, _, _ in found) == len(case.traces[name])
        uniform = covered and len({geometry for _, geometry, _ in found}) == 1
        if uniform and not source.stream_geometry:
            changes = of_source(name, "geometry", **_differences(source.geometry, worst[1]))
        else:
            changes = _by_stream(case, name, [(streams, each) for streams, each, _ in found])
        yield replace(worst[2], changes=changes)


def _by_stream(case: Case, name: str, wanted: Sequence[tuple[list[str], Geometry]]) -> Changes:
    source = case.settings.sources[name]
    # The form of its boxes is the detector's, and so holds for streams that were not sampled.
    general = _differences(source.geometry, replace(source.geometry, boxes=wanted[0][1].boxes))
    changes = dict(of_source(name, "geometry", **general))
    for streams, geometry in wanted:
        for stream in streams:
            own = _differences(replace(source.geometry_of(stream), **general), geometry)
            changes |= of_source(name, "stream_geometry", stream, **own)
    return changes


def _differences(given: Geometry, wanted: Geometry) -> dict[str, Any]:
    values = {key: getattr(wanted, key) or unset for key, unset in _UNSET.items()}
    return {key: new for key, new in values.items() if new != (getattr(given, key) or _UNSET[key])}


class _ImageGroup:
    """The streams that have one image size, or none."""

    def __init__(self, case: Case, streams: list[str], image: Size | None) -> None:
        self._case = case
        some = sorted(streams, key=lambda stream: -len(case.on(stream)))
        sent = {name: [s for s in some if s in traces][:8] for name, traces in case.traces.items()}
        self._traces = {n: {s: case.traces[n][s] for s in sent[n]} for n in sent if sent[n]}
        self._boxes = {name: _boxes([*each.values()]) for name, each in self._traces.items()}
        sound = [n for n, boxes in self._boxes.items() if len(boxes) and not _is_invalid(boxes)]
        self._in_pixels = [name for name in sound if not _is_normalised(self._boxes[name])]
        self._anchor = max(self._in_pixels or sound, key=self._standing, default=None)
        if case.settings.floor:
            self._anchor = None
        self._stated = image
        self._image = image or self._guess_image()

    def _size(self, name: str) -> Size | None:
        return next((trace.size for trace in self._traces[name].values() if trace.size), None)

    def _given(self, name: str) -> Geometry:
        return self._case.settings.sources[name].geometry_of(next(iter(self._traces[name])))

    def _standing(self, name: str) -> tuple[bool, int, bool, int, float]:
        stream, trace = next(iter(self._traces[name].items()))
        others = [other for other in self._case.on(stream).values() if other is not trace]
        peers = sum(rough_similarity(other, trace) >= ALIKE for other in others)
        size, plain = self._size(name), self._given(name) == Geometry()
        return size is not None, peers, plain, _area(size), _reach(self._boxes[name])

    def _guess_image(self) -> Size:
        """The smallest usual one that holds the middles of the anchor's boxes."""
        boxes = self._boxes[self._anchor] if self._anchor else np.zeros((1, 4))
        middles = (boxes[:, :2] / 2 + boxes[:, 2:] / 2)[np.isfinite(boxes).all(axis=1)]
        across, down = np.quantile(middles, 0.99, axis=0) if len(middles) else (0, 0)
        return next((s for s in SCREENS if s[0] >= across and s[1] >= down), SCREENS[-1])

    def verdicts(self) -> Iterator[tuple[str, Geometry, Finding]]:
        """For each source that needs a word, with the geometry that it should have."""
        found = {name: self._examine(name) for name in self._traces if len(self._boxes[name])}
        advised = [verdict[0] for verdict in found.values() if verdict and verdict[1].problem]
        resized = any(g.size not in (None, self._image) and not g.normalised for g in advised)
        for name, verdict in found.items():
            given, unsized = self._given(name), name in self._in_pixels and not self._size(name)
            if verdict:
                yield name, *verdict
            elif unsized and self._anchor and given.matrix is None and (resized or self._stated):
                width, height = self._image
                guess = "" if self._stated else " That is a guess; only the ratio matters."
                text = (
                    f"{name!r} states no image size, so its boxes cannot be scaled with the "
                    f"others'. They fit {width} x {height}.{guess}"
                )
                yield name, replace(given, size=self._image), Finding(text, problem=resized)

    def _examine(self, name: str) -> tuple[Geometry, Finding] | None:
        given, boxes, anchor = self._given(name), self._boxes[name], self._anchor
        invalid = _is_invalid(boxes)
        normalised = _is_normalised(boxes) and bool(self._in_pixels)
        if name == anchor or not (invalid or normalised or anchor):
            return None
        bare = of_source(name, geometry=Geometry(), stream_geometry={})
        flat = replace(self._case, settings=self._case.settings.model_copy(update={"floor": None}))
        raw = (self._case if given == Geometry() else flat.after(bare)).traces[name]
        raw = {stream: raw[stream] for stream in self._traces[name]}
        options, stated = self._options(given, [*raw.values()])
        if anchor and given.matrix is None and (trials := self._trials(raw, anchor)):
            now = self._fit(given, trials, stated)
            if now >= 2 * ALIKE and not invalid:
                return None
            fits = [self._fit(option, trials, stated) for option in options]
            if (best := max(fits)) >= max(ALIKE, 1.3 * now + 0.1):
                # The plainest of those that are as good.
                chosen = next(o for o, fit in zip(options, fits, strict=True) if fit > best - 0.01)
                return chosen, Finding(_describe(name, given, chosen, anchor))
            if now < ALIKE / 2 and not (invalid or normalised):
                return given, note(
                    f"The boxes of {name!r} seldom lie on those of {anchor!r}. That is right if "
                    "they detect different things. Another camera needs a `geometry.homography`."
                )
        if (invalid or normalised) and _differences(given, options[0]):
            return options[0], Finding(_describe(name, given, options[0], None))
        if invalid:
            return given, Finding(f"Many boxes of {name!r} have no area, and would be dropped.")
        return None

    def _options(self, given: Geometry, raw: Sequence[Trace]) -> tuple[list[Geometry], Size | None]:
        """Geometries to try, the likeliest first, and the size that its records state."""
        boxes, stated, image = _boxes(raw), raw[0].size, self._image
        forms: list[Any] = [None, "xywh", "cxcywh"]
        if _is_invalid(boxes) and np.mean(boxes[:, 2:] > 0) > 0.95:
            forms = forms[1:]
        fractions = _is_normalised(boxes) and bool(self._in_pixels)
        base = replace(given, normalised=fractions or None, letterbox=None, padding=None)
        own = None if stated else image
        frames = [replace(base, size=given.size or (own if fractions else None))]
        if not stated:
            scaled = [(round(image[0] * scale), round(image[1] * scale)) for scale in SCALES]
            sizes = (image, *SCREENS) if fractions else (image, *scaled, *SCREENS, *INPUTS)
            frames += [replace(base, size=size) for size in sizes if min(size)]
        if self._stated:
            inputs = INPUTS if not stated else (*INPUTS, *SCREENS)
            frames += [replace(base, size=own, letterbox=size) for size in inputs]
            frames += [replace(base, size=own, letterbox=size, padding="corner") for size in INPUTS]
        return [replace(frame, boxes=form) for form in forms for frame in frames], stated

    def _trials(self, raw: dict[str, Trace], anchor: str) -> list[tuple[F32, F32]]:
        """For each way of pairing frames: the source's boxes as sent, and the anchor's."""
        shared = [stream for stream in raw if stream in self._traces[anchor]]
        ways: dict[int, tuple[list[Record], list[Record]]] = defaultdict(lambda: ([], []))
        for stream in shared:
            ours, theirs = raw[stream], self._traces[anchor][stream]
            for way, pairs in enumerate(rough_pairings(ours, theirs)):
                these, those = paired(ours, theirs, pairs, FRAMES // len(shared))
                ways[way][0].extend(these)
                ways[way][1].extend(those)
        enough = [way for way in ways.values() if 2 * len(way[0]) >= ENOUGH]
        return [(stacked(these), stacked(those, self._image)) for these, those in enough]

    def _fit(self, geometry: Geometry, trials: list[tuple[F32, F32]], stated: Size | None) -> float:
        best, correction = 0.0, Correction(geometry)
        for ours, theirs in trials:
            record = Record(ours.tobytes(), b"", b"", NO_NAMES, None, *(stated or (None, None)))
            correction.apply(record)
            boxes = boxes_of(record).reshape(ours.shape)
            # Fractions with a size become pixels, which an anchor of no size takes as they are.
            if record.width and record.height and (self._stated or not geometry.normalised):
                scale = self._image[0] / record.width, self._image[1] / record.height
                boxes = boxes * np.array(scale * 2, np.float32)
            best = max(best, mean(similarity(boxes, theirs)))
        return best


def _describe(name: str, given: Geometry, wanted: Geometry, anchor: str | None) -> str:
    new, looks = _differences(given, wanted), []
    if "boxes" in new:
        looks.append(f"{_FORMS[new['boxes']]} rather than {_FORMS[given.boxes or 'xyxy']}")
    if "normalised" in new:
        looks.append("fractions of the image" if wanted.normalised else "pixels")
    if wanted.letterbox:
        looks.append("those of a {} x {} letterbox".format(*wanted.letterbox))
    elif wanted.size and not wanted.normalised and (new.keys() & {"size", "letterbox"}):
        looks.append("those of a {} x {} image".format(*wanted.size))
    about = (
        f"The boxes of {name!r} look like {', and like '.join(looks) or 'those of another image'}."
    )
    if anchor:
        return f"{about} Read so, they lie on those of {anchor!r}."
    centre = " If x and y are the centre, write cxcywh." if new.get("boxes") == "xywh" else ""
    return f"{about} No other source's boxes confirm it.{centre}"
