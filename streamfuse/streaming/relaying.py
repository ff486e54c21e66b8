"""Gathers on a frame what its records pass on: their own fields, frame ids and headers."""

from typing import Any

from streamfuse.core.records import AlignedFrame


def relay(frame: AlignedFrame) -> None:
    """A trace's headers belong together, so all are one record's. Any others become fields."""
    records = [record for record in frame.records if record and record.offset >= 0]
    frame.headers = max((record.headers for record in records), key=len, default=())
    for record in records:
        own: dict[str, Any] = {}
        if record.frame != frame.frame and record.tick is None and not record.frame_id:
            own["frame"] = record.frame
        if record.headers and record.headers != frame.headers:
            own["headers"] = {name: its.decode(errors="replace") for name, its in record.headers}
        if own or record.fields:
            add_fields(frame, record.source, own | (record.fields or {}))


def add_fields(frame: AlignedFrame, source: int, fields: dict[str, Any]) -> None:
    before = frame.fields or {}
    frame.fields = before | {source: before.get(source, {}) | fields}
