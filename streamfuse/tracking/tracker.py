"""The tracker: follows each object from frame to frame, and gives it an id and a velocity.

Past frames may also smooth and rescore a frame's boxes, and carry unseen objects on. It takes any
method's clusters. Its motion model is of an upright box, which any other shape rides on.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streamfuse.core.arrays import F32, F64, I64
from streamfuse.core.labels import folded
from streamfuse.core.state import Part, Streams
from streamfuse.core.timeline import EPOCH, ID, ORDER, SLOT, STILL, slots_in
from streamfuse.fusion.clusters import Clusters
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.logistic import coefficients
from streamfuse.fusion.plan import STEADYING, Plan
from streamfuse.fusion.ranking import CARRIED_BOX, MOTION, TRACK_ID, TRACK_LABEL, Tracked
from streamfuse.fusion.spaces import LabelSpace, checksums, short_keys
from streamfuse.jit.kernel import kernel
from streamfuse.model.curves import Curves
from streamfuse.model.format import Memory
from streamfuse.tracking import frames
from streamfuse.tracking.clock import ISSUED, STEP, move_on
from streamfuse.tracking.features import SEEN_FEATURES, UNSEEN_FEATURES
from streamfuse.tracking.identity import NO_ID, give_id, id_of
from streamfuse.tracking.matching import copy_row, match, new_matches
from streamfuse.tracking.motion import COLUMNS, KEY, LABEL
from streamfuse.tracking.scene import FIRST_SCENE, adapt, follow_camera
from streamfuse.tracking.scoring import carry, rescore
from streamfuse.tracking.tuning import LONGEST_UNSEEN, Labels, Tuning

LAG_UPTAKE = 0.05
# The lag that is let pass for each tenth part of a fit's agility, and the most either way.
LAG_A_DECADE, MOST_LAG = 0.2, 0.5
# For a method whose boxes, scores and labels are published as they are.
ONLY_IDS = Memory(agility=0.5, smooth=False)


class Tracker:
    """Remembers each stream's tracks, and its last frame.

    With `keep_features`, for fitting, `features` has those of the latest clusters that were
    rescored, and 0 for the others.
    """

    def __init__(self, plan: Plan, memory: Memory | None, keep_features: bool = False) -> None:
        relabel = memory is not None and plan.fit.one_label and plan.fusion.smooth
        memory, keys = memory or ONLY_IDS, list(map(folded, plan.model_labels))
        place = {label: at for at, label in enumerate(plan.labels)}
        places = [place[label] for label in keys]
        # Last come the labels that the model lacks, which only a rule that was not fitted suits.
        unfitted = memory.seen == STEADYING
        rescored = np.append(plan.served_by("seen")[places], unfitted)
        if not memory.seen or (unfitted and not plan.fusion.smooth):
            rescored = rescored[:0]
        self._tuning = Tuning(
            coefficients(memory.seen, SEEN_FEATURES),
            coefficients(memory.unseen, UNSEEN_FEATURES),
            float(np.clip(-LAG_A_DECADE * np.log10(memory.agility), -MOST_LAG, MOST_LAG)),
            rescored,
            memory.smooth and plan.fusion.smooth,
            relabel,
            plan.carries,
            keep_features,
        )
        self._curves, self._model_keys = plan.curves, short_keys(checksums(keys))
        track = np.zeros(COLUMNS + len(plan.shape) * (plan.shape_name != "box"), np.float32)
        track[KEY] = -1
        # Ids must outlast any change of the settings.
        self.parts = {
            "last": Part(np.array([STILL, 0, 1, 0], np.int64), ()),
            "tracks": Part(track, ("shape",), ragged=True),
            "scene": Part(FIRST_SCENE, ("shape",)),
        }

    def labels(self, slots: I64, streams: Streams) -> Iterator[int]:
        """Those of the model that the streams' tracks have."""
        for slot in set(slots.tolist()):
            yield from map(int, set(streams["tracks"][slot][:, LABEL].tolist()) - {-1})

    def take_up(self, streams: Streams, slot: int, other_model: bool) -> None:
        """Fit restored tracks to this model's labels."""
        tracks, keys = streams["tracks"][slot], self._model_keys
        # Stored tracks of format 1 have only their model's number for a label.
        numbered = (tracks[:, KEY] < 0) & (tracks[:, LABEL] < len(keys)) & (not other_model)
        tracks[numbered, KEY] = keys[tracks[numbered, LABEL].astype(np.int64)]
        number = {key: at for at, key in enumerate(keys.tolist())}
        tracks[:, LABEL] = [number.get(key, -1) for key in tracks[:, KEY].tolist()]

    def next_id(self, streams: Streams, slot: int) -> int:
        return int(streams["last"][slot, ISSUED]) + 1

    def renumber(self, streams: Streams, slot: int, ids: Mapping[int, int], next_id: int) -> None:
        tracks, last = streams["tracks"][slot], streams["last"][slot]
        for row in range(len(tracks)):
            give_id(tracks, row, ids.get(number := id_of(tracks, row), number))
        last[ISSUED] = max(last[ISSUED], next_id - 1, *ids.values())

    def update(
        self, groups: Groups, clusters: Clusters, space: LabelSpace, timeline: I64, streams: Streams
    ) -> Tracked:
        """Smooths and rescores the `clusters` in place."""
        present = slots_in(timeline)
        tracks, counts = streams.gather("tracks", present)
        labels = space.short_keys, space.to_model, space.from_model, space.calibration
        state = streams["last"], streams["scene"], tracks, counts
        tracks, tracked, self.features = _update(
            tuple(groups),
            tuple(clusters),
            labels,
            tuple(self._tuning),
            self._curves,
            timeline,
            *state,
        )
        streams.scatter("tracks", present, tracks, counts)
        return Tracked(*tracked)


