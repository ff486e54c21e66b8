import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfuse.wire.decoding import BadRecord
from tests.wire.fuzz import check_foreign
from tests.wire.reading import read, rows
from tests.wire.senders import SENDERS

FRAME = "dock", 4812, [[10, 20, 110, 220], [300.5, 5, 340, 90]], [0.9, 0.25], ["person", "é"]
ROWS = [(10, 20, 110, 220, 0.9, "person"), (300.5, 5, 340, 90, 0.25, "é")]


@pytest.mark.parametrize("name", SENDERS)
def test_every_format_gives_the_same_record(name):
    record = read(SENDERS[name](*FRAME), b"dock", format=name)
    frame = record.frame if record.tick is None else round(record.tick, 3)
    assert (record.stream, frame, rows(record)) == ("dock", 4812, ROWS)
    assert rows(read(SENDERS[name]("dock", 1, [], [], []), b"dock", format=name)) == []


@pytest.mark.parametrize("sent", SENDERS)
@pytest.mark.parametrize("setting", SENDERS)
def test_the_wrong_format_is_refused_and_never_read_as_an_empty_frame(sent, setting):
    if sent != setting:
        with pytest.raises(BadRecord):
            read(SENDERS[sent](*FRAME), b"dock", [("frame", b"1")], format=setting)


@pytest.mark.parametrize(
    ("rest", "score"),
    [
        ("", 0.5),
        ("|#|||||||0.87", 0.87),
        ("|#|van|Acme|T2|white|ZZ 0000|Nowhere|0.74", 0.74),
        ("|#|35|m|black|cap|coat|-0.1", 0.5),
        ("|#|||||||-0.35", -0.35),
        ("|#|||||||0.6|#|embedding|0.25", 0.6),
        ("|#|embedding|0.25", 0.5),
        ("|#|||||||0.6|#|SV3DT|0.9|1.5|2.5", 0.6),
        ("|#|pose2D|nose,1,2,0.9|neck,3,4,0.8", 0.5),
        ("|#|pose2D|nose,1,2,0.9|0.7", 0.7),
        ("|#|||||||0.6|#|pose3D|nose,1,2,3,0.9", 0.6),
    ],
)
def test_deepstream_s_confidence_is_found_among_its_sections(rest, score):
    message = {"id": 7, "sensorId": 0, "objects": ["", f"18446744073709551615|1|2|3.5|4|Car{rest}"]}
    record = read(message, format="deepstream")
    assert (record.stream, record.frame, rows(record)) == ("0", 7, [(1, 2, 3.5, 4, score, "Car")])


def test_deepstream_s_time_is_read_and_a_broken_object_is_named():
    message = {"id": "7", "sensorId": "a", "@timestamp": "1970-01-02T00:00:00.367Z", "objects": []}
    assert read(message, format="deepstream").time_ns == 86_400_367_000_000
    with pytest.raises(BadRecord, match=r"'1\|2\|x' is not track"):
        read(message | {"objects": ["1|2|x"]}, format="deepstream")


def test_dlstreamer_s_classifications_and_absent_parts():
    about = {"source": "rtsp://admin:s3@cret@cam.local/1?token=x", "timestamp": 2_000_000_000}
    region = {"x": 10, "y": 20, "w": 30, "h": 40}
    in_parent = {"bounding_box": {"x_min": 0.5, "y_min": 0.5, "x_max": 1, "y_max": 1}}
    objects = [
        region | {"age": {"label": "35"}},
        region | {"detection": {"label_id": 3}},
        region | {"roi_type": "face", "detection": in_parent | {"confidence": 0.7}},
    ]
    sized = {"resolution": {"width": 640, "height": 480}, "objects": objects}
    record = read(about | sized, format="dlstreamer", unscored=0.3)
    assert rows(record) == [(10, 20, 40, 60, 0.3, "3"), (10, 20, 40, 60, 0.7, "face")]
    assert (record.stream, record.tick, record.time_ns) == ("rtsp://cam.local/1", 60, None)
    assert rows(read(about, format="dlstreamer")) == []
    dated = about | {"system_timestamp": "1970-01-01T00:00:10Z"}
    assert read(dated, format="dlstreamer", time_from="wall").tick == 300


def test_ultralytics_oriented_boxes_and_classifications():
    corners = {"x1": 5, "y1": 0, "x2": 10, "y2": 5, "x3": 5, "y3": 10, "x4": 0, "y4": 5}
    entry, named = {"name": "ship", "class": 1, "confidence": 0.9}, (b"sea", [("frame", b"3")])
    record = read([entry | {"box": corners}], *named, format="ultralytics")
    assert (record.stream, record.frame, rows(record)) == ("sea", 3, [(0, 0, 10, 10, 0.9, "ship")])
    with pytest.raises(BadRecord, match="`box`"):
        read([entry], *named, format="ultralytics")


