"""A parser comes to expect its source's own fields, which must change nothing but its speed."""

import json
import random

import msgpack
import pytest

from streamfuse.wire.decoding import BadRecord, converted
from streamfuse.wire.formats import FORMATS, interface
from streamfuse.wire.formats.interface import said_by, translated
from streamfuse.wire.surplus import MOST_FIELDS, parse_whole
from tests.wire.senders import SENDERS
from tests.wire.test_makers import RIGHT, sample

FRAME = "dock", 7, [[10, 20, 110, 220], [300, 5, 340, 90]], [0.9, 0.25], ["person", "car"]
SENT = [(name, send(*FRAME)) for name, send in SENDERS.items()]
SENT += [(RIGHT[name][0], sample(name)) for name in RIGHT if sample(name)[:1] in b"{["]
NAMES = ["id", "tracker_id", "metadata", "info", "keypoints", "tags", "surplus_0", 'a"b', "é", ""]
VALUES = [None, 0, 7, 2.5, "x", True, [], [1, 2], {"label": "red"}]


def objects_in(part):
    if isinstance(part, dict):
        yield part
    for inner in part.values() if isinstance(part, dict) else part:
        if isinstance(inner, dict | list):
            yield from objects_in(inner)


def outcome(parse, value):
    try:
        parsed = parse(value)
        message, *rest = translated(parsed, 0.5)
    except BadRecord as error:
        return str(error)
    said, fault = said_by(parsed)
    told = {name: its for name, its in said.items() if its and any(its)}
    return parsed.stream, message.boxes, message.scores, message.labels, rest, told, fault


@pytest.fixture
def parsed_whole(monkeypatch):
    """The values that were parsed a second time."""
    values = []
    monkeypatch.setattr(interface, "parse_whole", lambda v: values.append(v) or parse_whole(v))
    return values


@pytest.mark.parametrize("seed", range(len(SENT)))
def test_what_a_parser_has_read_before_changes_no_result(seed, monkeypatch):
    monkeypatch.setattr(interface, "REFUSALS", 1)
    (format, sent), chance = SENT[seed], random.Random(seed)
    parse, names = FORMATS[format].parser(), chance.sample(NAMES, 3)
    for _ in range(15):
        document = json.loads(sent)
        for part in [*objects_in(document)]:
            if chance.random() < 0.4:
                part.setdefault(chance.choice(names), chance.choice(VALUES))
        value = chance.choice([msgpack.packb(document), json.dumps(document).encode()])
        wanted = outcome(FORMATS[format].parser(), value)
        assert [outcome(parse, value), outcome(parse, value)] == [wanted, wanted]


def roboflow(**more):
    document = json.loads(SENDERS["roboflow"](*FRAME))
    document["predictions"][1] |= more
    return json.dumps(document).encode()


def test_a_source_s_usual_fields_are_parsed_once(parsed_whole):
    parse = FORMATS["roboflow"].parser()
    for number in range(2 * interface.REFUSALS):
        said, _ = said_by(parse(roboflow(detection_id=number)))
        assert said["attributes"] == [{}, {"detection_id": number}]
    assert len(parsed_whole) == interface.REFUSALS
    spoilt = roboflow(detection_id="X", color="red").replace(b'"X"', b"1e999")
    assert len(translated(parse(spoilt), 0)[0].labels) == 2


@pytest.mark.parametrize(
    ("more", "bare"),
    [
        ({"embedding": [0.5] * 512}, 0),
        (dict.fromkeys("abcdefghijklmnopqrstuvw"[: MOST_FIELDS + 1], 1), 0),
        ({"event": 1}, 9),
    ],
    ids=["large", "many", "rare"],
)
def test_fields_that_would_slow_other_records_or_replicas_are_not_expected(
    more, bare, parsed_whole
):
    parse, count = FORMATS["roboflow"].parser(), interface.REFUSALS + 5
    for value in [*[roboflow()] * bare, roboflow(**more)] * count:
        said_by(parse(value))
    assert len(parsed_whole) == count


@pytest.mark.parametrize(
    ("found", "said"),
    [
        (3, "its ids: Expected `array`, got `int`"),
        ([1, "x"], "its ids: Expected `int`, got `str` - at `$[1]`"),
    ],
)
def test_an_error_in_a_part_says_where_in_that_part(found, said):
    with pytest.raises(BadRecord) as raised:
        converted(found, list[int], "its ids")
    assert str(raised.value) == said
