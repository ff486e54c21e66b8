"""Follows one slow source's objects through the frames in which only other sources see them.

Each of its boxes has a track, its *anchor*, that stands at the frame of its last word. A copy is
moved on to the present, *guided* by the other sources' boxes. When the next word comes, the anchors
are moved on to its frame and corrected there, and the frames since then are gone through again.
"""

from typing import Any, NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64
from streamfuse.fusion.groups import QUALITY
from streamfuse.jit.kernel import kernel, step
from streamfuse.shapes.box import BOX
from streamfuse.shapes.shape import Shape, put
from streamfuse.tracking import scene as scenes
from streamfuse.tracking.frames import LEAST_QUALITY
from streamfuse.tracking.matching import Gate, Matches, copy_row, match, new_matches
from streamfuse.tracking.motion import (
    ERROR,
    GUIDED_COLUMNS,
    KEY,
    PLACE_VARIANCE,
    SEEN,
    SIZE_VARIANCE,
    STRENGTH,
    Wander,
    advance,
    begin,
    box_of,
    change_guide,
    follow_guide,
    guide_box_of,
    noise_of,
    observe,
    variances,
)
from streamfuse.tracking.scene import AGILITY, LAGGING, adapt, follow_camera

# A track also has its guide's source and its box's position in the word, each or else -1, and the
# words in a row that have lacked it.
GUIDE, POSITION, MISSED, OVERLAP, COLUMNS = range(GUIDED_COLUMNS, GUIDED_COLUMNS + 5)
# A guide is a box and then these. Its TIME, like a scene's CLOCK, is in frames since the anchors'.
TIME, SOURCE, GUIDE_KEY, GUIDE_QUALITY, GUIDE_COLUMNS = range(len(BOX), len(BOX) + 5)
# Its scene also has fading sums over its words' boxes: their quality, and that times how well the
# anchors had FORESEEN them, how well the guides had them too, the frames since the word before,
# and the word's delay.
CLOCK, MASS, FORESEEN, SHARED, APART, DELAY, NUMBERS = range(scenes.NUMBERS, scenes.NUMBERS + 7)
FIRST_SCENE = np.append(scenes.FIRST_SCENE, np.zeros(NUMBERS - CLOCK))
KEPT = 0.95
# Between these overlaps, a box comes to fit another.
FITTING_IOU = 0.4, 0.8
# Shares of boxes that fit are alike if they differ by far less than SLACK.
SLACK, LEAST_WORTH = 0.1, 0.05

WANDER = Wander(variances(0, 0), variances(0.003, 0.001), variances(0.12, 0.025))
OWN_GATE = Gate(sure=0.3, reach=0.8, loose=0.2, tight=0.15)
GUIDE_GATE = Gate(sure=0.3, reach=0.5, loose=0.3, tight=0.22)
# The variance of a guide's box about its offset, against that of any box of its quality.
GUIDE_NOISE = 1.8
LAG_UPTAKE = 0.15
# An object that a word lacks keeps its track, and so its speed, for so many words.
MOST_MISSED = 3
MOST_GUIDES = 50_000
# How much a held box's quality falls with the variance of its edges.
BLURRING = 3.0
SAME_TIME = 1e-3


class Rows(NamedTuple):
    """From the batch's `Groups`."""

    boxes: F64
    values: F64
    source: I32
    position: I32
    starts: I64
    frames: I64
    keys: I32  # by group
    largest: int
    shape: Shape


@kernel
def forecast(
    arrays: Any, source: int, times: Any, anchors: F32, present: F32, before: F32, scene: F64
) -> tuple[F32, F32, F32, F64]:
    """Move the source's held boxes in some frames of one stream. Returns the last four anew.

    `times` has those frames, and then what goes by frame: as in `Words`, who may guide, and the
    weights, of which the source's fades if its words are too old.
    """
    rows, (frames, gaps, ages, new, guiding, weights) = Rows(*arrays), times
    room = count = len(before)
    for frame in frames:
        room += rows.starts[rows.frames[frame + 1]] - rows.starts[rows.frames[frame]]
    guides = _copy(before, count, room)
    tracks = len(anchors) + (MOST_MISSED + 2) * rows.largest
    matches = new_matches(tracks, max(rows.largest, count))
    for frame in frames:
        if not gaps[frame] or ages[frame, source] < 0:
            anchors, present, count = anchors[:0], present[:0], 0
            for number in range(len(scene)):
                scene[number] = FIRST_SCENE[number]
        if ages[frame, source] < 0:
            continue
        scene[CLOCK] += gaps[frame]
        start, now = count, scene[CLOCK]
        count = _add_guides(rows, frame, source, guiding[frame], now, guides, count)
        if new[frame, source]:
            then = now - ages[frame, source]
            start = _replay(anchors, guides[:count], 0.0, then, scene, matches)
            known = len(anchors) > 0
            anchors = _take_word(rows, frame, source, anchors, scene, matches)
            _meet_guides(anchors, guides[:start], then, matches)
            if known:
                _review(anchors, then, ages[frame, source], matches, scene)
            for row in range(start, count):
                guides[row, TIME] -= then
                copy_row(guides, row, guides, row - start)
            count, scene[CLOCK], present = count - start, now - then, anchors.copy()
            _replay(present, guides[:count], 0.0, now - then, scene.copy(), matches)
        else:
            _replay(present, guides[start:count], now - gaps[frame], now, scene.copy(), matches)
        if ages[frame, source] > 0:
            _place(rows, frame, source, present)
        weights[frame, source] *= _worth(scene)
    return anchors, present, _copy(guides, count, count), scene


