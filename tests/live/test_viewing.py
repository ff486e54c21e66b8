import pytest

from streamfuse.service.live import picture, sampler, viewing
from tests.live.site import ASTRAY, OBJECTS, SILENT, boxes_at
from tests.service.deployment import answers


def watch(site, view, seconds, streams=("cam",)):
    """The states by stream, in the list's order, after looking for that long."""
    for _ in range(2 * seconds):
        site.film(10, streams)
        rows = view.overview("")["rows"]
    return {row.name: " ".join(row.states) for row in rows}


def test_each_stream_shows_the_method_and_the_roles_of_its_own_entry(site):
    own = {"fusion": {"method": "nms"}, "sources": {"a": {"weight": 0}, "b": {"shadow": True}}}
    site = site(*"abcd", streams={"dock": own})
    view = site.view()
    assert watch(site, view, 2, ("dock", "gate")) == {
        "dock": "unused shadow sound sound",
        "gate": "sound sound sound sound",
    }
    assert view.frame("dock")["about"]["method"] == "nms" != view.frame("gate")["about"]["method"]


def test_low_weights_come_first_then_missing_sources_until_they_recover(site):
    site, streams = site(), ("s1", "s2", "s3", "s10")
    site.film(10, streams)
    view, site.faults = site.view(), {("b", "s10"): ASTRAY}
    watch(site, view, 1, streams)
    site.faults["c", "s3"] = SILENT
    assert list(watch(site, view, 4, streams).items()) == [
        ("s10", "sound low sound"),
        ("s3", "sound sound missing"),
        ("s1", "sound sound sound"),
        ("s2", "sound sound sound"),
    ]
    overview = view.overview("S1")
    assert [row.name for row in overview["rows"]] == ["s10", "s1"]
    assert [(p.state, p.source, p.streams) for p in overview["problems"]] == [
        ("low", 1, ["s10"]),
        ("missing", 2, ["s3"]),
    ]
    assert overview["problems"][0].alarm == "stale"
    site.faults = {}
    assert tuple(watch(site, view, 10, streams)) == streams
    assert view.overview("")["problems"] == []


@pytest.mark.parametrize(
    ("settings", "state"),
    [
        ({"muted": True}, "muted"),
        ({"shadow": True}, "shadow"),
        ({"weight": 0}, "unused"),
        ({"weight": 0.05}, "sound"),
        ({"streams": ["other"]}, "uncovered"),
        ({"stride": 4}, "sound"),
    ],
)
def test_what_the_settings_ask_for_is_no_fault_even_beside_a_real_one(site, settings, state):
    site = site(*"abcd", sources={"a": settings})
    view = site.view()
    assert watch(site, view, 3) == {"cam": f"{state} sound sound sound"}
    site.faults = {("d", "cam"): SILENT}
    assert watch(site, view, 3) == {"cam": f"{state} sound sound missing"}


def test_a_viewer_who_comes_late_still_blames_only_the_source_that_is_due(site):
    site = site(sources={"a": {"streams": ["other"]}})
    site.faults = {("c", "cam"): SILENT}
    site.film(160)
    assert watch(site, site.view(), 1) == {"cam": "uncovered sound missing"}


def test_a_source_with_a_stride_can_be_missing(site):
    site = site(sources={"a": {"stride": 4}})
    view = site.view()
    watch(site, view, 2)
    site.faults = {("a", "cam"): SILENT}
    assert watch(site, view, 10) == {"cam": "missing sound sound"}


def test_a_slow_source_is_sound_and_its_last_record_is_shown(site):
    site = site()
    view = site.view()
    for frame in range(100):
        site.play([frame], sources="ab")
        if frame % 5 == 4:
            site.send("c", "cam", frame - 4)
        site.run(0.1)
        seen, overview = view.frame("cam"), view.overview("")
    assert (seen["row"].states, overview["sources"][2].late) == (["sound"] * 3, False)
    assert [layer.boxes[0][0] for layer in seen["picture"].sources] == [9900, 9901, 9502]


def test_two_sources_that_disagree_are_one_problem_that_names_the_stream(site):
    site = site(*"ab")
    view = site.view()
    watch(site, view, 3)
    for frame in range(site.frame, site.frame + 400):
        site.faults = {("b", "cam"): {"boxes": boxes_at(frame, 0.5)}}
        site.film(1)
    assert [(p.state, p.streams) for p in view.overview("")["problems"]] == [("disputed", ["cam"])]


