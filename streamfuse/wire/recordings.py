"""A record as a line of JSON."""

from typing import Any

import msgspec
import numpy as np

from streamfuse.arrays import F32
from streamfuse.labels import as_given
from streamfuse.records import Closed, Record


def nine_digits(values: F32) -> Any:
    """As lists. Nine digits give back the same float32; a float64's seventeen would be noise."""
    with np.errstate(invalid="ignore", divide="ignore"):
        wide = values.astype(np.float64)
        scale = 10.0 ** (8 - np.where(wide == 0, 0, np.floor(np.log10(np.abs(wide)))))
        return (np.rint(wide * scale) / scale).tolist()


def write_line(frame: Closed, record: Record) -> bytes:
    """An input message, with the stream and frame as the settings mean them, and the epoch."""
    names, ids = record.names, memoryview(record.labels).cast("H").tolist()
    fields = {
        "v": 1,
        "stream": frame.stream,
        "epoch": frame.epoch,
        "frame": frame.frame,
        **{name: getattr(record, name) for name in ("time_ns", "version", "width", "height")},
        "boxes": nine_digits(np.frombuffer(record.boxes, np.float32).reshape(-1, 4)),
        "scores": nine_digits(np.frombuffer(record.scores, np.float32)),
        "labels": ids if names.declared else [as_given(names.labels[at]) for at in ids],
        "names": names.labels if names.declared else None,
    }
    return (
        msgspec.json.encode({k: value for k, value in fields.items() if value is not None}) + b"\n"
    )