@kernel
def _update(
    given: Any,
    arrays: Any,
    tables: Any,
    settings: Any,
    curves: Curves,
    timeline: I64,
    lasts: I64,
    scenes: F64,
    before: F32,
    counts: I64,
) -> tuple[F32, tuple[F64, F64, I64, bool], F64]:
    """The tracks, the fields of `Tracked`, and the features that were kept.

    `before` has `counts` tracks for each stream of the timeline in turn. `counts` is updated for
    the tracks returned, and so are each slot's last frame and scene.
    """
    # Plain tuples are passed sooner.
    groups, clusters = Groups(*given), Clusters(*arrays)
    labels, tuning = Labels(*tables), Tuning(*settings)
    shape, fused, rows = groups.shape, clusters.boxes, len(clusters.value)
    pool = np.empty((len(before) + rows, before.shape[1]), np.float32)
    matches = new_matches(len(pool), groups.largest)
    features = np.zeros((rows if tuning.keep_features else 1, len(SEEN_FEATURES)))
    carried = np.empty((0, CARRIED_BOX + len(shape) + len(UNSEEN_FEATURES)))
    motion, spans = np.zeros((rows, MOTION)), np.empty((timeline.shape[1], 2), np.int64)
    for row in range(rows):
        motion[row, TRACK_ID], motion[row, TRACK_LABEL] = NO_ID, -1
    relabelled = False
    read = base = count = written = 0
    stream = slot = -1
    for frame in timeline[ORDER]:
        if timeline[SLOT, frame] != slot:
            stream, slot, base = stream + 1, timeline[SLOT, frame], base + count
            count = counts[stream]
            for row in range(count):
                copy_row(before, read + row, pool, base + row)
            read += count
        tracks, last, scene, first = pool[base:], lasts[slot], scenes[slot], written
        gap = move_on(last, timeline[EPOCH, frame], timeline[ID, frame])
        count, passed = count if gap else 0, gap / max(last[STEP], 1)
        count = frames.predict_tracks(tracks, count, passed, tuning.relabel, scene, matches)
        if last[EPOCH] != STILL:
            boxes = frames.list_boxes(groups, frame, clusters, labels, curves, matches)
            match(tracks, count, boxes, frames.GATE, matches, shape, fused)
            follow_camera(tracks, count, boxes, matches, False, scene)
            unrest = frames.unrest_of(tracks, count, matches)
            # A stream's first frame has no past, which is no evidence against its boxes. Frames
            # whose ids lie far apart may be samples, which say little of each other.
            near = 0 < gap <= LONGEST_UNSEEN
            if near and tuning.carry:
                carried = _with_room(carried, written, count)
                written = carry(
                    tracks,
                    count,
                    matches,
                    unrest,
                    tuning,
                    labels,
                    curves,
                    last,
                    shape,
                    carried,
                    written,
                )
            if near and len(tuning.rescore):
                rescore(tracks, boxes, matches, tuning, labels, curves, clusters, features)
            lag, smooth = tuning.usual_lag, near and tuning.smooth
            count = frames.observe_boxes(
                tracks, count, boxes, matches, unrest, lag, labels, scene, shape, fused, smooth
            )
            relabelled |= frames.identify(
                tracks, boxes, matches, labels, last, shape, fused, motion
            )
            adapt(scene, LAG_UPTAKE)
        spans[frame, 0], spans[frame, 1], counts[stream] = first, written, count
    return pool[: base + count], (motion, carried[:written], spans, relabelled), features


@kernel
def _with_room(rows: F64, used: int, more: int) -> F64:
    if used + more <= len(rows):
        return rows
    larger = np.empty((2 * (used + more), rows.shape[1]))
    for row in range(used):
        copy_row(rows, row, larger, row)
    return larger