def test_a_stream_whose_records_make_no_frame_is_a_fault(site):
    site, streams = site(), ("on", "stuck")
    view = site.view()
    watch(site, view, 1, streams)
    site.faults = {(source, "stuck"): {"frame": site.frame - 1} for source in "abc"}
    watch(site, view, 7, streams)
    assert [(p.state, p.streams) for p in view.overview("")["problems"]] == [("stuck", ["stuck"])]


def test_a_producer_s_slow_clock_is_no_backlog(site):
    site = site()
    view = site.view()
    for frame in range(30):
        for source in "abc":
            site.send(source, "cam", frame, stamp=site.now_ms() - 3_600_000)
        site.run(0.1)
        assert view.overview("")["backlog"] is None


def test_a_replica_lists_only_the_streams_that_it_still_owns(site):
    site, streams = site(), [f"s{number}" for number in range(12)]
    view = site.view()
    assert len(watch(site, view, 1, streams)) == 12
    site.started()
    site.until(lambda: site.status.gauges.get("shards") == {(): 3})
    assert (
        len(watch(site, view, 1, streams))
        == len(site.replica.worker.session.engine.aligner.streams)
        < 12
    )


def test_each_source_has_its_delay(site):
    site = site()
    view = site.view()
    view.frame("cam")
    for frame in range(30):
        for source in "abc":
            site.send(source, "cam", frame)
            site.run(0.04)
        overview = view.overview("")
        layers = view.frame("cam")["picture"].sources
    assert [layer.delay for layer in layers] == pytest.approx([0, 40, 80], abs=1)
    assert [source.delay for source in overview["sources"]] == pytest.approx([0, 0.04, 0.08])


def test_the_picture_is_the_published_frame_without_what_cannot_be_drawn(site, monkeypatch):
    site = site()
    view = site.view()
    assert view.frame("cam")["row"] is view.frame("cam")["picture"] is None
    unusable = [[0, 0, float("nan"), 1], [5, 5, 5, 5], *boxes_at(0)[2:]]
    site.faults = {("b", "cam"): {"boxes": unusable}, ("c", "cam"): SILENT}
    site.film(1, ("before", "cam", "after"), width=1280, height=720)
    [published] = [frame for frame in site.wait_for(3) if frame.stream == "cam"]
    seen = view.frame("cam")["picture"]
    assert (seen.frame, seen.size, seen.complete) == ("0", (1280, 720), False)
    assert sorted(seen.fused.boxes) == sorted(published.detections.boxes.tolist())
    a, b, c = seen.sources
    assert (sorted(a.boxes), sorted(b.boxes), c) == (boxes_at(0), boxes_at(0)[2:], None)
    monkeypatch.setattr(picture, "MOST_BOXES", 2)
    best = view.frame("cam")["picture"].sources[0]
    assert (best.count, best.scores) == (OBJECTS, sorted(a.scores, reverse=True)[:2])


def test_work_and_memory_are_bounded_however_many_streams_and_viewers(site, monkeypatch):
    monkeypatch.setattr(sampler, "GLANCES", 100)
    site, streams = site(), [f"s{number}" for number in range(150)]
    view, glanced = site.view(), []
    glance = view.sampler._glance
    monkeypatch.setattr(view.sampler, "_glance", lambda *a: glanced.append(1) or glance(*a))
    for stream in streams:
        view.frame(stream)
    site.film(40, streams)
    overview = view.overview("")
    assert (overview["streams"], len(overview["rows"])) == (150, viewing.MOST_ROWS)
    assert 150 < len(glanced) <= 150 + 2 * 100
    assert list(view.sampler.frames) == streams[-viewing.MOST_WATCHED :]
    site.run(viewing.LINGER)
    view.overview("")
    site.film(1, streams)
    assert view.sampler.frames == {}


def test_looking_changes_no_output_even_if_the_sampler_fails(site, monkeypatch, caplog):
    unseen, seen = site(), site()
    view = seen.view()
    view.frame("cam")
    for each in unseen, seen:
        each.film(10)
    view.frame("cam")
    monkeypatch.setattr(view.sampler, "_glance", None)
    for each in unseen, seen:
        each.film(20)
    assert answers(seen.wait_for(30)) == answers(unseen.wait_for(30))
    assert view.overview("")["failed"]
    assert caplog.text.count("the live page has failed") == 1
