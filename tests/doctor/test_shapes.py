"""Sources that send other shapes than upright boxes, or details."""

import msgpack
import numpy as np
import pytest

from tests.doctor.sites import Detector, Site, native, said


def sending(field, numbers):
    def format(boxes, *columns, **rest):
        message = msgpack.unpackb(native(None, *columns, **rest))
        rows = [numbers((x + x2) / 2, (y + y2) / 2, x2 - x, y2 - y) for x, y, x2, y2 in boxes]
        return msgpack.packb(message | {field: rows})

    return Detector(format=format)


ORIENTED = sending("oriented_boxes", lambda *box: [*box, 0.3])
# Within a metre and a half, as if they were fractions of an image.
IN_SPACE = sending("boxes_3d", lambda x, y, w, h: [x / 1400, y / 1400, 0, w / 1400, h / 1400, 1, 0])


@pytest.mark.parametrize(
    ("shape", "detectors"),
    [("oriented", {"a": ORIENTED, "b": ORIENTED}), ("box3d", dict.fromkeys("abc", IN_SPACE))],
)
def test_a_sound_site_of_another_shape_lacks_nothing_but_the_setting(tmp_path, shape, detectors):
    findings = Site({"fusion": {"shape": shape}}, **detectors).diagnose(tmp_path).findings
    assert findings == Site().diagnose(tmp_path).findings
    problems = Site(**detectors).diagnose(tmp_path).problems
    assert [f"set `fusion.shape: {shape}`" in each.text for each in problems] == [True] * len(
        detectors
    )


def test_details_are_named_as_data_and_bad_ones_are_a_problem(tmp_path):
    def format(boxes, *columns, **rest):
        attributes = [{"plate\x1b[2J": "B 1"}] * len(boxes)
        return native(
            boxes, *columns, **rest, attributes=attributes, keypoints=np.ones((1, 3)).tolist()
        )

    text = said(Site(a=Detector(format=format)).diagnose(tmp_path))
    assert r"details  'plate\x1b[2J'" in text
    assert "would lose details. The commonest cause: `keypoints` needs one entry" in text