def test_roboflow_s_workflow_output_and_list_of_images():
    found = [{"x": 20, "y": 20, "width": 10, "height": 20, "confidence": 0.9, "class": "cat"}]
    image = {"width": 64, "height": 48}
    for message in (
        {"predictions": {"image": image, "predictions": found}},
        {"image": [image], "predictions": found, "time": 0.02},
    ):
        record = read(message, b"cam", [("frame", b"3")], format="roboflow")
        assert (record.width, record.time_ns) == (64, None)
        assert rows(record) == [(15, 10, 25, 30, 0.9, "cat")]


@pytest.mark.parametrize(
    ("value", "key", "headers", "source", "name"),
    [
        ({"stream": "v", "frame": 1}, b"k", [("stream", b"h"), ("frame", b"2")], {}, ("v", 1)),
        ({}, b"k", [("stream", b"h"), ("frame", b"2")], {}, ("h", 2)),
        ({"frame": 1}, "é".encode(), [], {}, ("é", 1)),
        ({"stream": "v", "frame": 1}, b"k", [], {"stream_from": "key"}, ("k", 1)),
        ({"stream": "v"}, b"42", [], {"frame_from": "key"}, ("v", 42)),
        ({}, b"cam-1:42", [], {"frame_from": "key"}, ("cam-1", 42)),
        ({"stream": "v", "frame": 1}, None, [], {"stream": "hall"}, ("hall", 1)),
        (
            {"frame": 1},
            None,
            [("c", b"x"), ("n", b"9")],
            {"stream_from": "header:c", "frame_from": "header:n", "frame_offset": 1},
            ("x", 10),
        ),
    ],
)
def test_stream_and_frame_come_from_the_value_the_headers_or_the_key(
    value, key, headers, source, name
):
    record = read(value | {"boxes": [], "scores": []}, key, headers, **source)
    assert (record.stream, record.frame) == name


@pytest.mark.parametrize(
    ("key", "headers", "source", "said"),
    [
        (None, [("frame", b"1")], {}, "no stream in its value, key or header"),
        (b"\xff", [("frame", b"1")], {}, "not UTF-8"),
        (b"x" * 300, [("frame", b"1")], {}, "1 to 256 characters"),
        (b"k", [], {}, "set `frame_from`, or `match: time`"),
        (b"k", [("frame", b"\0\0\0\7")], {}, "not a number in digits"),
        (b"k", [], {"match": "time"}, "no time to be matched by"),
    ],
)
def test_a_record_without_a_name_is_refused_with_the_way_out(key, headers, source, said):
    with pytest.raises(BadRecord, match=said):
        read({"boxes": [], "scores": []}, key, headers, **source)


def test_time_comes_from_a_header_or_from_kafka_with_the_clock_s_offset():
    empty, by_time = {"boxes": [], "scores": []}, {"match": "time", "clock_offset": "-500ms"}
    record = read(empty, b"k", [("time_ns", b"2000000000")], **by_time)
    assert (record.tick, record.time_ns) == (45, 1_500_000_000)
    assert read(empty, b"k", time_from="kafka", **by_time).tick == 30 * (1_700_000_000 - 0.5)


ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("1.-|#e\u00e9", max_size=24),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("x"), inner),
    max_leaves=4,
)


@pytest.mark.parametrize("name", SENDERS)
@settings(max_examples=150)
@given(st.data())
def test_any_value_in_any_field_is_refused_or_read_whole(name, data):
    node = message = json.loads(SENDERS[name](*FRAME))
    while True:
        at = data.draw(st.sampled_from([*node] if isinstance(node, dict) else range(len(node))))
        if not isinstance(node[at], dict | list) or data.draw(st.integers(0, 4)) == 0:
            break
        node = node[at]
    node[at] = data.draw(ANY)
    check_foreign(json.dumps(message).encode())


@pytest.mark.parametrize(
    ("name", "no_box"), [("deepstream", ""), ("dlstreamer", {"age": {"label": "35"}})]
)
def test_a_box_keeps_its_index_in_a_message_with_entries_that_are_no_boxes(name, no_box):
    message = json.loads(SENDERS[name](*FRAME))
    assert read(message, format=name).indices is None
    first, second = message["objects"]
    record = read(message | {"objects": [no_box, first, no_box, second]}, format=name)
    assert (rows(record), record.indices) == (ROWS, [1, 3])
