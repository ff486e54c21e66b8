"""Throws seeded faults at replicas on the in-memory log, and checks the promises.

`python -m tests.service.simulation FIRST LAST` runs a range of seeds.

A seed draws partitions, keyings, clock errors, delays, reordering, skipped frames, camera restarts,
slow sources, and sources that restart, jump, run ahead or die alone. Replicas start, stop, are
killed, disconnected and stalled between any two calls to the log. The output is checked against
what was sent, and its weights against one uninterrupted fuser. A jump of under 300 ids is drawn
only among three sources, and only the others' records are checked then.
"""

import logging
import random
import sys
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamfuse import Detections, read_fused
from tests.service.deployment import ALL, after_discard_rule, by_stream
from tests.service.in_memory import InMemory, Replica

TIMEOUT, SESSION, TICK, PERIOD = 0.2, 0.6, 0.02, 0.04
OBJECTS = 8

FAULTS = "restarts", "jumps", "slips", "runs ahead", "dies"


class Fault(NamedTuple):
    source: str
    kind: str
    start: int
    offset: int


class Sent(NamedTuple):
    time: float
    source: str
    stream: str
    epoch: int
    frame: int
    score: float
    late: bool
    id: int  # as sent, which only a wayward source does not take from `frame`
    wayward: bool
    expected: bool  # nothing that its source did before excuses the frame from waiting for it
    objects: tuple[int, ...]

    @property
    def box(self):
        """Records of different frames or epochs do not overlap, so a mix-up shows."""
        left = 100 * (self.frame + 5000 * self.epoch)
        return [left, 0, left + 50, 50]

    @property
    def fields(self):
        """After that box come those of the objects, each of which has a place of its own."""
        boxes = [[0, 100 * (1 + each), 50, 100 * (1 + each) + 50] for each in self.objects]
        return {
            "boxes": [self.box, *boxes],
            "scores": [self.score] + [1.0] * len(boxes),
            "labels": ["x"] * (1 + len(boxes)),
        }


def is_expected(number, earlier, stride, reorder):
    """Whether a source has lately kept to its stride, rather than skipped frames at random."""
    numbers = sorted(each for each in earlier if each < number)[-9:]
    kept = [b - a == stride for a, b in pairwise(numbers)]
    return len(kept) < 2 or (all(kept) if stride > 1 else sum(kept) > 1 + reorder)


def place_of(box):
    return round(box[0] / 100), round(box[1] / 100)


