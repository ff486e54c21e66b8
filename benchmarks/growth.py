"""How a checkpoint grows with the sources, and a frame's cost with the labels. All is simulated."""

import logging
import time
from itertools import count

import msgspec
import numpy as np

from benchmarks.faults import weigh
from streamfuse import Detections, Fuser
from streamfuse.core.inputs import batch_of_frames
from streamfuse.core.records import AlignedFrame
from streamfuse.fitting import fit
from streamfuse.wire.decoding import Decoder, MessageLimits
from streamfuse.wire.encoding import Encoder
from tests.consensus.scenes import LABELS, video
from tests.fusion.scenes import random_boxes

SOURCES, BOXES, FRAMES, ROUNDS, STREAMS = "abc", 20, 512, 3, 8


def checkpoint_bytes(sources, objects=30, frames=600):
    given = video(frames, objects, sees=np.resize([0.9, 0.8, 0.7], sources))
    fuser = Fuser(sources=list(given.tables))
    weigh(fuser, given.frames, given.tables)
    return len(msgspec.msgpack.encode(fuser.streams.snapshot("camera")))


def vocabulary(size):
    return [*LABELS, *(f"label {number}" for number in range(size - len(LABELS)))]


def drawn(names, seed=0):
    """Each frame's labels: some of `names`, or without them plates that never repeat."""
    rng, plates = np.random.default_rng(seed), (f"plate {number}" for number in count(seed << 32))
    while True:
        some = rng.integers(len(names), size=BOXES) if names else ()
        yield [names[at] for at in some] or [next(plates) for _ in range(BOXES)]


def frames_of(labels, frames=FRAMES):
    boxes = random_boxes(np.random.default_rng(0), BOXES)
    return [(boxes, np.linspace(0.5, 0.9, BOXES), next(labels)) for _ in range(frames)]


def through_the_service(fuser, frames, names, batch):
    """Microseconds of CPU a frame to decode, fuse and encode."""
    decoders = [Decoder(MessageLimits()) for _ in SOURCES]
    encoder, spent = Encoder(SOURCES, None, "msgpack"), 0.0
    listed = {"names": msgspec.Raw(msgspec.msgpack.encode(names))} if names else {}
    for start in range(0, len(frames), batch):
        values = [
            msgspec.msgpack.encode(
                {"boxes": boxes.astype("f4").tobytes(), "scores": scores.astype("f4").tobytes()}
                | {"labels": labels, **listed}
            )
            for boxes, scores, labels in frames[start : start + batch]
        ]
        started = time.process_time()
        closed = [
            AlignedFrame(
                str(at % STREAMS), 0, at, [d.pack(d.parse(value)) for d in decoders], "complete"
            )
            for at, value in enumerate(values, start)
        ]
        about = [frame.stream for frame in closed], [frame.frame for frame in closed]
        fused = fuser.fuse_batch(batch_of_frames([frame.records for frame in closed]), *about)
        encoder.encode(closed, fused, 1 << 20)
        spent += time.process_time() - started
    return 1e6 * spent / len(frames)


def in_python(fuser, frames, names):
    started = time.process_time()
    for at, columns in enumerate(frames):
        fuser.fuse({source: Detections(*columns, names) for source in SOURCES}, frame=at)
    return 1e6 * (time.process_time() - started) / len(frames)


def report_labels(model):
    few, many = vocabulary(20), vocabulary(4585)
    plates, usual = drawn(None, 1), drawn(few)
    cases = {
        "20 labels": (drawn(few), None),
        "20, declared": (drawn(few), few),
        "4,585 labels": (drawn(many), None),
        "4,585, declared": (drawn(many), many),
        "never the same": (drawn(None), None),
        "so on 1 stream of 8": ((next(usual if n % STREAMS else plates) for n in count()), None),
    }
    print(f"{'us a frame':22}{'batches of 64':>15}{'one by one':>15}{'Python':>15}")
    for case, (labels, names) in cases.items():
        times = []
        for _ in range(ROUNDS):
            fusers = [Fuser(model, sources=SOURCES) for _ in range(3)]
            batched = through_the_service(fusers[0], frames_of(labels, 4 * FRAMES), names, 64)
            single = through_the_service(fusers[1], frames_of(labels), names, 1)
            times.append((batched, single, in_python(fusers[2], frames_of(labels), names)))
        print(f"{case:22}" + "".join(f"{best:15.0f}" for best in np.min(times, axis=0)))


def main():
    logging.disable(logging.WARNING)
    for sources in 3, 8, 9, 24, 30, 48:
        print(f"{sources:2} sources: {checkpoint_bytes(sources):7,} bytes a stream")
    for model in None, fit(*video(frames=150, seed=1), method="evidence"):
        print(f"\n{len(SOURCES)} sources of {BOXES} boxes, {'a' if model else 'no'} model")
        report_labels(model)


if __name__ == "__main__":
    main()
