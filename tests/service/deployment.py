"""What a test can do with a deployment, whether it runs in memory or on Apache Kafka."""

import itertools
from collections import defaultdict
from zlib import crc32

import msgpack
import yaml

from streamfuse import read_fused
from streamfuse.bus.kafka.producer import java_hash

ALL = ("a", "b", "c")
_names = itertools.count()


def message(source, stream, frame, **fields):
    """One box, whose place tells the source and the frame that it came from."""
    left = frame % 1000 * 100 + ALL.index(source) if source in ALL else frame % 1000 * 100
    box = [left, 0, left + 50, 80]
    about = {"stream": stream, "frame": frame}
    return msgpack.packb({**about, "boxes": [box], "scores": [0.8], "labels": ["x"], **fields})


def merged(base, more):
    if not (isinstance(base, dict) and isinstance(more, dict)):
        return more
    return {**base, **{key: merged(base.get(key), value) for key, value in more.items()}}


def by_stream(frames):
    streams = defaultdict(list)
    for frame in frames:
        streams[frame.stream].append(frame)
    return streams


def after_discard_rule(frames):
    """What a consumer keeps: each frame that is above its stream's last."""
    last, kept = {}, []
    for frame in frames:
        if (frame.epoch, frame.frame) > last.get(frame.stream, (-1, -1)):
            last[frame.stream] = frame.epoch, frame.frame
            kept.append(frame)
    return kept


def answers(frames):
    """All that a consumer sees of each frame, by stream, in a form that compares."""
    return {
        stream: [
            (f.epoch, f.frame, f.detections.weights, *map(bytes, columns(f.detections)))
            for f in listed
        ]
        for stream, listed in by_stream(frames).items()
    }


def columns(found):
    labels = " ".join(map(str, found.labels)).encode()
    return found.boxes.tobytes(), found.scores.tobytes(), found.members.tobytes(), labels


class Deployment:
    """`partitions` gives each source's partition count; other keywords are settings."""

    def __init__(self, folder, prefix, servers, partitions, settings):
        self.folder, self.prefix = folder, prefix
        self.partitions = partitions or dict.fromkeys(ALL, 1)
        kafka = {"bootstrap_servers": servers, "group": prefix, "start": "earliest", "shards": 6}
        self.settings = merged(
            {
                "kafka": {**kafka, "session_timeout": "6s", "checkpoint_every": "1s"},
                "sources": {name: {"topic": self.topic(name)} for name in self.partitions},
                "output": {"topic": self.topic("fused")},
                "http": {"host": "127.0.0.1", "port": 0},
            },
            settings,
        )
        self.replicas = []
        self._turns = defaultdict(itertools.count)

    def topic(self, name):
        return f"{self.prefix}.{name}"

    def write_settings(self, **changes):
        path = self.folder / f"streamfuse-{next(_names)}.yaml"
        settings = merged(self.settings, changes)
        settings["sources"] = {name: s for name, s in settings["sources"].items() if s}
        path.write_text(yaml.safe_dump(settings))
        return path

    def send(self, source, stream, frame, keying="murmur2", stamp=None, **fields):
        value = message(source, stream, frame, **fields)
        self.send_value(source, stream, value, keying, stamp)

    def send_value(self, source, stream, value, keying="murmur2", stamp=None, headers=()):
        key = stream.encode()
        if keying is None:
            key, number = None, next(self._turns[source, stream])
        else:
            number = {"murmur2": java_hash, "crc32": crc32}[keying](key)
        partition = number % self.partitions[source]
        self.append(self.topic(source), partition, key, value, stamp, headers)

    def play(self, frames, streams=("cam",), sources=ALL, fps=None, keying=None):
        for frame in frames:
            for source, stream in itertools.product(sources, streams):
                self.send(source, stream, frame, (keying or {}).get(source, "murmur2"))
            if fps:
                self.run(1 / fps)

    def frames(self, start=0):
        return [read_fused(entry.value) for entry in self.read("fused")[start:]]

    def until(self, condition, seconds=60):
        for _ in range(int(seconds / 0.05)):
            if condition():
                return
            self.run(0.05)
        raise AssertionError(f"not within {seconds} s. The logs end:\n{self.logs()[-3000:]}")

    def wait_for(self, count, seconds=60):
        """The output, once it has that many frames and nothing more has followed for a while."""
        self.until(lambda: len(self.read("fused")) >= count, seconds)
        self.run(0.4)
        return self.frames()

    def start(self, **changes):
        replica = self.launch(self.write_settings(**changes))
        self.replicas.append(replica)
        return replica

    def started(self, **changes):
        replica = self.start(**changes)
        self.until(replica.ready)
        return replica
