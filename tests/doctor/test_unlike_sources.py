"""Specialists, other words, shared topics and entries of `streams`."""

import pytest

from streamfuse.tools.doctor.samples import TopicSample
from tests.doctor.sites import Detector, Site, following, said, ultralytics, walkers


def only(rows, label=None, moved=(0, 0, 0, 0), when=lambda frame: True):
    def sees(camera, frame):
        boxes, scores, labels = walkers(camera, frame)
        kept = list(rows) if when(frame) else []
        return boxes[kept] + moved, scores[kept], [label or labels[at] for at in kept]

    return Detector(sees=sees)


def far_end(camera, frame):
    boxes, scores, _ = walkers("elsewhere", frame)
    return boxes / 12 + (1700, 0, 1700, 0), scores, ["car"] * 4


SPECIALISTS = {
    "a label on some of the people": only([0], "no-helmet"),
    "a label on everybody at times": only([0, 1], "fallen", when=lambda frame: frame > 110),
    "a part of each person": only([0, 1], "head", moved=(35, 0, -35, -150)),
    "a fire that starts late": only([2], "fire", (300, 0, 400, 0), lambda frame: frame > 100),
    "nothing yet": only([]),
    "one of the others' labels": only([2, 3]),
    "a region of its own": Detector(sees=far_end, noise=0.2),
}


@pytest.mark.parametrize("peers", [{}, {"b": None}], ids=["two peers", "one peer"])
@pytest.mark.parametrize("specialist", SPECIALISTS.values(), ids=SPECIALISTS)
def test_a_specialist_is_no_problem_and_gets_no_setting(tmp_path, specialist, peers):
    diagnosis = Site(c=specialist, **peers).diagnose(tmp_path)
    assert (diagnosis.changes, diagnosis.problems) == ({}, []), said(diagnosis)


def test_a_specialist_that_is_looked_at_first_does_not_rename_the_others(tmp_path):
    assert not Site(a=only([0], "no-helmet"), c=None).diagnose(tmp_path).changes


def test_spellings_of_one_label_need_no_alias(tmp_path):
    spelt = {n: Detector(labels={"car": x}) for n, x in (("a", "Fire truck"), ("b", "fire_truck"))}
    site = Site({"fusion": {"labels": ["FIRE-TRUCK"]}}, c=None, **spelt)
    diagnosis = site.diagnose(tmp_path)
    assert not diagnosis.problems
    assert not any("truck" in finding.text.lower() for finding in diagnosis.findings)


@pytest.mark.parametrize("word", ["pedestrian", 0])
def test_another_word_or_a_bare_id_gets_its_alias(tmp_path, word):
    site = Site(a=only([0, 1]), b=only([0, 1], str(word)), c=None)
    [advice] = following(said(site.diagnose(tmp_path)), {})["sources"].values()
    assert advice in (
        {"names": {0: "person"}},
        {"aliases": {"person": "pedestrian"}},
        {"aliases": {"pedestrian": "person"}},
    )


def test_advice_for_the_streams_of_an_entry_goes_into_that_entry(tmp_path):
    slow = Detector(sends=lambda frame, camera: camera == "gate" or frame % 3 == 0)
    site = Site({"streams": {"dock*": {}, "yard": {}}}, cameras=["dock", "gate"], b=slow)
    text = said(site.diagnose(tmp_path))
    assert following(text, {}) == {"streams": {"dock*": {"sources": {"b": {"stride": 3}}}}}
    assert "'yard' of `streams` is for none" in text
    assert not site.diagnose(tmp_path, following(text, site.settings)).problems


def on_one_topic(site):
    sample = site.sample()
    entries = sorted((e for t in sample.topics.values() for e in t.all), key=lambda e: e.timestamp)
    sample.topics["test.a"] = TopicSample(
        {0: [e._replace(offset=n) for n, e in enumerate(entries)]}
    )
    return sample


def marked(name, **options):
    return Detector(headers=lambda _, frame, __: {"by": name, "frame": frame}, **options)


def test_each_detector_on_a_shared_topic_gets_its_own_advice(tmp_path):
    site = Site(a=marked("a"), b=marked("b", format=ultralytics), c=marked("see"))
    shared = {name: {"topic": "test.a", "source_from": "header:by"} for name in "abc"}
    text = said(site.diagnose(tmp_path, site.settings | {"sources": shared}, on_one_topic(site)))
    assert following(text, {})["sources"]["b"]["format"] == "ultralytics"
    assert "150 with the header by = 'see'" in text
    assert "has the header by = 'c', so 'c' has none" in text


def test_detectors_that_share_a_topic_unannounced_are_found(tmp_path):
    site = Site(a=marked("yolo"), b=marked("ssd"), c=None)
    alone = site.settings | {"sources": {"a": {"topic": "test.a"}}}
    text = said(site.diagnose(tmp_path, alone, on_one_topic(site)))
    assert "each of 'ssd', 'yolo' a source" in text
    assert "`source_from: header:by`" in text
