"""One source sends fractions of the image, and another pixels."""

import pytest

from tests.service.deployment import answers
from tests.service.scraping import metric

PIXELS, FRACTIONS = [[192, 108, 576, 540]], [[0.1, 0.1, 0.3, 0.5]]
HD, TWO = {"width": 1920, "height": 1080}, {"a": 1, "b": 1}


def film(site, frames, a, b):
    for frame in frames:
        for source, fields in ("a", a), ("b", b):
            if fields:
                site.send(source, "cam", frame, **fields)
        site.run(0.03)


@pytest.mark.parametrize(
    ("a", "b", "settings"),
    [
        (HD, {}, {}),
        ({}, HD, {}),
        (HD, {"width": 640, "height": 360}, {}),
        ({}, {}, {"a": {"geometry": {"size": [1920, 1080]}}}),
        ({}, {}, {"b": {"stream_geometry": {"c*": {"size": [1920, 1080]}}}}),
    ],
)
def test_they_give_one_box_wherever_the_size_is_stated(in_memory, a, b, settings):
    site = in_memory(partitions=TWO, sources=settings)
    site.started()
    film(site, range(15), {"boxes": PIXELS, **a}, {"boxes": FRACTIONS, **b})
    film(site, [15], None, {"boxes": FRACTIONS, **b})
    frames = site.wait_for(16)
    assert [frame.detections.support.tolist() for frame in frames] == [[2]] * 15 + [[1]]
    assert all(frame.detections.boxes[0] == pytest.approx(PIXELS[0]) for frame in frames)
    assert site.logs().count("sends fractions of the image") == 1


@pytest.mark.parametrize("form", ["msgpack", "json"])
def test_without_a_size_the_fractions_are_dead_letters_and_the_rest_is_fused(in_memory, form):
    site = in_memory(partitions=TWO, output={"format": form})
    replica = site.started()
    film(site, range(7), {"boxes": PIXELS}, {"boxes": FRACTIONS})
    film(site, [7], None, {"boxes": FRACTIONS})
    *frames, last = site.wait_for(8)
    assert {(f.missing, len(f.detections)) for f in frames} == {(("b",), 1)}
    assert (last.missing, len(last.detections)) == (("a", "b"), 0)
    assert metric(replica, "dead_letters_total", source="b", reason="no_size") == 8
    assert b"geometry.size" in dict(site.read("dead-letters")[0].headers)["error"]


@pytest.mark.parametrize("sizes", [({}, {}), (HD, {"width": 640, "height": 360})])
def test_sources_that_all_send_fractions_are_fused_in_fractions(in_memory, sizes):
    site = in_memory(partitions=TWO)
    site.started()
    film(site, range(15), *({"boxes": FRACTIONS, **size} for size in sizes))
    for frame in site.wait_for(15):
        assert frame.detections.boxes.tolist() == [pytest.approx(FRACTIONS[0])]


def test_the_guess_can_be_turned_off(in_memory):
    site = in_memory(partitions=TWO, sources={"b": {"geometry": {"normalised": False}}})
    site.started()
    film(site, [0], {"boxes": PIXELS, **HD}, {"boxes": FRACTIONS})
    assert len(site.wait_for(1)[0].detections) == 2


def test_a_tiny_pixel_box_is_not_mistaken_even_after_a_restore(in_memory):
    outputs = []
    for restarted in False, True:
        site, a = in_memory(partitions=TWO), {"boxes": PIXELS, **HD}
        replica = site.started()
        film(site, [0], a, {"boxes": [[0, 0, 1, 1]]})
        film(site, [1], a, {"boxes": PIXELS})
        if restarted:
            replica.stop()
            site.started()
        film(site, [2, 3], a, {"boxes": [[0.2, 0.2, 0.9, 0.9]]})
        outputs.append(site.wait_for(4))
    assert max(frame.detections.boxes.max() for frame in outputs[1]) < 600
    assert answers(outputs[0]) == answers(outputs[1])
    assert "fractions" not in site.logs()
