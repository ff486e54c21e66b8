"""One object gets one label, however its sources spell it or dispute it."""

import logging

import numpy as np
import pytest

from streamfuse import Detections, Fuser, Source
from streamfuse.core.labels import folded
from streamfuse.learning.vocabulary import MOST_LABELS
from tests.learning.sites import frames_of, fused, report, score_on, scores_on, walkers

SPOT = [100, 100, 300, 220]


@pytest.mark.parametrize("method", ["evidence", "wbf", "dbf"])
@pytest.mark.parametrize(
    "spellings",
    [
        ("person", "Person", "PERSON"),
        ("traffic_light", "Traffic Light", "traffic-light"),
        ("straße", "STRASSE", "Straße "),
        ("hardhat", "HardHat", "Hard hat"),
    ],
)
def test_spellings_are_one_label(spellings, method):
    given = {label: Detections([SPOT], [0.95], [label]) for label in spellings}
    result = Fuser(method=method).fuse(given)
    assert (result.labels.tolist(), result.support.tolist()) == ([spellings[0]], [3])
    assert result.scores[0] > 0.94


def test_numbers_keep_their_signs_and_separators():
    assert len({folded(label) for label in ("1", "-1", "12", "1-2", "1_2", "1.2", "_", "-")}) == 8


def test_a_stream_keeps_one_spelling_whoever_sees_the_object():
    fuser, upper = Fuser(), Detections([SPOT], [0.9], ["Person"])
    lower = Detections([SPOT], [0.9], ["person"])
    turns = {"a": lower, "b": upper}, {"a": Detections(), "b": upper}, {"a": None, "b": upper}
    assert [fuser.fuse(each).labels.tolist() for each in turns] == [["person"]] * 3
    assert fuser.fuse(turns[2], stream="other").labels.tolist() == ["Person"]


def test_options_name_a_label_in_any_spelling():
    sources = {"a": Source(aliases={"Pedestrian": "person"}), "b": Source(names=["Person", "Dog"])}
    fuser = Fuser(sources=sources, labels=["PERSON", "dog"], gates={"DOG": 0.8})
    a = Detections([SPOT] * 3, [0.9, 0.9, 0.7], ["pedestrian", "cat", "dog"])
    result = fuser.fuse({"a": a, "b": Detections([SPOT], [0.9], [0])})
    assert (result.labels.tolist(), result.support.tolist()) == (["person"], [2])


@pytest.mark.parametrize("other", ["pedestrian", 0])
def test_a_synonym_costs_no_score_and_is_reported_with_its_alias(other, caplog):
    def site(frame, rng):
        labels = {"a": "person", "b": other}
        return {name: report(rng, (walkers(frame), 0.9, label)) for name, label in labels.items()}

    with caplog.at_level(logging.WARNING):
        results = fused(frames_of(site, 100), fuser := Fuser())
    assert min(result.scores.min() for result in results) > 0.85
    assert fuser.health().learned.synonyms == [[("b", str(other), "person")]]
    [said] = caplog.messages
    assert f"`aliases` to {{'{other}': 'person'}}" in said


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("second_guesses", [False, True])
@pytest.mark.parametrize(("car", "truck", "likelier"), [(0.95, 0.9, "car"), (0.7, 0.9, "truck")])
def test_a_disputed_object_gets_the_likelier_label(car, truck, likelier, second_guesses, declared):
    def site(frame, rng):
        names = ["car", "truck"] if declared else None
        known = [([500, 300, 700, 400], 0.9, "car"), ([900, 300, 1200, 500], 0.9, "truck")]
        known = [] if declared else known
        a = [(SPOT, car, "car"), *[(SPOT, 0.2, "truck")] * second_guesses]
        b = [(SPOT, truck, "truck"), *[(SPOT, 0.2, "car")] * second_guesses]
        return {
            "a": report(rng, *a, *known, names=names),
            "b": report(rng, *b, *known, names=names),
        }

    for result in fused(frames_of(site, 200)):
        [score] = scores_on(result, SPOT)
        assert score == score_on(result, SPOT, likelier) > 0.75
        assert result.members[result.scores == score].max() <= second_guesses
        assert (result.support == 2).all()


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ([100, 100, 160, 260], [118, 104, 142, 132]),  # a face in a person
        ([100, 100, 160, 240], [90, 160, 175, 260]),  # a rider on a bicycle
        ([100, 100, 130, 136], [99, 98, 131, 130]),  # a helmet on a head
    ],
)
@pytest.mark.parametrize("specialists", [True, False])
def test_nested_things_stay_apart(outer, inner, specialists):
    def site(frame, rng):
        things = (outer, 0.9, "outer"), (inner, 0.8, "inner")
        own = [things[:1], things[1:]] if specialists else [things, things]
        return {name: report(rng, *seen) for name, seen in zip("ab", own, strict=True)}

    for result in fused(frames_of(site, 100)):
        assert score_on(result, outer, "outer", 0.8) > 0.88
        assert score_on(result, inner, "inner", 0.8) > 0.78


def test_labels_that_never_repeat_do_not_push_out_those_in_use():
    def site(frame, rng):
        seen = walkers(frame), 0.9, "Person"
        return {"a": report(rng, seen, (SPOT, 0.9, f"plate {frame}")), "b": report(rng, seen)}

    results = fused(frames_of(site, 2 * MOST_LABELS), fuser := Fuser())
    assert np.isclose([score_on(result, SPOT) for result in results], 0.9, atol=0.011).all()
    a, b = fuser.health().learned.labels[0]
    assert (len(a), b) == (MOST_LABELS, ("Person",))
