"""Wrong set-ups for which there is a setting: the cause is named, and the advice works."""

import numpy as np
import pytest

from streamfuse.core.errors import InputError
from tests.doctor.sites import (
    HD,
    Detector,
    Site,
    deepstream,
    dlstreamer,
    following,
    roboflow,
    said,
    share_whole,
    ultralytics,
    walkers,
)

TWO = "cam1", "cam2"
UNSIZED = None, None
BY_TIME = {"alignment": {"match": "time", "fps": 30}}


def b(**settings):
    return {"sources": {"b": settings}}


def nothing(*_):
    return None


def xywh(boxes, _):
    return np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]


def centred(boxes, _):
    return np.c_[(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]


def halved(boxes, _):
    return boxes / 2


def fractions(boxes, _):
    return boxes / (HD * 2)


def letterboxed(boxes, _):
    return boxes / 3 + (0, 140, 0, 140)


def small_second(boxes, camera):
    return boxes / (3 if camera == "cam2" else 1)


# Each is a site, words of its first problem, and all the settings that its problems advise.
WRONG = {
    "deepstream read as ours": (
        Site(b=Detector(deepstream, key=nothing, partitions=3)),
        "'b' are in the format deepstream, not streamfuse",
        b(format="deepstream"),
    ),
    "roboflow read as ultralytics, which finds no boxes in it": (
        Site(b(format="ultralytics"), b=Detector(roboflow)),
        "in the format roboflow, not ultralytics",
        b(format="roboflow"),
    ),
    "ours read as dlstreamer, which takes any map": (
        Site({**b(format="dlstreamer"), "alignment": {"fps": 30}}),
        "in the format streamfuse, not dlstreamer",
        b(format="streamfuse"),
    ),
    "stream and frame in the key": (
        Site(
            b(format="ultralytics"),
            TWO,
            b=Detector(ultralytics, key=lambda camera, frame: f"{camera}:{frame}"),
        ),
        "have their frame id in their key",
        b(frame_from="key"),
    ),
    "stream and frame in headers of other names": (
        Site(
            b(format="ultralytics"),
            TWO,
            b=Detector(
                ultralytics,
                key=nothing,
                headers=lambda camera, frame, ns: {"at": ns, "camera": camera, "seq": frame},
            ),
        ),
        "their stream in the header 'camera', and have their frame id in the header 'seq'",
        b(stream_from="header:camera", frame_from="header:seq"),
    ),
    "no stream anywhere": (
        Site(b=Detector(stream=nothing, key=nothing)),
        "name no stream",
        b(stream="cam1"),
    ),
    "no frame id": (
        Site(b=Detector(frame=nothing, jitter=0.004)),
        "have no frame id, so they must be matched by time",
        {"sources": {name: {"match": "time"} for name in "abc"}, "alignment": {"fps": 30}},
    ),
    "no fps": (
        Site(b(format="dlstreamer"), b=Detector(dlstreamer, jitter=0.005)),
        "runs at 30 frames a second",
        {"alignment": {"fps": 30}},
    ),
    "a wrong fps": (
        Site({"alignment": {"match": "time", "fps": 10}}),
        "runs at 30 frames a second, not 10",
        {"alignment": {"fps": 30}},
    ),
    "running time among times of day": (
        Site(b(format="dlstreamer") | BY_TIME, b=Detector(dlstreamer)),
        "its pipeline's running time",
        b(time_from="wall"),
    ),
    "a fast clock": (
        Site(BY_TIME, a=Detector(clock=300.1)),
        "The clock of 'a' is 300.1s ahead",
        {"sources": {"a": {"clock_offset": "-300.1s"}}},
    ),
    "a clock that is a few frames slow": (
        Site(BY_TIME, b=Detector(clock=-0.25)),
        "The clock of 'b' is 250ms behind",
        b(clock_offset="250ms"),
    ),
    "ids far ahead": (
        Site(cameras=TWO, a=Detector(frame=lambda frame, _: frame + 1000)),
        "ids of 'a' are 1,000 ahead",
        {"sources": {"a": {"frame_offset": -1000}}},
    ),
    "ids a little behind, and no times": (
        Site(b=Detector(frame=lambda frame, _: frame - 7, clock=None)),
        "ids of 'b' are 7 behind",
        b(frame_offset=7),
    ),
    "ids that differ on each camera": (
        Site(None, TWO, b=Detector(frame=lambda n, camera: n + 500 * int(camera[-1])), c=None),
        "as when pipelines count frames apart",
        {"sources": {name: {"match": "time"} for name in "ab"}, "alignment": {"fps": 30}},
    ),
    "frames out of order": (
        Site(b=Detector(delay=lambda frame: 0.1 if frame % 3 == 1 else 0.02)),
        "out of order, by up to 2",
        b(reorder=2),
    ),
    "a detector that is slow at times": (
        Site(b=Detector(delay=lambda frame: max(0.42 - frame % 30 / 30, 0.02))),
        "23% of the records of 'b' come after the timeout of 200ms",
        {"alignment": {"timeout": "550ms"}},
    ),
    "streams spelt otherwise": (
        Site(cameras=TWO, b=Detector(stream=lambda camera: f"Cam-0{camera[-1]}")),
        "says 'Cam-01', 'Cam-02' where other sources say 'cam1', 'cam2'",
        b(stream_aliases={"Cam-01": "cam1", "Cam-02": "cam2"}),
    ),
    "streams that only their boxes tell apart": (
        Site(cameras=TWO, b=Detector(stream={"cam1": "yard", "cam2": "dock"}.get)),
        "says 'dock', 'yard' where other sources say 'cam2', 'cam1'",
        b(stream_aliases={"dock": "cam2", "yard": "cam1"}),
    ),
    "a camera that one does not watch": (
        Site(cameras=TWO, b=Detector(sends=lambda _, camera: camera == "cam1")),
        "'b' sent nothing on 'cam2'",
        b(streams=["cam1"]),
    ),
    "x, y, width, height": (
        Site(b=Detector(boxes=xywh)),
        "look like x, y, width, height",
        b(geometry={"boxes": "xywh"}),
    ),
    "centres": (
        Site(b=Detector(boxes=centred)),
        "look like centre, width, height",
        b(geometry={"boxes": "cxcywh"}),
    ),
    "corners read as sides": (
        Site({"sources": {"a": {"geometry": {"boxes": "xywh"}}}}, c=None),
        "look like corners rather than x, y, width, height",
        {"sources": {"a": {"geometry": {"boxes": "xyxy"}}}},
    ),
    "fractions that are said to be pixels": (
        Site(b(geometry={"normalised": False}), b=Detector(boxes=fractions, size=UNSIZED)),
        "look like fractions of the image",
        b(geometry={"normalised": True, "size": [1920, 1080]}),
    ),
    "half the size, unstated": (
        Site(b=Detector(boxes=halved, size=UNSIZED)),
        "those of a 960 x 540 image",
        b(geometry={"size": [960, 540]}),
    ),
    "half the size, and nobody states one": (
        Site(a=Detector(size=UNSIZED), b=Detector(boxes=halved, size=UNSIZED), c=None),
        "'a' states no image size",
        {
            "sources": {
                "a": {"geometry": {"size": [1920, 1080]}},
                "b": {"geometry": {"size": [960, 540]}},
            }
        },
    ),
    "a letterbox": (
        Site(b=Detector(boxes=letterboxed)),
        "those of a 640 x 640 letterbox",
        b(geometry={"letterbox": [640, 640]}),
    ),
    "one size for cameras of two": (
        Site(
            cameras=TWO,
            a=Detector(boxes=small_second, size={"cam1": HD, "cam2": (640, 360)}.get),
            b=Detector(size=UNSIZED),
            c=None,
        ),
        "those of a 1920 x 1080 image",
        b(geometry={"size": [1920, 1080]}),
    ),
    "another word": (
        Site(b=Detector(labels={"person": "pedestrian"})),
        "says 'pedestrian' for what is otherwise called 'person'",
        b(aliases={"pedestrian": "person"}),
    ),
    "ids among names": (
        Site(b=Detector(labels={"person": 0, "car": 2})),
        "says '0', '2' for what is otherwise called 'person', 'car'",
        b(names={0: "person", 2: "car"}),
    ),
    "hashes that differ, though said to be copartitioned": (
        Site(
            {"kafka": {"copartitioned": True}},
            TWO,
            a=Detector(partitions=3),
            b=Detector(partitions=3, key=nothing),
            c=None,
        ),
        "`kafka.copartitioned` is not safe: 'b' writes to partition",
        {"kafka": {"copartitioned": False}},
    ),
    "several faults at once": (
        Site(
            b=Detector(
                deepstream,
                boxes=halved,
                labels={"person": "human"},
                stream=str.upper,
                frame=lambda frame, _: frame + 90,
                step=2,
            )
        ),
        "in the format deepstream",
        b(
            format="deepstream",
            stream_aliases={"CAM1": "cam1"},
            geometry={"size": [960, 540]},
            frame_offset=-90,
            aliases={"human": "person"},
        ),
    ),
}


def advised(diagnosis):
    text = said(diagnosis)
    return following(text[text.index("\nProblems\n") :], {})


@pytest.mark.parametrize(("site", "cause", "advice"), WRONG.values(), ids=WRONG)
def test_the_cause_is_named_and_the_advice_gives_whole_frames(tmp_path, site, cause, advice):
    diagnosis = site.diagnose(tmp_path)
    assert cause in diagnosis.problems[0].text
    assert advised(diagnosis) == advice

    try:
        before = share_whole(site, site.fused(tmp_path, site.settings))
    except InputError as refusal:
        assert "needs alignment.fps" in str(refusal)
        before = 0
    mended = following(said(diagnosis), site.settings)
    # The service finds some offsets by itself, but not from the first frame.
    assert share_whole(site, site.fused(tmp_path, mended)) > max(0.97, before)
    assert not site.diagnose(tmp_path, mended).problems


def test_a_source_that_is_silent_on_empty_frames_is_no_longer_missing_from_them(tmp_path):
    def rare(camera, frame):
        return [column[:1] for column in walkers(camera, frame)]

    site = Site(b=Detector(sees=rare, sends=lambda frame, _: frame % 50 < 30))
    diagnosis = site.diagnose(tmp_path)
    assert "seems to send nothing when it sees nothing" in diagnosis.problems[0].text
    assert advised(diagnosis) == b(silence="empty")
    before = site.fused(tmp_path, site.settings)
    after = site.fused(tmp_path, following(said(diagnosis), site.settings))
    assert [sum(bool(frame.missing) for frame in each) for each in (before, after)] == [60, 0]


@pytest.mark.parametrize(
    ("site", "stride"),
    [
        (Site(b=Detector(step=3)), 3),
        (Site(BY_TIME, b=Detector(step=1.2, jitter=0.002)), 1.2),
        (Site(b(stride=3), b=Detector(delay=0.05)), 1),
    ],
)
def test_a_stride_is_offered_as_a_hint(tmp_path, site, stride):
    diagnosis = site.diagnose(tmp_path)
    assert (diagnosis.problems, following(said(diagnosis), {})) == ([], b(stride=stride))
    assert share_whole(site, site.fused(tmp_path, following(said(diagnosis), site.settings))) > 0.97


@pytest.mark.parametrize("stamped", [None, "on capture", "on sending"])
@pytest.mark.parametrize(("step", "delay"), [(5, 0.42), (1, 2), (30, 1)])
def test_a_steadily_late_source_is_no_problem_and_is_given_no_offset(
    tmp_path, step, delay, stamped
):
    clock = stamped and delay * (stamped == "on sending")
    diagnosis = Site(frames=300, b=Detector(step=step, delay=delay, clock=clock)).diagnose(tmp_path)
    assert not diagnosis.problems
    assert "_offset" not in said(diagnosis)
    assert "frames do not wait for it" in said(diagnosis) or step == 30


def test_percentages_are_fused_as_the_others_scores_are(tmp_path):
    site = Site(b=Detector(scores=lambda scores: 100 * scores))
    diagnosis = site.diagnose(tmp_path)
    assert "run from 60 to 90, like percentages" in diagnosis.problems[0].text
    frames = site.fused(tmp_path, following(said(diagnosis), site.settings))
    assert frames[-1].detections.scores.tolist() == pytest.approx([0.9, 0.8, 0.7, 0.6], abs=0.03)


def test_a_detector_too_many_frames_late_to_be_held_gets_a_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.doctor.sites.FPS", 50)
    [problem] = Site(frames=400, b=Detector(delay=4.02)).diagnose(tmp_path).problems
    assert "That is over 150 frames" in problem.text
    assert problem.changes == {("alignment", "timeout"): 5.05}
