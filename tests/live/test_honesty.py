"""In Chromium: the page never looks better than things are, and never worse."""

import re
import socket
import time
import unicodedata

import pytest

from streamfuse.service.status import Failure
from tests.live.site import ASTRAY, FROZEN, OBJECTS, SILENT
from tests.service.deployment import Deployment
from tests.service.on_kafka import Process

pytestmark = pytest.mark.xdist_group("chromium")

HEADLINE = "#verdicts li"
DIMMED = "Number(getComputedStyle(e).opacity) < 1"


def waiter(browser, meanwhile):
    def until(selector, expected):
        browser.until(lambda: browser.each(selector) == expected, meanwhile)

    return until


def test_a_camera_that_died_unseen_is_named_and_stays_a_fault_until_dismissed(site, browser):
    site = site(alignment={"forget_after": "6s"})
    site.film(30, ("door", "hall", "yard"))
    site.tick(900)
    site.film(180, ("door",))
    assert site.status.gauges["streams"] == {(): 1}
    browser.open(site.serve())
    until = waiter(browser, lambda: site.film(5, ("door",)))
    until(HEADLINE, ["No frames from hall, yard Dismiss all"])
    browser.type("#find", "yard")
    until("tbody tr > *", ["yard", "no frame for 15 min"])
    browser.click("tbody a")
    until("#notice", ["Not live: no frame for 15 min."])
    browser.click("#dismiss")
    until(HEADLINE, ["No frames from hall Dismiss"])
    browser.click("#verdicts button")
    until(HEADLINE, ["No fault on 1 stream"])
    browser.until(lambda: site.status.gauges["quiet_streams"] == {(): 0}, lambda: site.run(0.5))
    assert browser.complaints == []


def test_an_outage_of_kafka_is_told_with_its_start_and_nothing_looks_live(site, browser):
    site = site()
    browser.open(site.serve())
    waiter(browser, lambda: site.film(5))(HEADLINE, ["No fault on 1 stream"])

    def says(pattern):
        browser.until(lambda: re.fullmatch(pattern, "".join(browser.each(HEADLINE))))

    site.status.answered = since = time.time() - 200
    clock = browser.value(f"new Date({1000 * since}).toLocaleTimeString()")
    says(rf"Cannot reach Kafka since .*{clock} \(3 min\)\.it has stopped answering")
    site.cut_connections()
    site.status.failure = Failure("no answer", refused=False)
    says(rf"Cannot reach Kafka since .*{clock} \(3 min\)\.no answer")
    assert browser.each("#notice") == ["Not live: this is the last that was known."]
    assert all(browser.each("aside, .picture", DIMMED))
    waiter(browser, lambda: site.film(5))(f"{HEADLINE}, #notice", ["No fault on 1 stream", ""])


def test_a_backlog_says_how_far_behind_it_is(site, browser):
    site = site()
    site.film(5)
    site.replica.stall()
    site.film(400)
    site.tick(600)
    site.replica.resume()
    site.fetch_size = lambda tp: 1
    browser.open(site.serve())

    def read_a_little():
        site.tick(0.5)
        site.replica.advance(turns=2)

    def says():
        return re.match(
            r"1\d min behind, with a backlog of [\d,]+ r", "".join(browser.each(HEADLINE))
        )

    browser.until(lambda: says() and browser.each(".fused .boxes rect"), read_a_little)
    assert "Not live: a backlog is being read" in browser.each("#notice")[0]
    site.fetch_size = lambda tp: 1000
    waiter(browser, lambda: site.film(5))(f"{HEADLINE}, #notice", ["No fault on 1 stream", ""])


def test_a_camera_with_a_frame_every_ten_seconds_is_steady(site, browser):
    site = site()
    for _ in range(2):
        site.film(1)
        site.run(10)
    browser.open(site.serve())
    browser.until(lambda: site.status.sampler)
    site.film(1)
    site.run(9.5)
    waiter(browser, lambda: None)(f"{HEADLINE}, td", ["No fault on 1 stream", *["1.00"] * 3])


