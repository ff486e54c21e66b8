"""What the code makes of the frame in schemas/examples."""

from pathlib import Path

from streamfuse import Detections, Fuser
from streamfuse.core.inputs import SourceDetections, batch_of_frames
from streamfuse.core.records import AlignedFrame
from streamfuse.wire.decoding import Decoder, MessageLimits
from streamfuse.wire.encoding import Encoder
from streamfuse.wire.messages import write_message

SCHEMAS = Path(__file__).parents[2] / "schemas"
DECODER = Decoder(MessageLimits())


def decode(value):
    return DECODER.pack(DECODER.parse(value))


def fuse(values, form="msgpack", max_bytes=1 << 20):
    """One frame's message, from a value (or None) for each source."""
    records = [value and decode(value) for value in values.values()]
    fused = Fuser(sources=list(values), method="wbf").fuse_batch(
        batch_of_frames([records]), ["dock-east"], [4812]
    )
    frame = AlignedFrame("dock-east", 0, 4812, records, "complete" if all(records) else "timeout")
    return Encoder(list(values), None, form).encode([frame], fused, max_bytes)[0]


def examples():
    report = SourceDetections.of(Detections([[104, 50, 184, 250]], [0.25], [1], ["car", "person"]))
    report.time_ns, report.width, report.height = 1_800_000_000_000_000_000, 1280, 720
    report.version = "2.1"
    packed = write_message("dock-east", 4812, report)
    values = {"a": (SCHEMAS / "examples/detections.json").read_bytes(), "b": packed, "c": None}
    fused = {f"fused.{form}": fuse(values, form) for form in ("msgpack", "json")}
    return {"detections.msgpack": packed, **fused}
