"""Finds the source that sees nothing while another follows moving objects across its ground.

A majority cannot settle that, since at dusk most cameras may go blind together. Tracks can: random
boxes make none, and those of a frozen source or of a false box on a wall go nowhere. So while some
source is quiet, a few of the objects that it misses are followed from frame to frame.
"""

from typing import NamedTuple

from streamfuse.consensus.alarms import DISPUTED, FLAT
from streamfuse.consensus.ledger import ABSENT, ALARM, EXCUSED, STRUCK, UNSEEN, Panel, State
from streamfuse.consensus.probes import MASS, SURENESS, envelope, mass_of, should_have
from streamfuse.core.arrays import F32, F64, I64, Bools
from streamfuse.fusion.groups import CONFIDENCE, Groups
from streamfuse.jit.kernel import step
from streamfuse.shapes.box import BOX, Box
from streamfuse.shapes.shape import put

TRACKS = 8
# A track is its box, and then:
SPEED_X, SPEED_Y, START_X, START_Y = range(4, 8)  # the start is that of its present leg
QUALITY = 8  # 0 if there is no track
WITNESS = 9  # the source of its last box
LEG = 10  # the frames of its present leg, which ends when it has come a STRIDE
MOVING = 11  # for how many more frames it counts as moving
IDLE = 12  # the frames since any source was quiet
COLUMNS = 13

SURE, MATCHING_IOU = 0.4, 0.3
# Each report adds the squared IoU to a track's quality, less what boxes in a crowd reach by chance.
CHANCE, NEW, ESTABLISHED, BEST = 0.25, 0.75, 3.0, 4.5
SMOOTHING = 0.2  # the share of a box's surprise that goes into its track's speed
STRIDE, LONGEST_LEG = 0.6, 64.0  # in sides of its box, and in frames
WOBBLE = 0.25  # of its sides: an object that has come no further stands still
LONGEST_WAIT, LONGEST_IDLE = 16.0, 96.0
# A source is quiet if it has less than one sure object, and less than these shares of the greatest
# mass and of the greatest mean confidence.
QUIET_MASS, QUIET_SURENESS = 0.5, 0.7
# A frame counts as no more than so many missed objects, and one that is found makes up for many.
MOST_MISSED, FOUND_WORTH = 2.0, 12.0
# Objects leave a source's ground one by one. So many lost at once count wherever they go.
SEVERAL = 3
NO_ROW = -1


class Matches(NamedTuple):
    """By track, in one frame."""

    rows: I64
    fits: F64


@step
def follow(
    groups: Groups, frame: int, panel: Panel, state: State, present: Bools, matches: Matches
) -> None:
    """Move each track on to the witnesses' closest box, and note which that is in `matches`."""
    tracks, rows, fits, any_track = state.tracks, matches.rows, matches.fits, False
    for at in range(TRACKS):
        rows[at], fits[at] = NO_ROW, MATCHING_IOU
        if tracks[at, QUALITY]:
            left, top, right, bottom = BOX.at(tracks, at)
            x, y = tracks[at, SPEED_X], tracks[at, SPEED_Y]
            put(tracks, at, Box(left + x, top + y, right + x, bottom + y))
            any_track = True
    if not any_track:
        return
    for row in _rows(groups, frame):
        if _testifies(groups, row, panel, state):
            box = envelope(groups, row)
            for at in range(TRACKS):
                fit = box.similarity(BOX.at(tracks, at)) if tracks[at, QUALITY] else 0.0
                if fit > fits[at]:
                    rows[at], fits[at] = row, fit
    for at in range(TRACKS):
        track = tracks[at]
        if not track[QUALITY]:
            continue
        track[LEG], track[IDLE] = track[LEG] + 1, track[IDLE] + 1
        track[MOVING] = max(track[MOVING] - 1, 0)
        if rows[at] != NO_ROW:
            waited = state.standing[groups.source[rows[at]], ABSENT]
            _move(tracks, at, envelope(groups, rows[at]), SMOOTHING / (1 + SMOOTHING * waited))
            track[QUALITY] = min(track[QUALITY] + fits[at] * fits[at] - CHANCE, BEST)
            track[WITNESS] = groups.source[rows[at]]
        elif present[int(track[WITNESS])]:
            track[QUALITY] -= CHANCE
        waited = state.standing[int(track[WITNESS]), ABSENT]
        if track[QUALITY] <= 0 or waited > LONGEST_WAIT or track[IDLE] > LONGEST_IDLE:
            track[:], rows[at] = 0.0, NO_ROW


@step
def _move(tracks: F32, at: int, box: Box, gain: float) -> None:
    track, (x, y), (expected_x, expected_y) = tracks[at], box.centre(), BOX.at(tracks, at).centre()
    track[SPEED_X] += gain * (x - expected_x)
    track[SPEED_Y] += gain * (y - expected_y)
    put(tracks, at, box)
    if _way(tracks, at) > STRIDE:
        track[START_X], track[START_Y] = x, y
        track[MOVING], track[LEG] = min(2 * track[LEG], LONGEST_LEG), 0.0


@step
def _way(tracks: F32, at: int) -> float:
    """How far a track has come in its present leg, in sides of its box."""
    box = BOX.at(tracks, at)
    (x, y), (width, height, _, _) = box.centre(), box.units()
    return float(max(abs(x - tracks[at, START_X]) / width, abs(y - tracks[at, START_Y]) / height))