def test_a_source_s_unlike_faults_each_have_their_reason(site, browser):
    site, streams = site(), ("door", "yard")
    site.film(40, streams)
    site.faults = {("b", "door"): ASTRAY, ("b", "yard"): {"labels": ["y"] * OBJECTS}}
    site.film(300, streams)
    browser.open(site.serve())
    until = waiter(browser, lambda: site.film(10, streams))
    until(HEADLINE, ["b gives objects the wrong labels on yard", f"b {FROZEN} on door"])
    until("td.low", ["frozen", "wrong labels"])


def test_a_link_that_is_followed_in_a_pause_stays_plainly_paused(site, browser):
    site, streams = site(), ("door", "yard")
    site.faults = {("c", "yard"): SILENT}
    browser.open(f"{site.serve()}#stream=door")
    until = waiter(browser, lambda: site.film(5, streams))
    until(f"{HEADLINE}, #name", ["c sends nothing in time on yard", "door"])
    browser.click("#pause")
    browser.click("#verdicts a")
    until("#name, #pause, .fused .boxes rect", ["yard", "Resume", *[""] * OBJECTS])
    shown = browser.each("#frame")
    browser.type("#find", "door")
    until("tbody th", ["door"])
    assert browser.each("#frame") == shown
    assert browser.each("#notice")[0].startswith("Paused at")
    assert all(browser.each(".picture", DIMMED))


def test_the_search_finds_what_looks_the_same_and_takes_any_length(site, browser, caplog):
    cafe = unicodedata.normalize("NFD", "Café")
    site, streams = site(), (cafe, "cam 12")
    browser.open(site.serve())
    until = waiter(browser, lambda: site.film(2, streams))
    until("tbody th", [cafe, "cam 12"])
    for text, found in ("cam\u00a012 \u200b", ["cam 12"]), ("CAFÉ", [cafe]), ("𠮷漢" * 500, []):
        browser.type("#find", text)
        until("tbody th", found)
    until(
        f"{HEADLINE}, #listed",
        ["No fault on 2 streams", "No match among 2 streams on this replica."],
    )
    assert (browser.complaints, caplog.text.count("Traceback")) == ([], 0)


@pytest.mark.parametrize("width", [390, 1280])
def test_long_names_are_shown_whole_and_nothing_is_cut_off(site, browser, width):
    names = [f"yolov8x-worldwide-finetuned-{number}" for number in range(5)]
    streams = [f"warehouse-rotterdam/loading-dock/camera-{n:02}" for n in range(7)] + ["w" * 256]
    site = site(*names)
    site.faults = {(names[0], streams[6]): SILENT}
    browser.resize(width, 800)
    browser.open(site.serve())
    waiter(browser, lambda: site.film(5, streams))(
        "#name, .badge:not(:empty)", [streams[6], "missing"]
    )
    assert sorted(browser.each("tbody th")) == streams
    spills = "e.scrollWidth > e.clientWidth + 1 || e.getBoundingClientRect().right > innerWidth"
    parts = "html, .scrolls, th, td, td span, li, h2, figcaption, #delays"
    spilling = list(filter(None, browser.each(parts, f"({spills}) && e.outerHTML")))
    browser.resize(1280, 800)
    assert spilling == []


def test_a_process_that_finds_no_broker_says_so(tmp_path, browser):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        replica = Process(Deployment(tmp_path, "test", address, None, {}).write_settings())
        try:
            # It may first have to compile its kernels.
            while not any("cannot reach" in event["message"] for event in replica.events()):
                assert replica.process.poll() is None, replica.log.read_text()
                time.sleep(0.1)
            [port] = [event["http_port"] for event in replica.events() if "http_port" in event]
            browser.open(f"http://127.0.0.1:{port}/")
            said = rf"Cannot reach Kafka since .+ at {address}: Connection refused"
            browser.until(lambda: re.fullmatch(said, "".join(browser.each(HEADLINE))))
        finally:
            replica.kill()