@kernel
def _copy(rows: F32, count: int, room: int) -> F32:
    out = np.empty((room, rows.shape[1]), np.float32)
    for row in range(count):
        copy_row(rows, row, out, row)
    return out


@step
def _add_guides(
    rows: Rows, frame: int, slow: int, guiding: Any, time: float, guides: F32, count: int
) -> int:
    for group in range(rows.frames[frame], rows.frames[frame + 1]):
        for row in range(rows.starts[group], rows.starts[group + 1]):
            source, quality = rows.source[row], rows.values[row, QUALITY]
            if source != slow and guiding[source] and quality >= LEAST_QUALITY:
                put(guides, count, rows.shape.at(rows.boxes, row).tracked())
                guides[count, TIME], guides[count, SOURCE] = time, source
                guides[count, GUIDE_KEY], guides[count, GUIDE_QUALITY] = rows.keys[group], quality
                count += count < MOST_GUIDES
    return count


@kernel
def _replay(tracks: F32, guides: F32, time: float, end: float, scene: F64, matches: Matches) -> int:
    """Move the tracks on from `time` to `end`, through the guides up to there. Counts those."""
    start = 0
    while start < len(guides) and guides[start, TIME] <= end + SAME_TIME:
        stop, then = start, np.float64(guides[start, TIME])
        while stop < len(guides) and guides[stop, TIME] == then:
            stop += 1
        _advance(tracks, then - time, scene)
        _match_guides(tracks, guides[start:stop], np.bool_(False), matches)
        follow_camera(tracks, len(tracks), stop - start, matches, True, scene)
        _follow_guides(tracks, stop - start, matches)
        start, time = stop, then
    _advance(tracks, end - time, scene)
    return start


@step
def _advance(tracks: F32, frames: float, scene: F64) -> None:
    for track in range(len(tracks) if frames > SAME_TIME else 0):
        advance(tracks, track, frames, WANDER, scene[AGILITY:], False)


@step
def _claim(tracks: F32, track: int, matches: Matches) -> None:
    matches.claim[track] = (0.5 + tracks[track, STRENGTH]) / (1 + 0.3 * tracks[track, MISSED])
    # Until its second word, an object's speed is unknown.
    matches.reaching[track], matches.any_label[track] = tracks[track, SEEN] <= 1, False
    matches.favourite[track] = int(tracks[track, GUIDE])


@kernel
def _match_guides(tracks: F32, guides: F32, only_new: np.bool_, matches: Matches) -> None:
    """Of one frame. With `only_new`, tracks that were not just begun are left without."""
    for track in range(len(tracks)):
        put(matches.predicted, track, guide_box_of(tracks, track))
        _claim(tracks, track, matches)
    for box in range(len(guides)):
        put(matches.boxes, box, BOX.at(guides, box))
        matches.key[box], matches.source[box] = guides[box, GUIDE_KEY], guides[box, SOURCE]
        matches.score[box] = matches.quality[box] = guides[box, GUIDE_QUALITY]
    match(tracks, len(tracks), len(guides), GUIDE_GATE, matches, BOX, matches.boxes)
    for track in range(len(tracks)):
        box = matches.box[track]
        if box < 0:
            continue
        if only_new and (tracks[track, SEEN] > 1 or tracks[track, MISSED]):
            matches.track[box] = -1
        elif tracks[track, GUIDE] != matches.source[box]:
            tracks[track, GUIDE] = matches.source[box]
            change_guide(tracks, track)


@kernel
def _follow_guides(tracks: F32, boxes: int, matches: Matches) -> None:
    for box in range(boxes):
        if matches.track[box] >= 0:
            noise = GUIDE_NOISE * noise_of(matches.quality[box])
            follow_guide(tracks, matches.track[box], BOX.at(matches.boxes, box), noise)


@step
def _meet_guides(anchors: F32, guides: F32, time: float, matches: Matches) -> None:
    """Let the tracks that a word has begun find their guides in its own frame."""
    start = len(guides)
    while start and guides[start - 1, TIME] >= time - SAME_TIME:
        start -= 1
    _match_guides(anchors, guides[start:], np.bool_(True), matches)
    _follow_guides(anchors, len(guides) - start, matches)


