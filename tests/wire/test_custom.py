import jmespath
import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.paths import Path
from tests.wire.reading import read, rows

ROWS = [(10, 20, 110, 220, 0.9, "person"), (300, 5, 340, 90, 0.25, "car")]
CORNERS, SCORES, LABELS = [r[:4] for r in ROWS], [r[4] for r in ROWS], [r[5] for r in ROWS]
OBJECTS = {"found": [{"box": r[:4], "p": r[4], "kind": {"name": r[5]}} for r in ROWS]}
BY_OBJECT = {"objects": "found", "box": "box", "score": "p", "label": "kind.name"}
ARRAYS, BY_ARRAY = {"b": CORNERS, "s": SCORES, "l": LABELS}, {"score": "s", "label": "l"}
SECOND = 1_772_359_204


def custom(message, paths, **source):
    about = {"camera": {"id": "dock"}, "seq": 120}
    paths = {"stream": "camera.id", "frame": "seq"} | paths
    return read(about | message, format="custom", paths=paths, **source)


def each(write):
    return {"found": [write(*row[:4]) | {"p": row[4], "kind": {"name": row[5]}} for row in ROWS]}


@pytest.mark.parametrize(
    ("message", "paths", "form"),
    [
        (OBJECTS, BY_OBJECT, "xyxy"),
        (
            OBJECTS,
            {"box": "found[*].box", "score": "found[*].p", "label": "found[].kind.name"},
            None,
        ),
        (OBJECTS, BY_OBJECT | {"objects": "found[?p > `0.1`]"}, None),
        (each(lambda a, b, c, d: {"box": [a, b, c - a, d - b]}), BY_OBJECT, "xywh"),
        (
            each(lambda a, b, c, d: {"x": (a + c) / 2, "y": (b + d) / 2, "w": c - a, "h": d - b}),
            BY_OBJECT | {"box": ["x", "y", "w", "h"]},
            "cxcywh",
        ),
        (
            each(lambda a, b, c, d: {"yx": [str(b), str(a), str(d), str(c)]}),
            BY_OBJECT | {"box": "[yx[1], yx[0], yx[3], yx[2]]"},
            None,
        ),
        ({"r": ROWS}, {"objects": "r", "box": "[:4]", "score": "[4]", "label": "[-1]"}, None),
        (ARRAYS, BY_ARRAY | {"box": "b"}, None),
        (ARRAYS | {"b": [x for box in CORNERS for x in box]}, BY_ARRAY | {"box": "b"}, None),
        (
            ARRAYS | {"b": [*zip(*CORNERS, strict=True)]},
            BY_ARRAY | {"box": ["b[0]", "b[1]", "b[2]", "b[3]"]},
            None,
        ),
    ],
)
def test_each_layout_and_convention_gives_the_same_record(message, paths, form):
    record = custom(message, paths, geometry={"boxes": form})
    assert (record.stream, record.frame, rows(record)) == ("dock", 120, ROWS)


def test_the_rest_of_a_message_is_read_and_what_has_no_path_has_its_default():
    value = msgpack.packb({"b": [[1, 2, 3, 4]], "size": [64, 48], "model": {"v": 3}})
    paths = {"box": "b", "width": "size[0]", "height": "size[1]", "version": "model.v"}
    record = read(value, b"cam", [("frame", b"7")], format="custom", paths=paths, unscored=0.3)
    assert (record.stream, record.frame, rows(record)) == ("cam", 7, [(1, 2, 3, 4, 0.3, "object")])
    assert (record.width, record.height, record.version) == (64, 48, "3")


@pytest.mark.parametrize(
    ("time", "unit"),
    [
        (SECOND + 0.563, None),
        (f"{SECOND}.563", "s"),
        (1000 * SECOND + 563, None),
        (1000 * SECOND + 563, "ms"),
        (10**6 * SECOND + 563_000, None),
        (str(10**9 * SECOND + 563_000_000), None),
        ("2026-03-01T10:00:04.563Z", None),
        ("2026-03-01 12:00:04.563+02:00", "s"),
    ],
)
def test_times_are_read_in_each_usual_form(time, unit):
    record = custom(OBJECTS | {"t": time}, BY_OBJECT | {"time": "t", "time_unit": unit})
    assert record.time_ns == 10**9 * SECOND + 563_000_000


