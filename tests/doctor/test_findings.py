"""Healthy sites, faults that no setting mends, and input that is odd."""

from dataclasses import replace
from functools import cache
from zlib import crc32

import numpy as np
import pytest

from streamfuse.tools.doctor.samples import TopicSample
from tests.doctor.sites import (
    FPS,
    HD,
    Detector,
    Site,
    deepstream,
    dlstreamer,
    following,
    roboflow,
    said,
    walkers,
)
from tests.doctor.test_advice import (
    BY_TIME,
    TWO,
    UNSIZED,
    advised,
    b,
    fractions,
    halved,
    nothing,
    xywh,
)
from tests.fitting.models import scene_model


def still(camera, _):
    return walkers(camera, 0)


def blind(*_):
    return np.zeros((0, 4)), np.zeros(0), ()


def lossy(frame, _):
    return crc32(str(frame).encode()) % 10 > 0


FLOOR = {"floor": {"radius": 0.1}}


def mapped(scale, across=0, down=0):
    return {"size": [*HD], "homography": [[scale, 0, across], [0, scale, down], [0, 0, 1]]}


def two_cameras(first, second):
    return {"sources": {"a": {"geometry": first}, "b": {"geometry": second}}}


def everyone(**habits):
    return {name: Detector(**habits) for name in "abc"}


HEALTHY = {
    "plain": Site(cameras=TWO),
    "one source": Site(b=None, c=None),
    "three formats": Site(
        {
            "sources": {
                "a": {"format": "deepstream"},
                "b": {"format": "dlstreamer"},
                "c": {"format": "roboflow"},
            },
            "alignment": {"fps": 30},
        },
        a=Detector(deepstream, key=nothing, partitions=3),
        b=Detector(dlstreamer, jitter=0.005, key=nothing),
        c=Detector(roboflow, boxes=halved, size=(960, 540)),
    ),
    "by time, with jitter": Site(BY_TIME, **everyone(jitter=0.005, frame=nothing)),
    "a still scene and a slow detector": Site(
        {"alignment": {"timeout": "1s"}},
        a=Detector(sees=still, clock=None),
        b=Detector(sees=still, clock=None, delay=0.7),
        c=None,
    ),
    "a time that is set on sending": Site(b=Detector(clock=0.15, delay=0.15)),
    "a wrong clock that nothing goes by": Site(b=Detector(clock=3600)),
    "an empty scene": Site(**everyone(sees=blind)),
    "all in fractions": Site(**everyone(boxes=fractions, size=UNSIZED)),
    "all at one stride": Site(**everyone(step=5)),
    "a few frames": Site(frames=3),
    "some frames lost": Site(b=Detector(sends=lossy)),
    "a restart": Site(**everyone(frame=lambda frame, _: frame % 380)),
    "margins": Site(b=Detector(scores=lambda scores: 10 * scores - 6.5)),
    "a muted source that sends nonsense": Site(b(muted=True), b=Detector(lambda *_, **__: b"?")),
    "cameras on a floor": Site(
        FLOOR | two_cameras(mapped(0.01), mapped(0.02)), b=Detector(boxes=halved), c=None
    ),
    "cameras that share no floor": Site(
        FLOOR | two_cameras(mapped(0.01), mapped(0.01, 30)), c=None
    ),
    "a second camera": Site(b(geometry=mapped(2)), b=Detector(boxes=halved)),
}


@pytest.mark.parametrize("site", HEALTHY.values(), ids=HEALTHY)
def test_nothing_is_wrong_with_a_healthy_site(tmp_path, site):
    assert said(site.diagnose(tmp_path)).endswith("\nNothing is wrong.")


def test_each_source_is_described(tmp_path):
    site = Site(b(stride=2), TWO, b=Detector(step=2, delay=0.1, key=nothing, partitions=2))
    assert said(site.diagnose(tmp_path)).split("\n\n")[1].splitlines() == [
        "Source 'b': topic test.b, 2 partitions",
        "  records  150 in the format streamfuse, matched by frame id",
        "  streams  'cam1', 'cam2'",
        "  rate     15 records a second on a stream, a stride of 2",
        "  delay    80ms after the first source, 99% within 80ms; a timeout of 150ms fits",
        "  keys     none",
        "  boxes    4.0 a record, in an image of 1920 x 1080",
        "  scores   0.6 to 0.9",
        "  labels   'person', 'car'",
    ]


