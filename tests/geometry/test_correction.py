import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from streamfuse.shapes.planes import fit_homography
from streamfuse.wire.decoding import BadRecord
from tests.wire.reading import read, rows

SHIFT = [[2, 0, 100], [0, 2, 0], [0, 0, 1]]
PAIRS = [[0, 0, 100, 0], [10, 0, 120, 0], [10, 10, 120, 20], [0, 10, 100, 20]]


def corrected(box, stated=None, stream="cam", **source):
    size = {"width": stated[0], "height": stated[1]} if stated else {}
    return read({"stream": stream, "frame": 1, "boxes": [box], "scores": [1], **size}, **source)


@pytest.mark.parametrize(
    ("box", "stated", "geometry"),
    [
        ([320, 180, 320, 180], None, {"boxes": "xywh"}),
        ([480, 270, 320, 180], None, {"boxes": "cxcywh"}),
        ([0.25, 0.25, 0.5, 0.5], (1280, 720), {"normalised": True}),
        (
            [0.375, 0.375, 0.25, 0.25],
            None,
            {"normalised": 1, "boxes": "cxcywh", "size": [1280, 720]},
        ),
        ([160, 230, 320, 320], (1280, 720), {"letterbox": [640, 640]}),
        ([160, 230, 320, 320], (640, 640), {"letterbox": [640, 640], "size": [1280, 720]}),
        ([160, 90, 320, 180], (1280, 720), {"letterbox": [640, 640], "padding": "corner"}),
        ([0.25, 230 / 640, 0.5, 0.5], (1280, 720), {"letterbox": [640, 640], "normalised": True}),
        ([110, 90, 270, 180], None, {"homography": SHIFT}),
        ([110, 90, 270, 180], None, {"points": PAIRS}),
        ([55, 45, 135, 90], (320, 240), {"points": PAIRS, "size": [640, 480]}),
    ],
)
def test_each_geometry_gives_the_same_box(box, stated, geometry):
    assert rows(corrected(box, stated, geometry=geometry))[0][:4] == (320, 180, 640, 360)


def test_a_stream_s_geometry_keeps_the_rest_of_its_source_s():
    own = {"gate-*": {"points": PAIRS}, "gate-2": {"boxes": "xyxy"}}
    source = {"geometry": {"boxes": "xywh"}, "stream_geometry": own}
    found = {s: rows(corrected([1, 1, 2, 2], None, s, **source)) for s in ("a", "gate-1", "gate-2")}
    assert [each[0][:4] for each in found.values()] == [
        (1, 1, 3, 3),
        (102, 2, 106, 6),
        (1, 1, 2, 2),
    ]


@pytest.mark.parametrize("box", [[9, 0, 1, 5], [0, 0, 0, 5], [0, 0, None, 5], [0, 0, 1e39, 5]])
def test_an_invalid_box_stays_invalid(box):
    assert np.isnan(rows(corrected(box, geometry={"homography": SHIFT}))[0][0])


def test_fractions_of_an_unknown_size_are_refused():
    with pytest.raises(BadRecord, match=r"geometry\.size"):
        corrected([0, 0, 1, 1], geometry={"normalised": True})


@pytest.mark.parametrize(
    ("geometry", "said"),
    [
        ({"points": PAIRS[:3]}, "four or more"),
        ({"points": [[i, i, i, 2 * i] for i in range(5)]}, "on a line"),
        ({"points": [*PAIRS[:2], [10, 10, 100, 20], [0, 10, 125, 20]]}, "mixed up"),
        ({"points": PAIRS, "homography": SHIFT}, "not both"),
        ({"homography": [[1, 0, 0], [2, 0, 0], [0, 0, 1]]}, "to a line"),
        ({"area": [[0, 0], [4, 0], [1, 1], [0, 4]]}, "convex"),
        ({"area": []}, "three or more"),
    ],
)
def test_a_geometry_that_cannot_be_right_is_refused(geometry, said):
    with pytest.raises(ValidationError, match=said):
        corrected([0, 0, 1, 1], geometry=geometry)


@given(st.integers(0, 10_000), st.integers(4, 12))
def test_a_homography_is_found_again_from_its_points(seed, count):
    random = np.random.default_rng(seed)
    matrix = np.eye(3) + random.normal(0, [[0.1, 0.1, 300], [0.1, 0.1, 300], [5e-5, 5e-5, 0]])
    corners = [[0, 0], [1920, 0], [1920, 1080], [0, 1080]]
    points = np.r_[corners, random.uniform(0, 1000, (count - 4, 2))]
    mapped = np.c_[points, np.ones(count)] @ matrix.T
    fitted = fit_homography(np.c_[points, mapped[:, :2] / mapped[:, 2:]])
    np.testing.assert_allclose(fitted / fitted[2, 2], matrix, atol=1e-6)
