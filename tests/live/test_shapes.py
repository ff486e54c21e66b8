"""In Chromium: what is more than an upright box."""

from math import pi

import numpy as np
import pytest

from streamfuse.details import mask_of_polygons
from streamfuse.service.live.details import brief
from tests.live.site import OBJECTS
from tests.live.test_page import assert_filled

POINTS = "[...e.points].map(point => [point.x, point.y])"


def drawn(site, browser, field, boxes, **size):
    """The points of each fused outline, from left to right."""
    sent = {field: boxes, "boxes": None, "scores": [0.9] * len(boxes), "labels": ["x"] * len(boxes)}
    site.film(1, **sent, **size)  # Compiling the shape must not use up the browser's patience.
    browser.open(site.serve())
    browser.until(
        lambda: len(browser.each(".boxes polygon")) == 4 * len(boxes),
        lambda: site.film(1, **sent, **size),
    )
    assert browser.complaints == []
    return np.array(sorted(browser.each(".fused .boxes polygon", POINTS)))


@pytest.mark.xdist_group("shape-oriented")
def test_an_oriented_box_is_drawn_turned(site, browser):
    site, side = site(fusion={"shape": "oriented"}), 2**0.5
    box = [200, 100, 80 * side, 20 * side, pi / 4]
    [corners] = drawn(site, browser, "oriented_boxes", [box], width=480, height=270)
    assert sorted(corners.round().tolist()) == [[150, 70], [170, 50], [230, 150], [250, 130]]


@pytest.mark.xdist_group("shape-box3d")
def test_3d_boxes_are_drawn_from_above_with_y_up_and_their_heading(site, browser):
    site = site(fusion={"shape": "box3d"})
    boxes = [[-30, -12, 0, 4, 2, 1.5, pi / 2], [-5, 6, 0, 4, 2, 1.5, pi]]
    south, north = outlines = drawn(site, browser, "boxes_3d", boxes, width=1242, height=375)
    assert ((outlines >= 0) & (outlines <= (480, 270))).all()
    assert south[:, 1].min() > north[:, 1].max()
    # The heading runs from the centre to the front.
    headings = np.sign((outlines[:, 2] - outlines[:, 3]).round())
    assert headings.tolist() == [[0, -1], [-1, 0]]
    assert "from above" in browser.each("#frame")[0]


@pytest.mark.xdist_group("shape-floor")
def test_objects_on_a_floor_are_points_that_fill_the_picture(site, browser):
    geometry = {"size": [1920, 1080], "homography": [[0.01, 0, -30], [0, 0.01, 5], [0, 0, 1]]}
    sources = {name: {"geometry": geometry} for name in "abc"}
    assert_filled(site(floor={"radius": 0.3}, sources=sources), browser, "circle", "floor")


@pytest.mark.xdist_group("chromium")
def test_attributes_are_brief_text_and_points_and_masks_lie_on_their_box(site, browser):
    site, plate = site(), "<img src=x onerror=alert(1)>"
    mask = mask_of_polygons([[10, 50, 50, 50, 50, 100, 10, 100]], width=240, height=135)
    nothing = [None] * (OBJECTS - 1)
    details = {
        "attributes": [{"plate": plate, "embedding": [0.123456] * 512}, *[{}] * (OBJECTS - 1)],
        "keypoints": [[[30, 120, 0.9], [0, 0, 0]], *nothing],
        "masks": [{"size": mask.size, "counts": mask.counts}, *nothing],
    }
    site.faults = {("a", "cam"): details}
    browser.open(site.serve())
    browser.until(
        lambda: browser.each(".attributes li"), lambda: site.film(1, width=480, height=270)
    )
    assert browser.each(".attributes li > span") == [f"plate: {plate}", "embedding: 512 values"]
    assert browser.each("img") == browser.complaints == []
    assert "0.1234" not in site.get("/live/frame?stream=cam").text
    assert browser.each(".keypoint", POINTS) == [[[30, 120]] * 2]
    bounds = "(b => [b.x, b.y, b.width, b.height])(e.getBBox())"
    assert browser.each(".mask", bounds) == [[20, 100, 80, 100]]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("x" * 1000, "x" * 39 + "…"),
        (bytes(2048), "2,048 bytes"),
        ({"rgb": [1, 2, 3], "sure": True}, "{rgb: 3 values, sure: true}"),
        ([None, float("nan"), 2**63], "[null, nan, 9223372036854775808]"),
    ],
    ids=["text", "bytes", "nested", "numbers"],
)
def test_any_attribute_becomes_a_few_words(value, text):
    assert brief(value) == text