@step
def _list_word(rows: Rows, frame: int, source: int, matches: Matches) -> int:
    boxes = 0
    for group in range(rows.frames[frame], rows.frames[frame + 1]):
        for row in range(rows.starts[group], rows.starts[group + 1]):
            if rows.source[row] == source:
                put(matches.boxes, boxes, rows.shape.at(rows.boxes, row).tracked())
                matches.key[boxes], matches.source[boxes] = rows.keys[group], source
                matches.score[boxes] = matches.quality[boxes] = rows.values[row, QUALITY]
                matches.row[boxes], boxes = row, boxes + 1
    return boxes


@kernel
def _take_word(rows: Rows, frame: int, source: int, old: F32, scene: F64, matches: Matches) -> F32:
    """The anchors, corrected by the source's boxes in a frame, and with any new ones."""
    boxes = _list_word(rows, frame, source, matches)
    for track in range(len(old)):
        put(matches.predicted, track, box_of(old, track))
        _claim(old, track, matches)
    match(old, len(old), boxes, OWN_GATE, matches, BOX, matches.boxes)
    anchors, count = np.empty((len(old) + boxes, COLUMNS), np.float32), 0
    for box in range(boxes):
        seen, quality = BOX.at(matches.boxes, box), matches.quality[box]
        if matches.track[box] < 0:
            begin(anchors, count, seen, quality, WANDER, scene[AGILITY:])
            anchors[count, KEY], anchors[count, GUIDE] = matches.key[box], -1
        else:
            copy_row(old, matches.track[box], anchors, count)
            observe(anchors, count, seen, quality, matches.overlap[box], scene[LAGGING:], 0.0)
        anchors[count, POSITION], anchors[count, MISSED] = rows.position[matches.row[box]], 0
        anchors[count, OVERLAP] = matches.overlap[box]
        count += 1
    for track in range(len(old)):
        lasts = old[track, MISSED] < MOST_MISSED and box_of(old, track).is_valid()
        if matches.box[track] < 0 and lasts:
            copy_row(old, track, anchors, count)
            anchors[count, POSITION], anchors[count, MISSED] = -1, old[track, MISSED] + 1
            count += 1
    adapt(scene, LAG_UPTAKE)
    return anchors[:count]


@step
def _review(anchors: F32, frames: float, delay: float, matches: Matches, scene: F64) -> None:
    """Enter a word, which came so many `frames` after the last, and has just met its guides."""
    for number in range(MASS, NUMBERS):
        scene[number] *= KEPT
    for track in range(len(anchors)):
        mass, box = (
            anchors[track, STRENGTH] ** 2 * (anchors[track, MISSED] == 0),
            matches.box[track],
        )
        scene[MASS] += mass
        scene[APART] += mass * frames
        scene[DELAY] += mass * delay
        scene[FORESEEN] += mass * _fit(np.float64(anchors[track, OVERLAP]))
        if box >= 0 and mass:
            scene[SHARED] += mass * _fit(
                box_of(anchors, track).similarity(BOX.at(matches.boxes, box))
            )


@step
def _worth(scene: F64) -> float:
    """A source counts in full while its held words tell more of its view than the guides do.

    It goes by a word's mean age, since a weight that fell with each frame would pulse.
    """
    if not scene[APART] > 0:
        return 1.0
    age = scene[DELAY] + max(scene[APART] - scene[MASS], 0.0) / 2
    foreseen = (scene[FORESEEN] / scene[MASS]) ** (age / scene[APART])
    odds = (1 - scene[SHARED] / scene[MASS] + SLACK) / (1 - foreseen + SLACK)
    return float(min(max(odds**4, LEAST_WORTH), 1.0))


@step
def _fit(overlap: float) -> float:
    return min(max((overlap - FITTING_IOU[0]) / (FITTING_IOU[1] - FITTING_IOU[0]), 0.0), 1.0)


@kernel
def _place(rows: Rows, frame: int, source: int, tracks: F32) -> None:
    """Put each of the source's boxes in a frame where its track is."""
    size = 0
    for track in range(len(tracks)):
        size = max(size, int(tracks[track, POSITION]) + 1)
    track_at = np.zeros(size + 1, np.int64)
    for track in range(len(tracks)):
        track_at[int(tracks[track, POSITION]) + 1] = track + 1
    for row in range(rows.starts[rows.frames[frame]], rows.starts[rows.frames[frame + 1]]):
        if rows.source[row] == source and rows.position[row] < size:
            track = track_at[rows.position[row] + 1] - 1
            if track >= 0 and box_of(tracks, track).is_valid():
                put(rows.boxes, row, rows.shape.moved(rows.boxes, row, box_of(tracks, track)))
                variance = 2.0 * tracks[track, PLACE_VARIANCE] + 0.5 * tracks[track, SIZE_VARIANCE]
                rows.values[row, QUALITY] /= 1 + BLURRING * ERROR**2 * max(variance, 0.0)