@step
def _stands(tracks: F32, at: int) -> bool:
    return bool(not tracks[at, MOVING] and _way(tracks, at) < WOBBLE)


@step
def watch(
    groups: Groups,
    frame: int,
    panel: Panel,
    state: State,
    tally: F64,
    span: int,
    present: Bools,
    rows: I64,
) -> None:
    """In a sampled frame: count what each source misses, and take up more of that."""
    most = surest = 0.0
    for source in range(len(tally)):
        if _may_testify(panel, state, source):
            most = max(most, tally[source, source, MASS])
            surest = max(surest, _sureness(tally, source))
    following = still = 0
    for at in range(TRACKS):
        if state.tracks[at, QUALITY] >= ESTABLISHED:
            following, still = following + 1, still + _stands(state.tracks, at)
    for source, own in enumerate(state.standing):
        mass, sureness = tally[source, source, MASS], _sureness(tally, source)
        little = mass < min(QUIET_MASS * most, 1.0) and sureness < QUIET_SURENESS * surest
        own[EXCUSED] = present[source] and little and 2 * still > following
        if present[source]:
            owed = _owed(groups, frame, source, rows) if little else 0
            own[STRUCK] = little and (owed >= SEVERAL or (own[STRUCK] > 0 and following > 0))
        if present[source] and (following or own[UNSEEN]):
            missed = _missed(groups, frame, state, source, mass * (sureness >= SURE), rows)
            own[UNSEEN] = min(max(own[UNSEEN] + span * missed, 0.0), panel.blindness)
        if present[source] and little:
            _take_up(groups, frame, panel, state, source)


@step
def _owed(groups: Groups, frame: int, source: int, rows: I64) -> int:
    """How many tracks are on a source's ground."""
    count = 0
    for row in rows:
        count += row != NO_ROW and should_have(groups, frame, row, source)
    return count


@step
def _missed(
    groups: Groups, frame: int, state: State, source: int, found: float, rows: I64
) -> float:
    """The moving mass that a source misses on its ground, less the worth of what it has `found`."""
    missed = backed = 0.0
    waited, struck = state.standing[source, ABSENT], state.standing[source, STRUCK] > 0
    for at in range(TRACKS):
        track, row = state.tracks[at], rows[at]
        if row != NO_ROW and track[QUALITY] >= ESTABLISHED:
            mass = mass_of(groups, row)
            if _has_box_at(groups, frame, source, BOX.at(state.tracks, at)):
                backed += mass
            elif track[MOVING]:
                missed += mass * (struck or should_have(groups, frame, row, source))
                waited = max(waited, state.standing[groups.source[row], ABSENT])
    # A slow source's report stands for the frames since its last.
    frames = 1 + min(waited, LONGEST_WAIT)
    return float(frames * min(missed - FOUND_WORTH * max(found, backed), MOST_MISSED))


@step
def _take_up(groups: Groups, frame: int, panel: Panel, state: State, quiet: int) -> None:
    """Start tracks on the sure boxes that a `quiet` source should have had."""
    tracks, rows = state.tracks, _rows(groups, frame)
    tracks[:, IDLE] = 0.0
    # From another row each time, so that the same few still objects do not take every place.
    first = rows.start + int(tracks[:, LEG].sum()) % max(len(rows), 1)
    for turn in range(first, first + len(rows)):
        row = turn if turn < rows.stop else turn - len(rows)
        if _testifies(groups, row, panel, state):
            at, box = _vacancy(tracks), envelope(groups, row)
            if at == NO_ROW:
                return
            if not _is_followed(tracks, box) and should_have(groups, frame, row, quiet):
                tracks[at] = 0.0
                put(tracks, at, box)
                tracks[at, START_X], tracks[at, START_Y] = box.centre()
                tracks[at, QUALITY], tracks[at, WITNESS] = NEW, groups.source[row]


@step
def _vacancy(tracks: F32) -> int:
    """A free place, or else that of the track that has stood still longest, if long enough."""
    oldest = 0
    for at in range(TRACKS):
        if not tracks[at, QUALITY]:
            return at
        oldest = at if tracks[at, LEG] > tracks[oldest, LEG] else oldest
    return oldest if tracks[oldest, LEG] > LONGEST_LEG else NO_ROW


@step
def _is_followed(tracks: F32, box: Box) -> bool:
    followed = False
    for at in range(TRACKS):
        followed |= tracks[at, QUALITY] > 0 and BOX.at(tracks, at).similarity(box) > MATCHING_IOU
    return followed


@step
def _has_box_at(groups: Groups, frame: int, source: int, box: Box) -> bool:
    found = False
    for row in _rows(groups, frame):
        found |= (
            groups.source[row] == source and envelope(groups, row).similarity(box) > MATCHING_IOU
        )
    return found


@step
def _testifies(groups: Groups, row: int, panel: Panel, state: State) -> bool:
    sure = groups.values[row, CONFIDENCE] >= SURE
    return bool(sure and _may_testify(panel, state, groups.source[row]))


@step
def _may_testify(panel: Panel, state: State, source: int) -> bool:
    alarm = state.standing[source, ALARM]
    return bool(panel.prior[source] > 0 and (alarm <= DISPUTED or alarm == FLAT))


@step
def _sureness(tally: F64, source: int) -> float:
    return float(tally[source, source, SURENESS] / max(tally[source, source, MASS], 1e-300))


@step
def _rows(groups: Groups, frame: int) -> range:
    return range(groups.starts[groups.frames[frame]], groups.starts[groups.frames[frame + 1]])
