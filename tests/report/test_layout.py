"""The page on a phone and on paper, in Chromium, with long names and large counts."""

import base64
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from streamfuse.tools.compare import recipe, render
from tests.conftest import unavailable
from tests.live.conftest import browser  # noqa: F401
from tests.report.test_video import comparison

pytestmark = pytest.mark.xdist_group("report layout")

LONG = "warehouse_rotterdam_loading_dock_yolov8x_finetuned_2026_"
A4 = {"paperWidth": 8.27, "paperHeight": 11.69}
# The box around an element's text, which may reach beyond the element.
TEXT_BOX = "(r => (r.selectNodeContents(e), r.getBoundingClientRect().toJSON()))(new Range())"


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):  # noqa: F811
    def longer(entry):
        false = {kind: 4267 + count for kind, count in entry.mistakes.false.items()}
        return replace(entry, name=LONG + entry.name, mistakes=replace(entry.mistakes, false=false))

    short = comparison()
    by_source = {
        field: {LONG + name: value for name, value in getattr(short, field).items()}
        for field in ("without", "alone", "strides")
    }
    named = replace(short, sources=list(map(longer, short.sources)), **by_source)
    named.sample.untested |= {name: set() for name in named.alone}
    path = tmp_path_factory.mktemp("report") / "report.html"
    steps = recipe({"source": [f"{LONG}={LONG}.json"]}, {}, {}, 0.5)
    path.write_text(render(named, [LONG * 2], steps), encoding="utf-8")
    browser.open(path.as_uri())
    browser.until(lambda: browser.value("document.readyState == 'complete' && !!document.title"))
    return browser


@pytest.mark.parametrize("width", [390, 768])
def test_every_name_and_figure_is_in_view_on_a_narrow_screen(page, width):
    page.resize(width, 800)
    page.each("details", "e.open = true")
    boxes = page.each("th, td, p, pre, strong, figcaption", TEXT_BOX)
    cells = page.each("td:not(:has(.bar))", "e.scrollWidth - e.clientWidth")
    page.each("details", "e.open = false")
    assert len(cells) > 200
    assert not any(cells)
    assert max(box["right"] for box in boxes) <= page.value("document.body.clientWidth")


def test_each_figure_stands_under_its_heading_on_a_phone(page):
    page.resize(390, 800)
    main, right = "[aria-label='Sources and methods']", "e.getBoundingClientRect().right"
    headings = page.each(f"{main} thead th:not(:empty)", right)
    assert page.each(f"{main} td:not(:has(.bar))", right) == headings * len(comparison().entries)


def test_every_row_prints_whole_on_a4(page):
    if not shutil.which("pdftotext"):
        unavailable("pdftotext is not on PATH")
    pdf = base64.b64decode(page.call("Page.printToPDF", **A4)["data"])
    text = subprocess.check_output(["pdftotext", "-raw", "-", "-"], input=pdf).decode()
    printed = re.sub(r"\s", "", text)
    rows = page.each("tbody tr")
    assert any("4,2" in row for row in rows)
    assert [row for row in rows if re.sub(r"\s", "", row) not in printed] == []
