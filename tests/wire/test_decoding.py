import json
import math
import struct

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfuse import Detections, read_fused
from streamfuse.core.inputs import SourceDetections
from streamfuse.tools.tail import whole
from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.fused import FusedMessage
from streamfuse.wire.messages import frame_number, write_message
from tests.wire.examples import DECODER, SCHEMAS, decode, fuse
from tests.wire.fuzz import check

P, R = [1, 1, 2, 2], [3, 3, 4, 4]
LISTS = {"stream": "s", "frame": 1, "boxes": [P, R], "scores": [1, 0.5], "labels": ["dog", "cat"]}
FORMS = pytest.mark.parametrize("write", [msgpack.packb, lambda m: json.dumps(m).encode()])


def fused(value, form="msgpack"):
    return read_fused(fuse({"a": value}, form)).detections


@FORMS
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"labels": [1, 0], "names": ["cat", "dog"]},
        {"labels": [1.0, 0.0], "names": ["cat", "dog"], "frame": 1.0, "v": 1},
        {"names": ["cat"], "frame": "1", "time_ns": 1.8e18, "version": 2},
        {"names": None, "width": None, "anything": {"else": [1]}},
    ],
)
def test_every_list_form_says_the_same(write, change):
    value = write(LISTS | change)
    found = fused(value)
    assert (found.boxes.tolist(), found.labels.tolist()) == ([P, R], ["dog", "cat"])
    assert frame_number(DECODER.parse(value).frame) == 1


@pytest.mark.parametrize("form", ["msgpack", "json"])
@pytest.mark.parametrize("labels", [[3, 0], [40_000, 7], [16_777_217, -2], ["007", "é\n"]])
def test_labels_come_back_exactly(form, labels):
    for each in ["met", "before"], labels:
        sent = write_message("s", 1, SourceDetections.of(Detections([P, R], [1, 0.5], each)))
        assert fused(sent, form).labels.tolist() == each


@pytest.mark.parametrize("ids", [(3, 0), (40_000, 7)])
def test_packed_ids_without_names_go_out_as_they_came(ids):
    value = msgpack.packb(LISTS | {"labels": struct.pack("<2H", *ids)})
    out = msgpack.unpackb(fuse({"a": value}))
    assert (struct.unpack("<2H", out["labels"]), out.get("names")) == (ids, None)


@FORMS
@pytest.mark.parametrize(
    "change",
    [
        {"boxes": [P, [0, 0, math.nan, 1]]},
        {"boxes": [P, [0, 0, None, 1]]},
        {"boxes": [P, [0, 0, 1e300, 1]]},
        {"scores": [1, -math.inf]},
        {"labels": [0, 9], "names": ["dog"]},
        {"labels": [0, -1], "names": ["dog"]},
    ],
)
def test_a_bad_box_costs_only_itself(write, change):
    assert fused(write(LISTS | change)).boxes.tolist() == [P]


@FORMS
@pytest.mark.parametrize(
    ("change", "reason", "said"),
    [
        ({"boxes": [[*P, 1], R]}, "invalid", "of length 4"),
        ({"scores": [1]}, "invalid", "2 boxes but 1 scores"),
        ({"labels": ["a"]}, "invalid", "2 boxes but 1 labels"),
        ({"labels": ["a", 0], "names": ["a"]}, "invalid", "mixes names with ids"),
        ({"names": {"0": "a"}}, "invalid", "`names` is not a list"),
        ({"frame": -1}, "invalid", "$.frame"),
        ({"frame": 1.5}, "invalid", "$.frame"),
        ({"stream": ""}, "invalid", "$.stream"),
        ({"v": 2}, "invalid", "$.v"),
        ({"boxes": [P] * 10_001, "scores": [1] * 10_001}, "too_large", "limits.boxes is 10000"),
        ({"names": [0] * 25_001}, "too_large", "limits.labels is 25000"),
        ({"padding": "x" * (4 << 20)}, "too_large", "limits.message_bytes"),
    ],
)
def test_a_bad_record_is_refused_with_its_cause(write, change, reason, said):
    with pytest.raises(BadRecord) as caught:
        decode(write(LISTS | change))
    assert (caught.value.reason, said in str(caught.value)) == (reason, True)


def test_an_empty_frame_has_the_usual_fields():
    empty = msgpack.packb({"stream": "s", "frame": 1, "boxes": [], "scores": []})
    usual = msgpack.unpackb(fuse({"a": msgpack.packb(LISTS)}))
    assert msgpack.unpackb(fuse({"a": empty})).keys() == usual.keys()
    assert fused(empty).boxes.shape == (0, 4)


