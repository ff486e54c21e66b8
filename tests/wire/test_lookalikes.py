"""A team's own message that resembles a maker's is refused, and not read in part."""

import pytest

from streamfuse.wire.decoding import BadRecord
from tests.wire.reading import read, rows

ENTRIES = {
    "ultralytics": {"box": {"x1": 100, "y1": 50, "x2": 180, "y2": 250}, "confidence": 0.75},
    "roboflow": {"x": 140, "y": 150, "width": 80, "height": 200, "confidence": 0.75},
}


def message(*entries, **more):
    return {"stream": "cam", "frame": 1, "frame_id": 1, "predictions": entries, **more}


@pytest.mark.parametrize("format", ENTRIES)
def test_a_label_under_another_name_is_not_lost(format):
    with pytest.raises(BadRecord, match="format: custom"):
        read(message(ENTRIES[format] | {"label": "person"}), format=format)
    record = read(message(ENTRIES[format] | {"class": "person"}), format=format)
    assert rows(record) == [(100, 50, 180, 250, 0.75, "person")]


@pytest.mark.parametrize("format", ENTRIES)
def test_a_detector_that_failed_did_not_see_an_empty_frame(format):
    with pytest.raises(BadRecord, match="`error`"):
        read(message(error="out of memory"), format=format)
    assert rows(read(message(error=None), format=format)) == []
