"""The aligner plus the fuser, with snapshot and restore. No I/O, and no clock of its own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, starmap
from math import inf

import msgspec
import numpy as np

from streamfuse.consensus.health import Health
from streamfuse.core.batch import Batch
from streamfuse.core.inputs import batch_of_frames
from streamfuse.core.records import AlignedFrame, Record
from streamfuse.core.state import StreamState, described
from streamfuse.fuser import Fuser
from streamfuse.shapes.planes import Size
from streamfuse.streaming.adoption import Adoption
from streamfuse.streaming.aligner import Aligner
from streamfuse.streaming.lanes import UNNAMED, Lane, health_of, state_settings
from streamfuse.streaming.patterns import ByStream
from streamfuse.streaming.relaying import relay
from streamfuse.streaming.scenes import Scenes
from streamfuse.streaming.sizes import Sizes
from streamfuse.streaming.snapshot import Key, SavedNames, SavedStream, Saver, reshape
from streamfuse.streaming.stream import NOTHING, SPAN, Stream, base_of
from streamfuse.streaming.units import Units

# One step fuses about this much at most, so that heartbeats and probes get their turn.
# A box takes some 600 bytes while it is fused, and larger steps are hardly quicker.
STEP_FRAMES, STEP_BOXES, FUSED_BOX_BYTES = 1024, 12_000, 600


class Snapshot(msgspec.Struct):
    """One shard's state. Part of the checkpoint format: old ones must keep opening.

    Attributes:
        states: by stream: the fuser's arrays.
        settings: those under which `states` were made. Each array knows which it depends on.
        own_settings: by stream, those that differed for it.
        fuser, memories, model: `settings` and `states` as 0.1 wrote them, converted on reading.
        sizes: by stream and source: the image size last stated.
        units: by stream and source: its lean towards pixels or fractions.
        published: streams that are on the output beyond their saved state, and how far.
        adoptions: by stream: the track ids that were published there.
        id_floor: the first track id of a new stream: above those of any that it has forgotten.
        next_id: above any track id that it has used.
    """

    epoch_floor: int = 0
    fuser: str = ""
    streams: dict[str, SavedStream] = {}
    names: list[SavedNames] = []
    memories: dict[str, dict[str, bytes]] = {}
    published: dict[str, Key] = {}
    model: str = ""
    sizes: dict[str, dict[str, Size]] = {}
    units: dict[str, dict[str, int]] = {}
    states: dict[str, StreamState] = {}
    settings: dict[str, str] = {}
    own_settings: dict[str, dict[str, str]] = {}
    adoptions: dict[str, Adoption] = {}
    id_floor: int = 1
    next_id: int = 1

    def __post_init__(self) -> None:
        if self.fuser:
            sources, weights, window = msgspec.json.decode(self.fuser)
            self.settings = state_settings(sources, weights, window, self.model)
            self.states = {
                name: described(raw, len(sources)) for name, raw in self.memories.items()
            }
            self.fuser, self.memories, self.model = "", {}, ""

    def next_epoch(self) -> int:
        """An epoch above any that it has used."""
        used = [stream.epoch for stream in self.streams.values()]
        used += [epoch for epoch, _ in self.published.values()]
        return max(self.epoch_floor, 1 + max(used, default=-1))


@dataclass(slots=True)
class Step:
    """Frames, their sources' boxes as fused, the result, and the model's id.

    All but the late frames are to be published.
    """

    frames: list[AlignedFrame]
    batch: Batch
    fused: Batch
    model: str | None = None


class Engine:
    """`fuser` is that of the streams that no pattern fits. All fusers have the same sources.

    `unsized` gets the records that were left out for being fractions of an image of unknown size,
    beside pixels. The caller empties it.
    """

    def __init__(
        self, aligner: Aligner, lanes: ByStream[Lane], units: Units, scenes: Scenes | None = None
    ) -> None:
        self.aligner, self.lanes, self._scenes, self._sizes = aligner, lanes, scenes, Sizes()
        self.fuser, self.units = lanes.usual.fuser, units
        self.unsized: list[Record] = []
        self.skipped = 0
        self._restored_at = 0.0
        self._published: dict[str, Key] = {}
        self._adoptions: dict[str, Adoption] = {}
        self._id_floors: defaultdict[int, int] = defaultdict(lambda: 1)
        self._ages = any(each.timing.max_age for each in aligner.timings.values())
        self._settings = {lane: lane.settings for lane in lanes.values()}

    def fuser_of(self, stream: str) -> Fuser:
        return self.lanes.of(stream).fuser

    def health(self, streams: Iterable[str]) -> Health:
        return health_of(self.lanes, streams)

    def fuse(self, wall_ms: int) -> Iterable[Step]:
        """Fuse the frames that have closed, and yield those that are not yet on the output."""
        closed = self.aligner.take_closed()
        while self.aligner.met:
            stream = self.aligner.met.pop()
            self.fuser_of(stream.name).renumber(stream.name, {}, self._id_floors[stream.shard])
        if self._ages:
            self.skipped += sum(not frame.late for frame in closed)
            closed = [frame for frame in closed if self._is_fresh(frame, wall_ms)]
            self.skipped -= sum(not frame.late for frame in closed)
        if self._published:
            # Fused again for the sake of the weights and tracks. They come first in their streams.
            marked = [(self._is_published(frame), frame) for frame in closed]
            with ExitStack() as quietly:
                for lane in self._settings:
                    quietly.enter_context(lane.fuser.weigher.changes.muted())
                for _ in self._steps([frame for published, frame in marked if published]):
                    pass
            closed = [frame for published, frame in marked if not published]
        for name in self._adoptions.keys() & {f.stream for f in closed} if self._adoptions else ():
            if not self._adoptions[name].applied:
                self._adoptions[name].apply(self.fuser_of(name), name)
        return self._steps(closed)

    def _is_fresh(self, frame: AlignedFrame, wall_ms: int) -> bool:
        max_age = self.aligner.timings.of(frame.stream).timing.max_age
        oldest = wall_ms - 1000 * (max_age or inf)
        stamps = [record.timestamp for record in frame.records if record and record.offset >= 0]
        return max(stamps, default=inf) >= oldest

    def _steps(self, closed: list[AlignedFrame]) -> Iterable[Step]:
        if len(self._settings) == 1:
            return self._steps_in(self.lanes.usual, closed)
        by_lane: defaultdict[Lane, list[AlignedFrame]] = defaultdict(list)
        for frame in closed:
            by_lane[self.lanes.of(frame.stream)].append(frame)
        return chain.from_iterable(starmap(self._steps_in, by_lane.items()))

    def _steps_in(self, lane: Lane, closed: list[AlignedFrame]) -> Iterable[Step]:
        start = boxes = 0
        skipping: list[tuple[int, Record]] = []
        for stop, frame in enumerate(closed, 1):
            sized = relays = False
            for record in frame.records:
                if record:
                    boxes += len(record.labels) >> 1
                    frame.time_ns = frame.time_ns or record.time_ns
                    sized = sized or record.width is not None
                    if record.indices:
                        skipping.append((stop - 1 - start, record))
                    if record.bulk or record.frame != frame.frame:
                        boxes, relays = boxes + record.bulk // FUSED_BOX_BYTES, True
            if relays:
                relay(frame)
            fractions = self.units.fractions(frame)
            if sized or self._sizes:
                self._sizes.unify(frame, fractions)
            if fractions:
                self.unsized += self.units.to_pixels(frame, fractions)
            if stop < len(closed) and stop - start < STEP_FRAMES and boxes < STEP_BOXES:
                continue
            step = fuse_closed(closed[start:stop], lane, self._scenes)
            for at, record in skipping:
                _index_as_sent(step.fused, at, record)
            if self._adoptions:
                self._adopt(step, lane.fuser)
            start, boxes, skipping = stop, 0, []
            yield step

    def _adopt(self, step: Step, fuser: Fuser) -> None:
        fused = step.fused
        for at, frame in enumerate(step.frames):
            if frame.late or (adoption := self._adoptions.get(frame.stream)) is None:
                continue
            seen = frame, self.aligner.streams[frame.stream].step, fused, at
            if not adoption.applied:
                adoption.compare(*seen)
                continue
            if found := adoption.bridge(*seen):
                fuser.renumber(frame.stream, found, 1)
                own = [each.stream == frame.stream for each in step.frames]
                rows, ids = np.repeat(own, np.diff(fused.offsets)), fused.columns["track_ids"]
                ids[rows] = [found.get(id, id) for id in ids[rows].tolist()]
            if not adoption.sightings:
                del self._adoptions[frame.stream]

    def _is_published(self, frame: AlignedFrame) -> bool:
        last = self._published.get(frame.stream)
        if last and (frame.epoch, frame.frame) >= last:
            del self._published[frame.stream]
        return last is not None and (frame.epoch, frame.frame) <= last

    def note_published(self, stream: str, key: Key) -> None:
        """A former owner got as far as `key`, so nothing up to there is published again."""
        self._published[stream] = max(key, self._published.get(stream, key))

    def note_ids(self, stream: str, published: Adoption) -> None:
        """Its tracks go on under the ids that a former owner published, and no other gets one."""
        known = self.aligner.streams.get(stream)
        after = divmod(known.closed if known else NOTHING, SPAN)
        self._adoptions.setdefault(stream, Adoption()).extend(published, after)

    def _next_id(self, stream: str) -> int:
        published = self._adoptions.get(stream) or Adoption()
        return max(self.fuser_of(stream).next_track_id(stream), published.next_id)

    def forget_quiet(self, now: float) -> None:
        """Call only just before a snapshot: a restore must give new streams the same epochs."""
        aligner = self.aligner
        streams = {stream.name: stream for stream in aligner.forgettable(now)}
        reread = all(partition.watermark >= self._restored_at for partition in aligner.partitions)
        for name, (epoch, frame) in list(self._published.items()):
            stream = aligner.streams.get(name)
            if not reread:
                streams.pop(name, None)
            elif stream is None:
                del self._published[name]
            elif name in streams or _cannot_reach(stream, epoch * SPAN + frame):
                del self._published[name]
                stream.base = max(stream.base, epoch * SPAN)
                streams[name] = stream
        for name in self._adoptions.keys() - aligner.streams.keys() if reread else ():
            # It may yet come back, on any shard.
            next_id = self._adoptions.pop(name).next_id
            self._id_floors |= {shard: max(at, next_id) for shard, at in self._id_floors.items()}
        for name, stream in streams.items():
            self._id_floors[stream.shard] = max(self._id_floors[stream.shard], self._next_id(name))
            self._adoptions.pop(name, None)
            aligner.forget(stream)
            self.fuser_of(name).streams.forget(name)
            self._sizes.forget(name)
            self.units.forget(name)

    def snapshot(self, shards: Sequence[int], now: float) -> dict[int, Snapshot]:
        """The state of each shard. Every closed frame must have been fused."""
        by_shard: dict[int, list[Stream]] = {shard: [] for shard in shards}
        for stream in self.aligner.streams.values():
            by_shard[stream.shard].append(stream)
        snapshots, known, usual = {}, self.aligner.streams, self._settings[self.lanes.usual]
        own = {
            lane: dict(sorted(its.items() - usual.items())) for lane, its in self._settings.items()
        }
        for shard, streams in by_shard.items():
            saver = Saver(self.aligner, self.fuser.sources, now)
            names = [stream.name for stream in streams]
            # One that has not appeared yet may be of any shard.
            unseen = (self._published.keys() | self._adoptions.keys()) - known.keys()
            held = [*names, *sorted(unseen)]
            snapshots[shard] = Snapshot(
                epoch_floor=self.aligner.epoch_floors[shard],
                streams={stream.name: saver.save(stream) for stream in streams},
                names=saver.names,
                published={name: self._published[name] for name in held if name in self._published},
                adoptions={name: self._adoptions[name] for name in held if name in self._adoptions},
                id_floor=self._id_floors[shard],
                next_id=max([self._id_floors[shard], *map(self._next_id, held)]),
                sizes=self._sizes.snapshot(names, self.fuser.sources),
                units=self.units.snapshot(names, self.fuser.sources),
                states={name: self.fuser_of(name).streams.snapshot(name) for name in names},
                settings=usual,
                own_settings={
                    name: own[lane] for name in names if own[lane := self.lanes.of(name)]
                },
            )
        return snapshots

    def restore(self, shard: int, snapshot: Snapshot, now: float) -> None:
        self._restored_at = now
        self.aligner.epoch_floors[shard] = snapshot.epoch_floor
        self._id_floors[shard] = snapshot.id_floor
        saver = Saver(self.aligner, self.fuser.sources, now)
        for name, saved in snapshot.streams.items():
            # Only a stream's own shard knows how far its ids have been adopted.
            self._adoptions.pop(name, None)
            lane, leans = self.lanes.of(name), snapshot.units.get(name, {})
            then = UNNAMED | snapshot.settings | snapshot.own_settings.get(name, {})
            changed = {setting for setting, _ in self._settings[lane].items() - then.items()}
            if "shape" in changed:
                reshape(saved, lane.input_shape)
                leans = {}
            saver.restore(name, shard, saved, snapshot.names)
            states = zip(self.fuser.sources, self.aligner.streams[name].states, strict=True)
            self.units.restore(name, [leans.get(n, 0) if s.covers else 0 for n, s in states])
            lane.fuser.restore(name, snapshot.states.get(name, {}), changed)
        self._sizes.restore(snapshot.sizes, self.fuser.sources)
        for name, key in snapshot.published.items():
            self.note_published(name, key)
        for name, adoption in snapshot.adoptions.items():
            if name in snapshot.streams:
                self._adoptions[name] = adoption
            elif name not in self.aligner.streams:
                self.note_ids(name, adoption)


def _cannot_reach(stream: Stream, key: int) -> bool:
    """A jump that a former owner followed may have expired, or be outvoted this time.

    Left short of it, the stream would never be published.
    """
    jumps = [state.jump for state in stream.states if state.jump]
    if any(jump.confirmed and not jump.alone for jump in jumps):
        return False
    disputed = jumps or any(state.shift for state in stream.states)
    return stream.base < base_of(key) or bool(disputed and stream.front < key)


def _index_as_sent(fused: Batch, frame: int, record: Record) -> None:
    """Members index a record's boxes, but its message also had entries that are none."""
    rows = slice(fused.offsets[frame], fused.offsets[frame + 1])
    members = fused.columns["members"][rows, record.source]
    members[:] = np.array([*(record.indices or ()), -1])[members]


def fuse_closed(frames: list[AlignedFrame], lane: Lane, scenes: Scenes | None) -> Step:
    fuser = lane.fuser
    batch = batch_of_frames([frame.records for frame in frames], len(fuser.plan.sent_shape))
    streams = [frame.stream for frame in frames]
    ids, epochs = [frame.frame for frame in frames], [frame.epoch for frame in frames]
    if any(late := [frame.late for frame in frames]):
        batch.by_frame["late"] = np.array(late)
    placed = scenes.place(batch, streams) if scenes else batch
    fused = lane.to_publish(fuser.fuse_batch(placed, streams, ids, epochs))
    if scenes:
        scenes.add_members(batch, fused)
    return Step(frames, placed, fused, lane.model_id)