def test_the_output_can_feed_another_streamfuse():
    once = fuse({"a": msgpack.packb(LISTS)})
    assert fused(once).labels.tolist() == ["dog", "cat"]


def test_json_output_holds_the_same_float32_as_msgpack():
    random = np.random.default_rng(0)
    corners = random.random((500, 2)) * 10.0 ** random.integers(-6, 9, (500, 1))
    found = Detections(np.hstack([corners, 1.01 * corners]), random.random(500) ** 9)
    value = write_message("s", 1, SourceDetections.of(found))
    packed, text = fused(value), fused(value, "json")
    assert (packed.boxes == text.boxes).all()
    assert (packed.scores == text.scores).all()


@pytest.mark.parametrize(
    "value",
    [
        b"\x81\xa5boxes\xdd\x7f\xff\xff\xff",
        b"\x81\xa5names\xdf\x7f\xff\xff\xff",
        b"\x81\xa1x" + b"\x91" * 100_000,
        b'{"x":' + b"[" * 100_000 + b"NaN",
        b'{"stream":"\\ud800","frame":0,"boxes":[],"scores":[],"x":NaN}',
        b"\x84\xa6stream\xa1\xff\xa5frame\x00\xa5boxes\x90\xa6scores\x90",
        b'{"stream":"s","frame":0,"boxes":[[0,0,1,1]],"scores":[1],"labels":['
        + b"9" * 4000
        + b"]}",
    ],
    ids=range(7),
)
def test_known_hard_cases_harm_nothing(value):
    check(value)


scalars = st.none() | st.booleans() | st.floats() | st.text(max_size=3) | st.binary(max_size=33)
scalars |= st.integers(-(1 << 63), (1 << 64) - 1) | st.integers(-1, 3)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=5), max_leaves=9)
FIELDS = [*LISTS, "names", "time_ns", "width", "height", "v", "version"]


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(FIELDS), values, max_size=2))
def test_any_value_in_any_field_harms_nothing(change):
    check(msgpack.packb(LISTS | change))
    check(json.dumps(LISTS | change, default=bytes.hex).encode())


@settings(max_examples=300)
@given(
    st.integers(0, 4).flatmap(lambda n: st.binary(min_size=22 * n, max_size=22 * n)), st.booleans()
)
def test_any_packed_bytes_harm_nothing(data, named):
    n = len(data) // 22
    columns = {"boxes": data[: 16 * n], "scores": data[16 * n : 20 * n], "labels": data[20 * n :]}
    check(msgpack.packb(LISTS | columns | {"names": ["a", "b"] if named else None}))


@settings(max_examples=600)
@given(
    st.sampled_from(sorted((SCHEMAS / "examples").iterdir())),
    st.integers(0, 300),
    st.integers(0, 3),
    st.binary(max_size=5),
)
def test_a_damaged_message_harms_nothing(example, at, removed, inserted):
    value = example.read_bytes()
    at %= len(value)
    check(value[:at] + inserted + value[at + removed :])


@FORMS
@pytest.mark.parametrize(
    "shaped", [{"oriented_boxes": [5, 5, 10, 10, 0]}, {"boxes_3d": [5, 5, 1, 10, 10, 2, 0]}]
)
def test_every_field_of_a_fused_message_is_read_and_shown(write, shaped):
    sent = LISTS | {"v": 1, "epoch": 2, "closed": "timeout", "model": "m", "truncated": 7}
    sent |= {"frame_id": "f3", "track_ids": [4, -1], "velocities": [[1, 2], [0, 0]]}
    sent |= {"sources": ["a"], "missing": ["b"], "weights": {"a": 0.5}, "time_ns": 9}
    sent |= {"width": 64, "height": 48, "members": [[3], [-1]], "carried": [False, True]}
    sent |= {"quality": [0.5, 0.25], "positions": [[1, 2], [3, 4]], "member_boxes": [[P], [None]]}
    sent |= {"boxes": [[0, 0, 10, 10]] * 2} | {name: [box] * 2 for name, box in shaped.items()}
    sent |= {"attributes": [{"plate": "B 1"}, {}], "keypoints": [None, [[1, 2, 0.5]]]}
    sent |= {"masks": [{"size": [2, 2], "counts": "121"}, None], "omitted": {"masks": 1}}
    sent |= {"fields": {"a": {"image": "s3://frames/1.jpg"}}}
    assert {*sent, "names", "oriented_boxes", "boxes_3d"} == set(FusedMessage.__struct_fields__)
    frame = read_fused(write(sent | {"labels": [1, 0], "names": ["cat", "dog"]}))
    assert frame.truncated == 7
    assert json.loads(whole(frame)) == sent
