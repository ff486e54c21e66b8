"""The page in Chromium, served by a replica on the in-memory log."""

import re

import pytest

from tests.live.site import ASTRAY, FROZEN, OBJECTS, SILENT, boxes_at

pytestmark = pytest.mark.xdist_group("chromium")

NUMBERS = "['x', 'y', 'width', 'height'].map(side => e[side].baseVal.value)"


def test_an_operator_sees_which_source_is_wrong_on_which_stream(site, browser):
    site = site()
    browser.open(url := site.serve())

    def until(selector, expected):
        film = lambda: site.film(5, ("door", "hall", "yard"), width=1440, height=810)  # noqa: E731
        browser.until(lambda: browser.each(selector) == expected, film)

    until("#verdicts li", ["No fault on 3 streams"])
    site.faults = {("b", "yard"): ASTRAY, ("c", "hall"): SILENT}
    until("#verdicts li", [f"b {FROZEN} on yard", "c sends nothing in time on hall"])
    until("#name, [data-state=low] :is(.keyed, .badge, output)", ["yard", "b", "frozen", "0.00"])
    assert browser.each("tbody th") == ["yard", "hall", "door"]
    assert browser.each("tbody tr:first-child td") == ["1.00", "frozen", "1.00"]
    until("[data-state=low] .boxes rect", [""] * OBJECTS)
    drawn = sorted(browser.each("[data-state=low] .boxes rect", NUMBERS))
    assert drawn[1] == pytest.approx([50 / 3, 200, 40 / 3, 100 / 3])
    assert browser.each("[data-state=low] .strip .low", "e.getBBox().height") == [1]

    browser.click("tbody tr:nth-child(2) td")
    until("#name, [data-state=missing] :is(.keyed, .veil)", ["hall", "c", "No records in time"])
    until(".fused .boxes rect", [""] * OBJECTS)
    first = browser.each(".fused rect", NUMBERS)
    browser.until(
        lambda: browser.each(".fused rect", NUMBERS) != first, lambda: site.film(1, ("hall",))
    )

    browser.click("#pause")
    paused = browser.each("#frame")
    browser.click("#find")
    browser.call("Input.insertText", text="DO")
    until("tbody th", ["door"])
    assert browser.each("#frame") == paused
    assert browser.complaints == []
    assert all(request.startswith(url) for request in browser.requests)

    site.stop_serving()
    until("#verdicts li", ["No answer from the service. Trying again."])


def test_the_page_names_the_source_that_is_out_of_step_and_blames_no_other(site, browser):
    site = site()
    site.frame = 6000
    site.film(20)
    browser.open(site.serve())

    def film():
        site.faults["c", "cam"] = {"frame": site.frame - 6020, **ASTRAY}
        site.film(1)

    said = ["c sends nothing in time on cam", "c numbers its frames unlike the others on 1 stream"]
    browser.until(lambda: browser.each("#verdicts li") == said, film)


def test_names_stay_text(site, browser):
    name, other = "<script>", '"><img src=x onerror=alert(1)>&stream=#%'
    site = site(name, "b", other)
    site.film(10, (name, other), labels=[name] * OBJECTS)
    site.faults = {(name, name): ASTRAY}
    browser.open(site.serve())

    def until(selector, expected):
        film = lambda: site.film(5, (name, other), labels=[name] * OBJECTS)  # noqa: E731
        browser.until(lambda: set(browser.each(selector)) == expected, film)

    until("#verdicts li", {f"<script> {FROZEN} on <script>"})
    until("#name, [data-state=low] :is(.keyed, text)", {name})
    assert browser.each("thead .keyed") == browser.each("#delays .keyed") == [other, name, "b"]
    browser.click("tbody tr:nth-child(2) a")
    until("#name, [data-state=sound] text", {other, name})
    assert browser.each("script, img", "e.getAttribute('src')") == ["live/main.js"]
    assert browser.complaints == []


def test_a_hidden_tab_costs_the_service_nothing(site, browser):
    site = site()
    browser.open(site.serve())
    browser.until(lambda: browser.each(".fused .boxes rect"), lambda: site.film(1))
    browser.value("void Object.defineProperty(document, 'hidden', { value: true })")
    browser.until(lambda: site.status.sampler is None)


def test_tracks_have_ids_and_trails_and_each_source_its_rhythm_and_what_was_learned(site, browser):
    site = site()
    browser.open(site.serve())
    lone = [600, 500, 700, 700]

    def film():
        frame = site.frame
        wide = [[x1 - 15, y1, x2 + 15, y2] for x1, y1, x2, y2 in boxes_at(frame)]
        slow = {"boxes": [*boxes_at(max(frame - 6, 0)), lone], "scores": [0.9] * (OBJECTS + 1)}
        slow |= {"frame": frame - 6, "labels": ["x"] * OBJECTS + ["fire"]}
        site.faults = {("b", "cam"): {"boxes": wide}}
        site.faults["c", "cam"] = slow if frame > 6 and frame % 5 == 1 else SILENT
        site.film(1, width=1440, height=810)

    for _ in range(200):
        film()
    learned = [
        "Classes: x. Its boxes are of the right size.",
        "Classes: x. Its boxes are 25% too wide.",
        "Classes: fire, x. Its boxes are of the right size.",
    ]
    browser.until(lambda: browser.each(".learned") == learned, film)
    browser.until(lambda: sum(browser.each(".trail", "e.points.length > 2")) >= OBJECTS, film)
    facts = browser.each(".facts")
    assert (facts[1], facts[3]) == (
        "6 boxes · every frame · +0 ms",
        "7 boxes · 1 frame in 5 · +300 ms",
    )
    assert browser.each("#delays .rate") == ["every frame", "every frame", "1 frame in 5"]
    # The scene jumps now and then, and new tracks take some frames to get their ids.
    browser.until(
        lambda: len(set(re.findall(r"x #\d+", str(browser.each("text"))))) == OBJECTS, film
    )
    fire = [pytest.approx([200, 500 / 3, 100 / 3, 200 / 3], abs=1)]
    browser.until(lambda: browser.each(".fused .boxes .carried", NUMBERS) == fire, film)
    assert len(browser.each(".source2 .boxes .carried")) == OBJECTS + 1
    assert browser.each(".source0 .boxes .carried") == []
    [[_, top, _, height]] = browser.each(".source0 .region", NUMBERS)
    assert 100 / 3 <= top < 200 / 3 < top + height <= 300 / 3
    assert browser.complaints == []


@pytest.mark.parametrize(
    ("scale", "units"), [(1, "no size stated"), (1 / 1400, "coordinates 0 to 1")]
)
def test_the_boxes_fill_the_picture_in_any_units(site, browser, scale, units):
    assert_filled(site(), browser, "rect", units, scale)


def assert_filled(site, browser, shape, units, scale=1):
    site.film(1, scale=scale)
    browser.open(site.serve())
    browser.until(
        lambda: len(browser.each(f".boxes {shape}")) == 4 * OBJECTS,
        lambda: site.film(1, scale=scale),
    )
    assert units in browser.each("#frame")[0]
    spans = browser.each(f".boxes {shape}", "(b => [b.x, b.x + b.width])(e.getBBox())")
    left, right = min(spans)[0], max(spans)[1]
    assert left >= 0 and left + 300 < right <= 480
    assert browser.complaints == []