UNMENDABLE = {
    "a mistyped topic": (Site(b(topic="test.bb")), "does not exist, or this user may not"),
    "an empty topic": (Site(b=Detector(sends=nothing)), "test.b of 'b' is empty"),
    "a stale topic": (Site(b=Detector(delay=-7200)), "its newest record is 2 hours old"),
    "no known format": (Site(b=Detector(lambda *_, **__: b'{"t": 21}')), "none of the formats"),
    "too few scores": (
        Site(b=Detector(scores=lambda scores: scores[:3])),
        "partition 0, offset 149 has the commonest cause: 4 boxes but 3 scores",
    ),
    "no stream, among several": (
        Site(cameras=TWO, b=Detector(stream=nothing, key=nothing)),
        "no stream in its value, key or header",
    ),
    "two cameras of one name": (
        Site(cameras=TWO, **everyone(stream=lambda _: "cam")),
        "Do several cameras have one name",
    ),
    "no stream covered": (Site(b(streams=["dock*"])), "so it has no records"),
    "a misspelt camera on a shared topic": (
        Site(
            {
                "sources": {
                    "a": {"stream_aliases": {"cam1": "hall"}},
                    "b": {"topic": "test.a", "stream_aliases": {"cam_2": "hall"}},
                }
            },
            TWO,
            c=None,
        ),
        "The topic of 'b' has 'cam2'",
    ),
    "a misspelt stream in stream_geometry": (
        Site(b(stream_geometry={"cam_1": {"size": [*HD]}})),
        "has 'cam_1', which fits no stream in the sample. Is 'cam1' meant?",
    ),
    "a wrong homography": (
        Site(b(geometry=mapped(1, across=300))),
        "the boxes of 'b' seldom lie on another source's on 'cam1'",
    ),
    "a mirrored floor": (
        Site(FLOOR | two_cameras(mapped(0.01), mapped(-0.01, 19.2, 10.8)), c=None),
        "the boxes of 'a', 'b' seldom lie",
    ),
    "no floor": (
        Site(two_cameras(mapped(0.01), mapped(0.01, 3)), c=None),
        "If they lead to a floor, set `floor.radius`",
    ),
    "far behind": (
        Site(frames=450, b=Detector(delay=8, sends=lambda frame, _: frame < 210)),
        "'b' is 8000ms behind the other sources",
    ),
    "labels that nobody sends": (
        Site({"fusion": {"labels": ["forklift"]}}),
        "No source said any of `fusion.labels` ('forklift')",
    ),
    "ids of things that only it sees": (
        Site(b=Detector(sees=lambda *at: (walkers(*at)[0][:1] / 9, np.ones(1), [5]))),
        "sends label ids ('5') where others send names",
    ),
}


@pytest.mark.parametrize(("site", "cause"), UNMENDABLE.values(), ids=UNMENDABLE)
def test_a_fault_that_no_setting_mends_is_named(tmp_path, site, cause):
    problems = site.diagnose(tmp_path).problems
    assert any(cause in problem.text for problem in problems), problems
    assert not any(problem.changes for problem in problems)


@pytest.mark.parametrize(("start", "problems"), [("latest", 3), ("earliest", 0)])
def test_old_topics_are_a_problem_unless_they_are_to_be_read(tmp_path, start, problems):
    site = Site({"kafka": {"start": start}})
    site.now_ms += 86_400_000
    diagnosis = site.diagnose(tmp_path)
    assert said(diagnosis).count("is stale") == 3
    assert len(diagnosis.problems) == problems


def test_a_producer_whose_clock_is_slow_is_neither_stale_nor_makes_others_late(tmp_path):
    site = Site(b=Detector(delay=-300))
    sample = site.sample()
    topics = {**sample.topics, "test.b": replace(sample.topics["test.b"], growing=True)}
    diagnosis = site.diagnose(tmp_path, sample=replace(sample, topics=topics))
    assert not diagnosis.problems
    assert "LogAppendTime" in said(diagnosis)


def test_the_bursts_of_a_replay_at_full_speed_are_no_delays(tmp_path):
    def bursts(first):
        return Detector(delay=lambda frame: first + 0.1 * (frame >= 75) - frame / FPS, clock=None)

    diagnosis = Site(a=bursts(0), b=bursts(0.3), c=None).diagnose(tmp_path)
    assert not diagnosis.problems
    assert "'cam1' were sent faster than a camera runs" in said(diagnosis)
    assert "  delay" not in said(diagnosis)


def test_holes_where_one_partition_s_sample_begins_later_are_no_skipped_frames(tmp_path):
    site = Site(b=Detector(key=nothing, partitions=2))
    sample = site.sample()
    whole, cut = sample.topics["test.b"].entries[0], sample.topics["test.b"].entries[1][50:]
    topics = {**sample.topics, "test.b": TopicSample({0: whole, 1: cut}, cut[0].timestamp)}
    text = said(site.diagnose(tmp_path, sample=replace(sample, topics=topics)))
    assert "skips" not in text
    assert text.count("a stride of 1\n") == 3


@pytest.mark.parametrize(
    ("other", "verdict"),
    [
        (Detector(partitions=4), "`kafka.copartitioned: true` is safe"),
        (Detector(partitions=3), "off: it needs equal partition counts, but test.a has 4"),
        (Detector(partitions=4, hash=crc32), "off: 'b' writes to partition"),
    ],
)
def test_it_says_whether_copartitioned_is_safe(tmp_path, other, verdict):
    site = Site(cameras=(*TWO, "cam3"), frames=30, a=Detector(partitions=4), b=other, c=None)
    diagnosis = site.diagnose(tmp_path)
    assert verdict in said(diagnosis)
    assert not diagnosis.problems