class Simulation:
    def __init__(self, seed, folder):
        self.random = pick = random.Random(seed)
        copartitioned, self.calm = pick.random() < 0.2, pick.random() < 0.15
        self.sources = ALL[: pick.choice([2, 3, 3])]
        self.keying = {s: pick.choice(["murmur2", "crc32", None]) for s in self.sources}
        partitions = {source: pick.randint(1, 4) for source in self.sources}
        if copartitioned:
            self.keying, partitions = dict.fromkeys(ALL, "crc32"), dict.fromkeys(self.sources, 3)
        self.reorder = {source: pick.choice([0, 0, 0, 2]) for source in self.sources}
        self.skew = {source: pick.choice([0, 0, 0, 300_000, -300_000]) for source in self.sources}
        self.site = InMemory(
            folder,
            partitions=partitions,
            kafka={
                "shards": pick.randint(1, 3),
                "copartitioned": copartitioned,
                "session_timeout": f"{SESSION}s",
                "checkpoint_every": pick.choice(["100ms", "400ms", "5s"]),
            },
            sources={source: {"reorder": allowed} for source, allowed in self.reorder.items()},
            # These weights follow every frame, so any lost state shows in them.
            fusion={"weights": "focus", "window": 20},
            alignment={"silent_after": "1h"},
        )
        self.settings = self.site.write_settings()
        self.site.largest[self.site.topic("state")] = pick.choice([500, 1 << 20])
        self.site.fetch_size = lambda place: pick.choice([None, 1, 3, 2000, 2000])
        self.hiccups = pick.random() < 0.3
        # Its own generator, so that the other draws of a seed do not depend on it.
        self.fate = random.Random(f"fate {seed}")
        self.times = self.fate.random() < 0.5
        self.faults, self.described = {}, seed % 6 == 1
        self.scene = scene = random.Random(f"scene {seed}")
        self.strides, self.delays = dict.fromkeys(self.sources, 1), dict.fromkeys(self.sources, 0)
        self.slow = self.sources[1:] if scene.random() < 0.3 else ()
        for source in self.slow[-scene.randint(1, 2) :]:
            self.strides[source] = scene.choice([2, 3, 5] if source == "b" else [1, 2, 3, 5])
            self.delays[source] = scene.choice([0, 0.4, 0.4, 1])
        self.sent = sorted(s for n in range(pick.randint(1, 3)) for s in self.camera(f"cam{n}"))
        self.stalled_buses, self.published_at = set(), {}

    def camera(self, stream):
        pick = self.random
        first, length = pick.choice([0, 1000]), pick.randint(10, 50) + 60 * bool(self.slow)
        names = [(0, first + n) for n in range(length)]
        if first and pick.random() < 0.5:
            names += [(1, n) for n in range(20)]
        fault = self.draw_fault(stream, first, names)
        objects = [self.draw_object(len(names)) for _ in range(OBJECTS)]
        for source in self.sources:
            skipping, free, hiccups, times = pick.choice([0, 0, 0.1, 0.4]), 0.0, 0, {}
            stride, delay = self.strides[source], self.delays[source]
            order = list(enumerate(names))
            pairs = [*range(0, length - 1, 2), *range(length, len(names) - 1, 2)]
            for at in pairs if self.reorder[source] else ():
                if pick.random() < 0.3:
                    order[at], order[at + 1] = order[at + 1], order[at]
            for number, (epoch, frame) in order:
                # A restart shows only to a source that sends on both sides of it.
                if pick.random() < skipping and not (names[-1][0] and abs(number - length) < 6):
                    continue
                if number % stride:
                    continue
                hiccup = self.hiccups and source == "b" and pick.random() < 0.05
                taken = pick.uniform(0, 0.12) + 0.4 * hiccup + delay
                free = max(free + 1e-6, number * PERIOD + taken)
                late = free > number * PERIOD + TIMEOUT - 2 * TICK
                wayward = bool(fault) and source == fault.source and number >= fault.start
                if wayward and fault.kind == "dies":
                    break
                shown = frame + fault.offset if wayward else frame
                # What it sends out of order just before may come after its jump.
                wayward |= bool(fault) and source == fault.source and number == fault.start - 1
                score = pick.randint(1, 8) / 8
                hiccups += hiccup
                # The frame may close before its latest records have come to show its habits.
                arrived = [each for each, time in times.items() if time <= number * PERIOD]
                habits = stride, self.reorder[source]
                expected = hiccups < 2 and all(
                    is_expected(number, earlier, *habits) for earlier in (times, arrived)
                )
                times[number] = free
                seen = (
                    n for n, (stay, by) in enumerate(objects) if number in stay and source in by
                )
                about = late, shown, wayward, expected, tuple(seen)
                yield Sent(free, source, stream, epoch, frame, score, *about)

    def draw_object(self, length):
        """When it is there, and who sees it. What only some see depends on who is in time."""
        pick = self.scene
        start, by = pick.randrange(length), pick.sample(self.sources, pick.randint(1, 2))
        return range(start, start + pick.randint(3, 60)), pick.choice([by, self.sources])

    def draw_fault(self, stream, first, names):
        """On some cameras without a restart of their own, one source goes its own way."""
        pick = self.fate
        if names[-1][0] or pick.random() < 0.5 or self.slow:
            return None
        kind, start = pick.choice(FAULTS), pick.randint(10, 30)
        # The others go on for long enough to be heard, and past any restart.
        names += [(0, names[-1][1] + n) for n in range(1, start + pick.randint(40, 70))]
        if kind == "slips" and len(self.sources) < 3:
            kind = "jumps"  # After a backlog, it takes three to tell a slip from a delay.
        if kind == "restarts" and not first:
            start += 40
            names += [(0, names[-1][1] + n) for n in range(1, 40)]
        offset = {
            "restarts": -first - start + 2,
            "jumps": pick.choice([1000, 50_000, 1 << 40]),
            "slips": pick.randint(12, 300),
            "runs ahead": pick.choice([1000, 1 << 40]),
            "dies": 0,
        }[kind]
        start *= kind != "runs ahead"
        self.faults[stream] = Fault(pick.choice(self.sources), kind, start, offset)
        return self.faults[stream]

    def start_replica(self):
        self.site.replicas.append(Replica(self.site, self.settings))

    def run(self):
        site, pick, due = self.site, self.random, list(reversed(self.sent))
        if self.calm:
            site.fetch_size = lambda place: 2000
        if self.calm or pick.random() < 0.8:
            self.start_replica()
        while due:
            site.tick(TICK)
            while due and due[-1].time <= site.log.time:
                self.deliver(due.pop())
            if self.calm:
                site.replicas[0].advance()
                self.note_times()
                continue
            self.disturb()
            for replica in pick.sample(site.replicas, len(site.replicas)):
                replica.advance(turns=pick.choice([1, 2, 5, 30]), land=False)
                if replica.bus and replica.alive and not replica.stalled:
                    replica.bus.land(pick.randint(0, len(replica.bus.in_flight)))
        self.settle()

    def deliver(self, sent):
        fields = sent.fields
        if self.described:
            marks = [{sent.source: [*place_of(box)]} for box in fields["boxes"]]
            fields |= {"attributes": marks, "sent": sent.id}
        if self.times and sent.stream in self.faults:
            fields["time_ns"] = round(1e9 * (1 + sent.frame * PERIOD))
        stamp = self.site.now_ms() + self.skew[sent.source]
        self.site.send(sent.source, sent.stream, sent.id, self.keying[sent.source], stamp, **fields)

    def disturb(self):
        pick, site = self.random, self.site
        site.replicas[:] = [replica for replica in site.replicas if replica.alive]
        if pick.random() < (0.03 if site.replicas else 0.1) and len(site.replicas) < 4:
            self.start_replica()
        for replica in site.replicas:
            chance = pick.random()
            if replica.stalled:
                replica.stalled = chance > 0.025
            elif chance < 0.015 and replica.bus:
                # Each partition keeps some first part of what was on its way there.
                lost = {(t, p) for t, _, p in replica.bus.in_flight if pick.random() < 0.5}
                for topic, record, partition in replica.bus.in_flight:
                    if (topic, partition) not in lost:
                        site.log.append(topic, record, partition)
                replica.bus.in_flight.clear()
                replica.kill() if chance < 0.01 else replica.disconnect(leave=chance < 0.013)
            elif chance < 0.02:
                replica.worker.status.stopping = True
            elif chance < 0.03 and replica.bus:
                replica.stall()
                self.stalled_buses.add(replica.bus)

    def settle(self):
        site = self.site
        site.fetch_size = lambda place: 2000
        if not self.calm:
            self.start_replica()
        for _ in range(int((3 * SESSION + 2 * TIMEOUT) / TICK)):
            site.tick(TICK)
            for replica in site.replicas:
                replica.resume()
                replica.advance()
            self.note_times()

    def note_times(self):
        for entry in self.site.read("fused") if self.calm else ():
            self.published_at.setdefault(entry.value, self.site.log.time)

    def check(self):
        entries = self.site.read("fused")
        frames = [read_fused(entry.value) for entry in entries]
        kept = after_discard_rule(frames)
        writers = {}
        for entry, frame in zip(entries, frames, strict=True):
            name = frame.stream, frame.epoch, frame.frame
            writers.setdefault(name, []).append(self.site.writers[id(entry.value)])
        for name, buses in writers.items():
            assert len([bus for bus in buses if bus not in self.stalled_buses]) < 2, f"{name} twice"
        assert self.stalled_buses or kept == frames, "out of order"

        sent = {}
        for each in self.sent:
            sent.setdefault((each.stream, each.epoch, each.frame), {})[each.source] = each
        found = {(frame.stream, frame.epoch, frame.frame): frame for frame in kept}
        for stream, frames in by_stream(kept).items():
            own = [(stream, frame.epoch, frame.frame) in sent for frame in frames]
            # Once the others have stopped for good, a wayward source may be followed.
            fault = self.faults.get(stream)
            ended = fault and (fault.kind == "slips" or own == sorted(own, reverse=True))
            assert all(own) or ended, f"invented {stream} {frames[own.index(False)].frame}"
        whole = True
        for name, records in sent.items():
            timely = {source for source, each in records.items() if not (each.late or each.wayward)}
            due = {source for source in timely if records[source].expected}
            assert name in found or not due, f"{name} lost"
            whole &= name in found and records.keys() == set(found[name].detections.sources)
            if frame := found.get(name):
                heard = frame.detections.sources
                assert due <= set(heard), f"{name} has {heard}"
                fault = self.faults.get(name[0])
                # In a backlog, ids that have slipped a little look like frames that were skipped.
                if fault and fault.kind == "slips" and fault.source in heard:
                    continue
                assert set(heard) <= records.keys(), f"{name} has {heard}"
                fresh = map(place_of, frame.detections.boxes[~frame.detections.carried].tolist())
                marks = [place for place in fresh if not place[1]]
                assert marks == [place_of(records[heard[0]].box)], f"{name} mixed"
                if self.described:
                    self.check_details(frame, records)
        if whole and not any(each.late or each.wayward for each in self.sent):
            self.check_weights(kept, sent)
        # A replica that was stalled past its session gives out ids beside its successor.
        disputed = {name[0] for name, buses in writers.items() if len(buses) > 1}
        for stream, frames in by_stream(kept).items():
            if stream not in disputed:
                self.check_ids(stream, frames)
        for value, time in self.published_at.items():
            frame = read_fused(value)
            # The first frames after a jump also wait for it to be confirmed.
            if frame.epoch or frame.stream in self.faults:
                continue
            first = min(each.time for each in sent[frame.stream, frame.epoch, frame.frame].values())
            assert time <= first + TIMEOUT + 3 * TICK, f"{frame} delayed"

    def check_details(self, frame, records):
        found, where = frame.detections, f"on {frame.stream} {frame.frame}"
        ids = {source: own["sent"] for source, own in frame.fields.items()}
        assert ids == {source: records[source].id for source in found.sources}, f"fields {where}"
        for row, column in np.argwhere(found.members >= 0).tolist():
            said = found.attributes[row].get(found.sources[column])
            assert said == [*place_of(found.boxes[row])], f"attributes {where}"

    def check_ids(self, stream, frames):
        objects, before, epoch = {}, {}, 0
        for frame in frames:
            found = zip(frame.detections.track_ids.tolist(), frame.detections.boxes, strict=True)
            tracked = [(id, place_of(box)) for id, box in found if id >= 0]
            ids, where = {place: id for id, place in tracked}, f"on {stream} {frame.frame}"
            assert len(dict(tracked)) == len(tracked), f"an id is repeated {where}"
            for id, place in tracked:
                assert objects.setdefault(id, place) == place, f"id {id} is reused {where}"
            if frame.epoch == epoch and stream not in self.faults:
                changed = [id for place, id in before.items() if ids.get(place, id) != id]
                assert not changed, f"id {changed[0]} has changed {where}"
            before, epoch = ids, frame.epoch

    def check_weights(self, kept, sent):
        fuser = self.site.replicas[-1].worker.setup.new_fuser()
        for stream, frames in by_stream(kept).items():
            for frame in frames:
                records = sent[stream, frame.epoch, frame.frame].items()
                given = {source: Detections(**each.fields) for source, each in records}
                expected = fuser.fuse(given, stream=stream, frame=frame.frame).weights
                assert frame.detections.weights == expected, f"weights of {stream} {frame.frame}"


def first_failure(seeds, folder):
    for seed in seeds:
        simulation = Simulation(seed, folder)
        try:
            simulation.run()
            simulation.check()
        except AssertionError as error:
            return f"seed {seed}: {error}"
        finally:
            simulation.site.close()
    return None


def main(first, last):
    logging.disable()
    failures = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, last):
            if failure := first_failure([seed], Path(folder)):
                print(failure, flush=True)
            failures[bool(failure)] += 1
    print(f"{failures[False]} passed, {failures[True]} failed")
    return bool(failures[True])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