def test_with_a_time_and_no_frame_it_is_matched_by_time():
    paths = BY_OBJECT | {"frame": None, "time": "pts", "time_unit": "ms"}
    assert custom(OBJECTS | {"pts": 4000}, paths).tick == 120


@pytest.mark.parametrize(
    ("message", "paths", "said"),
    [
        *(
            (OBJECTS, BY_OBJECT | {setting: "typo"}, rf"paths.{setting} \(typo\) matches nothing")
            for setting in (*BY_OBJECT, "stream", "frame", "time", "width", "height", "version")
        ),
        (OBJECTS, {"box": "found[*].typo"}, "matches nothing"),
        (OBJECTS, {"box": "found[*].[p, p, p, typo]"}, "matches nothing"),
        (OBJECTS, BY_OBJECT | {"box": "[p, p, p, typo]"}, "matches nothing"),
        (OBJECTS, {"box": "found[].typo"}, "matches nothing"),
        (OBJECTS, {"box": "typo[*].box"}, "matches nothing"),
        (OBJECTS, BY_OBJECT | {"objects": "found[?typo > `0.1`]"}, "matches nothing"),
        (OBJECTS, BY_OBJECT | {"label": "kind.name[0]"}, "matches nothing"),
        ({"found": None}, BY_OBJECT, "matches nothing"),
        ({"found": {}}, BY_OBJECT, "is no list"),
        (OBJECTS, BY_OBJECT | {"box": "kind"}, "a path to each of its numbers"),
        (OBJECTS, BY_OBJECT | {"score": "abs(kind)"}, "cannot be applied"),
        ({"r": ROWS}, {"box": "r"}, "of length 4"),
        ({"b": CORNERS[0]}, {"box": "b"}, "Expected `array`"),
        (ARRAYS | {"b": []}, BY_ARRAY | {"box": "b"}, "0 boxes but 2 scores"),
        ({"x": [1], "y": []}, {"box": ["x", "y", "x", "x"]}, "differ in length"),
        (OBJECTS | {"t": 4000}, BY_OBJECT | {"time": "t"}, "set `time_unit`"),
        (OBJECTS | {"t": "noon"}, BY_OBJECT | {"time": "t"}, "neither ISO 8601"),
        (OBJECTS | {"t": 1000 * SECOND}, BY_OBJECT | {"time": "t", "time_unit": "s"}, "time in s"),
    ],
)
def test_a_path_that_does_not_fit_is_a_dead_letter(message, paths, said):
    with pytest.raises(BadRecord, match=said):
        custom(message, paths)


@pytest.mark.parametrize(
    ("message", "paths"),
    [
        ({"found": []}, BY_OBJECT),
        ({"found": []}, {"box": "found[*].box", "score": "found[].p"}),
        (OBJECTS, BY_OBJECT | {"objects": "found[?p > `0.95`]"}),
        ({}, BY_OBJECT | {"objects": "found || `[]`"}),
    ],
)
def test_an_empty_list_is_an_empty_frame(message, paths):
    assert rows(custom(message, paths)) == []


def test_a_missing_value_shifts_no_array_against_another():
    found = [{"box": [0, 0, 1, 1]}, {"box": [0, 0, 2, 2], "p": 0.9}]
    record = custom({"found": found}, {"box": "found[*].box", "score": "found[*].p"})
    assert str([row[3:5] for row in rows(record)]) == "[(1.0, nan), (2.0, 0.9)]"


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ({"format": "custom"}, "needs `paths`"),
        ({"paths": {"box": "b"}}, "needs `format: custom`"),
        ({"format": "custom", "paths": {"box": "$.b"}}, r"paths.box \(\$.b\) is not JMESPath"),
        ({"format": "custom", "paths": {"box": ["x", "y"]}}, "one path or four"),
        ({"format": "custom", "paths": {"box": "b", "scores": "s"}}, "scores"),
    ],
)
def test_settings_that_cannot_work_are_refused(source, said):
    with pytest.raises(ValidationError, match=said):
        read({}, **source)


DOCUMENTS = st.recursive(
    st.sampled_from([None, 1, "ab"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@given(st.lists(DOCUMENTS), st.lists(st.sampled_from([".a", '."b"', "[0]", "[-2]"]), max_size=3))
def test_plain_paths_find_what_the_library_finds(documents, steps):
    expression = "".join(steps).removeprefix(".") or "@"
    path, expected = Path(expression, "x"), [jmespath.search(expression, d) for d in documents]
    assert path.each(documents) == [*map(path.find, documents)] == expected
