"""A record as a line of JSON."""

from typing import Any

import msgspec
import numpy as np

from streamfuse.core.arrays import F32
from streamfuse.core.details import KINDS
from streamfuse.core.digits import shortened
from streamfuse.core.labels import as_given
from streamfuse.core.records import AlignedFrame, Record
from streamfuse.wire.messages import field_for, numbers_in


def as_lists(values: F32) -> Any:
    with np.errstate(invalid="ignore"):
        return shortened(values.astype(np.float64)).tolist()


def write_line(frame: AlignedFrame, record: Record) -> bytes:
    """An input message, with the stream and frame as the settings mean them.

    It also has the epoch, and when the record arrived.
    """
    names, ids = record.names, memoryview(record.labels).cast("H").tolist()
    numbers = numbers_in(record)
    fields = {
        "v": 1,
        "stream": frame.stream,
        "epoch": frame.epoch,
        "frame": frame.frame,
        **{name: getattr(record, name) for name in ("time_ns", "version", "width", "height")},
        "arrival_ns": 1_000_000 * record.timestamp or None,
        field_for(numbers): as_lists(np.frombuffer(record.boxes, np.float32).reshape(-1, numbers)),
        "scores": as_lists(np.frombuffer(record.scores, np.float32)),
        "labels": ids if names.declared else [as_given(names.labels[at]) for at in ids],
        "names": names.labels if names.declared else None,
        **{kind: getattr(record.details, kind, None) for kind in KINDS},
        "fields": record.fields,
    }
    return (
        msgspec.json.encode({k: value for k, value in fields.items() if value is not None}) + b"\n"
    )