def test_a_source_or_scores_that_the_model_does_not_know(tmp_path):
    scene_model().save(tmp_path / "model.json")
    site = Site({"model": "model.json"}, b=Detector(scores=lambda s: 100 * s), c=None, d=Detector())
    problems = " ".join(problem.text for problem in site.diagnose(tmp_path).problems)
    assert (
        "does not know 'd', so its scores are not calibrated. If it is the model's 'c'" in problems
    )
    assert "'b' run from 60 to 90, but the model was fitted on" in problems
    assert "'a' run from" not in problems


def test_a_lone_source_s_sides_are_noticed(tmp_path):
    diagnosis = Site(a=None, b=Detector(boxes=xywh), c=None).diagnose(tmp_path)
    assert advised(diagnosis) == b(geometry={"boxes": "xywh"})
    assert "If x and y are the centre, write cxcywh" in said(diagnosis)


def test_wild_numbers_upset_nothing(tmp_path):
    def wild(boxes, _):
        boxes[0] = np.nan, np.inf, -1e30, 3e38
        return boxes

    site = Site(b=Detector(boxes=wild, scores=lambda scores: scores * [np.nan, 1, 1, 1]))
    with np.errstate(all="raise"):
        assert not site.diagnose(tmp_path).problems


@pytest.mark.parametrize("name", ["\x1b[2J\u202e[b]x", "no", "007", "a: b\n#c", "Überweg", "null"])
def test_names_stay_text(tmp_path, name):
    site = Site(b=Detector(stream=lambda _: name, labels={"person": name}), frames=30)
    text = said(site.diagnose(tmp_path))
    assert text.replace("\n", "").isprintable()
    assert following(text, {}) == b(stream_aliases={name: "cam1"}, aliases={name: "person"})


URL = "rtsp://admin:hunter2-hunter2-hunter2-hunter2@10.0.0.5/main?token=hunter2"


@pytest.mark.parametrize(
    "site",
    [
        Site(b=Detector(stream=lambda _: URL)),
        Site(b(frame_from="key"), b=Detector(frame=nothing, key=lambda *_: URL + "x", clock=None)),
        Site(b(frame_from="header:url", match="id"), b=Detector(headers=lambda *_: {"url": URL})),
        Site(b=Detector(stream=nothing, key=nothing, headers=lambda *_: {"auth": "hunter2"})),
    ],
)
def test_a_camera_s_password_is_never_shown(tmp_path, site):
    diagnosis = site.diagnose(tmp_path)
    assert diagnosis.problems
    assert "hunter2" not in said(diagnosis)


@cache
def mot17(data, source):
    rows = {
        path.stem: np.loadtxt(path, delimiter=",", usecols=range(7))
        for path in (data / "mot17/fit" / source).iterdir()
    }

    def sees(camera, frame):
        found = rows[camera][rows[camera][:, 0] == frame + 1]
        boxes = np.c_[found[:, 2:4], found[:, 2:4] + found[:, 4:6]]
        return boxes, found[:, 6], ["person"] * len(found)

    return sees


def real_site(data, **faults):
    """The detector a is DPM, b Faster R-CNN and c SDP. None gives a time."""
    sizes = {"MOT17-02": HD, "MOT17-05": (640, 480), "MOT17-10": HD}
    detectors = {
        name: Detector(
            **{"size": sizes.get, **faults.get(name, {})},
            sees=mot17(data, source),
            noise=0,
            clock=None,
        )
        for name, source in zip("abc", ("dpm", "frcnn", "sdp"), strict=True)
    }
    return Site(cameras=tuple(sizes), frames=330, **detectors)


def test_nothing_is_wrong_with_real_detections(tmp_path, data):
    diagnosis = real_site(data).diagnose(tmp_path)
    assert not diagnosis.problems
    assert following(said(diagnosis), {}) == {"sources": {"a": {"scores": "unbounded"}}}


def test_faults_are_found_exactly_in_real_detections(tmp_path, data):
    site = real_site(
        data,
        a={"boxes": xywh, "labels": {"person": 1}},
        b={"boxes": halved, "size": UNSIZED, "frame": lambda frame, _: frame + 40},
    )
    halves = {"MOT17-02": [960, 540], "MOT17-10": [960, 540], "MOT17-05": [320, 240]}
    assert advised(site.diagnose(tmp_path))["sources"] == {
        "a": {"geometry": {"boxes": "xywh"}, "names": {1: "person"}},
        "b": {
            "stream_geometry": {s: {"size": size} for s, size in halves.items()},
            "frame_offset": -40,
        },
    }


@pytest.mark.parametrize(
    ("query", "told"), [("channel", "'rtsp://nvr/c?channel=cam2'"), ("token", "only in secrets")]
)
def test_two_cameras_under_one_alias_are_found(tmp_path, query, told):
    sends = Detector(stream=lambda camera: f"rtsp://u:hunter2@nvr/c?{query}={camera}")
    site = Site(b(stream_aliases={"rtsp://nvr/c": "cam1"}), b=sends, cameras=["cam1", "cam2"])
    text = " ".join(said(site.diagnose(tmp_path)).split())
    assert f"{told} at the same time, and all become 'cam1'" in text
    assert "hunter2" not in text
