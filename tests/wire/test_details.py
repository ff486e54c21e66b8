"""Attributes, masks, key points, other shapes and a frame's own fields, as each format has them."""

import io
import json
import math
import struct

import fastavro
import msgpack
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfuse import Detections
from streamfuse.core.inputs import SourceDetections
from streamfuse.details import bitmap_of_mask, mask_of_polygons
from streamfuse.streaming.scaling import rows_of
from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.messages import write_message
from streamfuse.wire.urls import without_credentials
from tests.wire.reading import read, rows
from tests.wire.senders import CUSTOM_PATHS, SENDERS, field
from tests.wire.test_makers import NAMED, RIGHT, parsed, sample

BOXES = [[10, 10, 30, 30], [40, 20, 60, 40]]
TWO = {"stream": "s", "frame": 1, "boxes": BOXES, "scores": [0.9, 0.8]}
SIZE = {"width": 80, "height": 50}
SQUARE = [10, 10, 30, 10, 30, 30, 10, 30]
MASK = mask_of_polygons([SQUARE], **SIZE)
FORMS = pytest.mark.parametrize("write", [msgpack.packb, lambda each: json.dumps(each).encode()])
ORIENTED, BOX3D = ({"fusion": {"shape": shape}} for shape in ("oriented", "box3d"))
TURNED, CORNERS = [50, 50, 50, 10, math.atan2(3, 4)], [[33, 31], [73, 61], [67, 69], [27, 39]]


def outline(mask):
    """The box around its pixels."""
    ys, xs = bitmap_of_mask(mask).nonzero()
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


def runs(mask):
    pixels = bitmap_of_mask(mask).ravel("F")
    return np.diff(np.flatnonzero(np.diff(pixels, prepend=False, append=True)), prepend=0).tolist()


@FORMS
@pytest.mark.parametrize(
    "mask",
    [
        msgspec.to_builtins(MASK),
        {"size": [50, 80], "counts": runs(MASK)},
        [SQUARE],
        SQUARE,
        np.reshape(SQUARE, (4, 2)).tolist(),
        [(np.reshape(SQUARE, (4, 2)) / [80, 50]).tolist()],
    ],
)
def test_a_mask_is_the_same_in_each_of_its_forms(write, mask):
    assert read(write(TWO | SIZE | {"masks": [mask, None]})).details.masks == [MASK, None]


@pytest.mark.parametrize(
    "points",
    [
        [[[1, 2, 1], [3, 4, 1]]] * 2,
        [[1, 2, 1, 3, 4, 1]] * 2,
        [[[1, 2], [3, 4]]] * 2,
        struct.pack("<12f", *[1, 2, 1, 3, 4, 1] * 2),
    ],
)
def test_key_points_are_the_same_in_each_of_their_forms(points):
    record = read(msgpack.packb(TWO | {"keypoints": points}))
    assert record.details.keypoints == [[(1, 2, 1), (3, 4, 1)]] * 2


def test_what_python_sends_is_read_back():
    details = {"attributes": [{"plate": "B 1"}, {}], "masks": [MASK, None]}
    found = Detections(
        [TURNED] * 2, [1, 1], shape="oriented", **details, keypoints=[None, [[1, 2]]]
    )
    record = read(
        write_message("s", 1, SourceDetections.of(found), {"uri": "x"}), settings=ORIENTED
    )
    assert (record.boxes, record.details) == (found.boxes.tobytes(), found.details)
    assert record.fields == {"uri": "x"}


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ({"masks": [MASK]}, "one entry for each of its 2 boxes"),
        ({"masks": [{"size": [5, 5], "counts": [3]}, None]}, "add up"),
        ({"masks": [[[1, 2, 3]], "x"]}, "polygon"),
        ({"masks": [[[0, 0, 9e6, 0, 9e6, 9e6]], None]}, "pixels"),
        ({"keypoints": [[[1, 2, 3, 4]], None]}, "key points"),
        ({"keypoints": b"12345"}, "one entry"),
    ],
)
def test_a_bad_detail_costs_neither_the_boxes_nor_the_other_details(bad, said):
    record = read(msgspec.msgpack.encode(TWO | {"attributes": [{"a": 1}, None]} | bad))
    assert (len(rows(record)), record.details.attributes) == (2, [{"a": 1}, {}])
    assert said in record.fault
    assert record.details.masks is record.details.keypoints is None


def test_a_few_bytes_of_polygons_cannot_fill_the_memory():
    wide = {"boxes": BOXES * 50, "scores": [1] * 100, "masks": [[0, 0, 9000, 0, 9000, 900]] * 100}
    record = read(TWO | wide, settings={"limits": {"message_bytes": 50_000}})
    assert "limits.message_bytes" in record.fault
    assert record.bulk < 100_000


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize(
    "odd",
    [
        *(
            text.encode()
            for text in ("NaN", "1e999", "9" * 30, "9" * 5000, r'"\ud800"', nested(700))
        ),
        *(b'"\xff"', b"\xc4\x02\x00\xff", b"\x82\x01\x02\x91\x03\x04", b"\xa3\xed\xa0\x80"),
        *(b"\xd4\x05\x01", b"\xd6\xff\x00\x00\x00\x01", b"\x91" * 700 + b"\x00", b"\x81\x80\x01"),
    ],
    ids=lambda odd: repr(odd[:8]),
)
def test_an_attribute_that_a_format_cannot_hold_costs_nothing_else(odd):
    sent = TWO | {"attributes": [{"odd": "X", "kept": 1}, {"plate": "B 1"}], "note": "X"}
    is_json = odd[0] < 0x80
    value = json.dumps(sent).encode() if is_json else msgpack.packb(sent)
    record = read(value.replace(b'"X"' if is_json else b"\xa1X", odd))
    for codec in msgspec.json, msgspec.msgpack:
        attributes, _ = codec.decode(codec.encode([record.details.attributes, record.fields]))
        assert (attributes[0]["kept"], attributes[1]) == (1, {"plate": "B 1"})


@FORMS
@pytest.mark.parametrize(
    "boxes",
    [
        {"oriented_boxes": [TURNED]},
        {"oriented_boxes": [TURNED], "boxes": [[0, 0, 1, 1]]},
        {"oriented_boxes": [CORNERS]},
        {"oriented_boxes": [np.ravel(CORNERS[::-1]).tolist()]},
        {"boxes": [TURNED]},
    ],
)
def test_an_oriented_box_is_the_same_in_each_of_its_forms(write, boxes):
    record = read(write({"stream": "s", "frame": 1, "scores": [1]} | boxes), settings=ORIENTED)
    assert rows_of(record)[0] == pytest.approx(TURNED, abs=1e-4)


def test_an_upright_source_joins_oriented_ones_after_its_own_correction():
    record = read(TWO, settings=ORIENTED, geometry={"boxes": "xywh"})
    assert rows_of(record).tolist() == [[25, 25, 30, 30, 0], [70, 40, 60, 40, 0]]


@pytest.mark.parametrize("geometry", [{}, {"normalised": True}])
def test_corners_in_fractions_keep_their_angle_in_an_image_that_is_not_square(geometry):
    sent = {"oriented_boxes": [(np.array(CORNERS) / [400, 100]).tolist()], "scores": [1]}
    sent |= {"width": 400, "height": 100, "keypoints": [[[0.5, 0.5]]]}
    record = read(sent, *NAMED, settings=ORIENTED, geometry=geometry)
    assert rows_of(record)[0] == pytest.approx(TURNED, abs=1e-3)
    assert record.details.keypoints == [[(200, 50, 1)]]


@pytest.mark.parametrize(
    ("boxes", "settings", "said"),
    [
        ({"oriented_boxes": [TURNED]}, None, "set `fusion.shape: oriented`"),
        ({"boxes": [TURNED]}, None, "set `fusion.shape: oriented`"),
        ({"boxes": bytes(28)}, None, "fusion.shape"),
        ({"boxes_3d": bytes(28)}, ORIENTED, "set `fusion.shape: box3d`"),
        ({"boxes": BOXES[:1]}, BOX3D, "send `boxes_3d`"),
        ({"oriented_boxes": [TURNED], "scores": []}, ORIENTED, "1 boxes but 0 scores"),
        ({"boxes_3d": [[1] * 6]}, BOX3D, "7 numbers"),
        ({"oriented_boxes": [TURNED] * 2}, ORIENTED, "2 boxes but 1 scores"),
    ],
)
def test_boxes_of_another_shape_are_never_misread(boxes, settings, said):
    with pytest.raises(BadRecord, match=said):
        read(msgpack.packb({"scores": [1]} | boxes), *NAMED, settings=settings)


def test_3d_boxes_are_not_scaled():
    sent = {"boxes_3d": [[0.5, 0.25, 0, 1, 1, 1, 0]], "scores": [1]} | SIZE
    record = read(sent, *NAMED, settings=BOX3D, geometry={"normalised": True, "size": [9, 9]})
    assert (rows_of(record).tolist(), record.width) == (sent["boxes_3d"], None)


@pytest.mark.parametrize(
    ("geometry", "scale", "shift"),
    [
        ({"letterbox": [40, 40]}, [0.5, 0.5], [0, 7.5]),
        ({"normalised": True}, [1 / 80, 1 / 50], [0, 0]),
        ({"homography": [[1, 0, 4], [0, 1, 2], [0, 0, 1]]}, [1, 1], [-4, -2]),
    ],
)
def test_masks_and_key_points_go_where_the_geometry_takes_their_box(geometry, scale, shift):
    points = (np.reshape(SQUARE, (4, 2)) * scale + shift).tolist()
    sent = {"boxes": [points[0] + points[2]], "scores": [1], "masks": [[points]]}
    record = read(sent | {"keypoints": [points]}, *NAMED, geometry=geometry | {"size": [80, 50]})
    assert rows(record)[0][:4] == (10, 10, 30, 30)
    assert outline(record.details.masks[0]) == pytest.approx([10, 10, 30, 30], abs=1)
    assert np.ravel(np.array(record.details.keypoints)[..., :2]) == pytest.approx(SQUARE)


@pytest.mark.parametrize("format", SENDERS)
def test_plain_boxes_have_no_details(format):
    value = SENDERS[format]("s", 1, BOXES[:1], [0.9], ["x"]).replace(b'"0|', b'"-1|')
    record = read(value, b"s", format=format)
    assert (record.details, record.fields, record.bulk) == (None, None, 0)


def deepstream(*objects, **more):
    return read({"id": "1", "sensorId": "s", "objects": objects} | more, format="deepstream")


def test_deepstream_s_minimal_schema_gives_classifiers_tracks_and_masks():
    car = "957|10|10|30|30|Vehicle|#|sedan|Bugatti|M||CA 444|California|0.8"
    other = f"{2**64 - 1}|40|20|60|40|car|#|red|1234|0.7"
    record = deepstream(car, "", other, masks=["957|1|" + "|".join(map(str, SQUARE))])
    named = {"type": "sedan", "make": "Bugatti", "model": "M", "license": "CA 444"}
    assert record.details.attributes == [
        {"track_id": 957, **named, "region": "California"},
        {"classifiers": ["red", "1234"]},
    ]
    assert (outline(record.details.masks[0]), record.details.masks[1]) == (BOXES[0], None)
    assert record.indices == [0, 2]


def test_deepstream_s_minimal_schema_gives_a_pose_and_an_embedding():
    details = read(sample("ds-minimal-pose-embedding"), format="deepstream").details
    assert details.keypoints == [[(1, 2, 0.9), (1, 3, 0.8)]]
    wanted = {"track_id": 7, "apparel": "formal", "embedding": [0.1, 0.2], "world_feet": [3, 4]}
    assert wanted.items() <= details.attributes[0].items()


IN_SPACE = [1, 2, 3, 4, 5, 6, 0, 0, 0.5, 9, 9, 9]


@pytest.mark.parametrize("form", ["json", "f", "d"])
def test_deepstream_s_objects_give_all_their_details_and_3d_boxes(form):
    if form == "json":
        pose = {"type": "pose2D", "keypoints": [{"name": "nose", "coordinates": [1, 2, 0.5]}]}
        found = {"id": "7", "info": {"color": "red"}, "embedding": {"vector": [0.25]}, "pose": pose}
        found |= {"bbox3d": {"coordinates": IN_SPACE}, "bbox": {"rightX": 0, "bottomY": 0}}
        value = {"id": "1", "objects": [found, ""]}
    else:
        pose = field(1, b"pose2D") + field(2, field(2, struct.pack("<3f", 1, 2, 0.5)))
        found = field(1, b"7") + field(5, field(1, b"color") + field(2, b"red")) + field(7, pose)
        found += field(6, field(1, struct.pack("<f", 0.25)))
        found += field(14, field(1, struct.pack(f"<12{form}", *IN_SPACE)))
        value = b"\n\x034.0" + field(2, b"1") + field(5, found)
    record = read(value, b"s", settings=BOX3D, format="deepstream")
    assert rows_of(record).tolist() == [[1, 2, 3, 4, 5, 6, 0.5]]
    assert record.details.attributes == [{"track_id": 7, "color": "red", "embedding": [0.25]}]
    assert record.details.keypoints == [[(1, 2, 0.5)]]


def test_deepstream_keeps_a_zero_and_a_false_but_not_what_protobuf_left_unset():
    found = {"bbox": {"rightX": 9, "bottomY": 9}, "helmet": False, "speed": 0}
    value = {"id": "1", "objects": [found | {"gaze": None, "dir": "", "info": {}, "tags": []}]}
    record = read(value, b"s", format="deepstream")
    assert record.details.attributes == [{"helmet": False, "speed": 0}]


def test_dl_streamer_s_details_stay_on_their_box_past_a_classification():
    tensors = [
        {"name": "detection", "confidence": 0.9},
        {"name": "reid", "data": [0.5, 0.25]},
        {"format": "keypoints", "dims": [1, 2], "data": [0.5, 0.25]},
        {"format": "segmentation_mask", "dims": [2, 1], "data": [0.1, 0.9]},
    ]
    region = {"x": 10, "y": 10, "w": 20, "h": 20, "roi_type": "car", "id": 4, "tensors": tensors}
    objects = [
        {"x": 0, "y": 0, "w": 80, "h": 50, "weather": {}},
        region | {"color": {"label": "red"}},
    ]
    sent = {"source": "s", "timestamp": 0, "resolution": SIZE, "tags": {"site": 3}}
    record = read(sent | {"objects": objects}, format="dlstreamer")
    wanted = {"track_id": 4, "color": {"label": "red"}, "reid": [0.5, 0.25]}
    assert (record.details.attributes, record.details.keypoints) == ([wanted], [[(20, 15, 1)]])
    assert outline(record.details.masks[0]) == [20, 10, 30, 30]
    assert (record.indices, record.fields) == ([1], {"tags": {"site": 3}})


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [{"outputs": [{"found": x, "count": 2}]}]])
def test_roboflow_gives_polygons_run_lengths_and_key_points_by_their_ids(wrap):
    box = {"x": 20, "y": 20, "width": 20, "height": 20, "confidence": 1, "class": "x"}
    points = [{"x": x, "y": y} for x, y in np.reshape(SQUARE, (4, 2)).tolist()]
    first = box | {"points": points, "tracker_id": 3, "detection_id": "d"}
    second = box | {"rle": msgspec.to_builtins(MASK), "mask_format": "rle"}
    second["keypoints"] = [{"x": 5, "y": 6, "confidence": 0.5, "class_id": 1}]
    record = read(wrap({"image": SIZE, "predictions": [first, second]}), *NAMED, format="roboflow")
    assert record.details.attributes == [{"track_id": 3, "detection_id": "d"}, {}]
    assert record.details.masks == [MASK, MASK]
    assert record.details.keypoints == [None, [(0, 0, 0), (5, 6, 0.5)]]
    assert record.fields in (None, {"count": 2})


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"results": json.dumps(x)}])
def test_ultralytics_gives_tracks_segments_and_poses(wrap):
    [entry] = parsed("ul-track-segment-pose")
    entry["segments"] = {"x": SQUARE[::2], "y": SQUARE[1::2]}
    details = read(wrap([entry]), *NAMED, format="ultralytics", geometry={"size": [80, 50]}).details
    assert (details.attributes, details.keypoints) == ([{"track_id": 7}], [[(1, 1, 0.9)]])
    assert details.masks == [MASK]


def test_ultralytics_oriented_boxes_are_fused_as_such_or_the_log_names_the_setting(caplog):
    caplog.set_level("WARNING", "streamfuse.service.deserializer")
    box = {
        f"{axis}{n}": at
        for n, xy in enumerate(CORNERS, 1)
        for axis, at in zip("xy", xy, strict=True)
    }
    value, source = [{"name": "x", "confidence": 1, "box": box}], {"format": "ultralytics"}
    assert rows_of(read(value, *NAMED, settings=ORIENTED, **source))[0] == pytest.approx(TURNED)
    assert not caplog.messages
    for _ in range(2):
        assert rows(read(value, *NAMED, **source, unscored=0.1))[0][:4] == (27, 31, 73, 69)
    assert ["fusion.shape: oriented" in line for line in caplog.messages] == [True]


CUSTOM = {"camera": {"id": "s"}, "seq": 1, "meta": {"uri": "x"}}
CUSTOM["detections"] = [
    {"bbox": BOXES[0], "score": 1, "label": "x"},
    {"bbox": BOXES[1], "score": 1, "label": "x", "ocr": {"text": "B 1"}, "pose": [1, 2, 1]},
]


@pytest.mark.parametrize(
    ("paths", "attributes", "fields"),
    [
        ({}, {"ocr": {"text": "B 1"}}, {"meta": {"uri": "x"}}),
        ({"attributes": "ocr", "fields": "meta"}, {"text": "B 1"}, {"uri": "x"}),
        ({"attributes": {"plate": "ocr.text"}, "fields": {}}, {"plate": "B 1"}, None),
    ],
)
def test_custom_paths_choose_the_details_or_take_what_is_left(paths, attributes, fields):
    record = read(CUSTOM, format="custom", paths=CUSTOM_PATHS | {"keypoints": "pose"} | paths)
    assert (record.details.attributes, record.fields) == ([{}, attributes], fields)
    assert record.details.keypoints == [None, [(1, 2, 1)]]


@pytest.mark.parametrize(("box", "path"), [(CORNERS, "b"), (TURNED, [f"b[{n}]" for n in range(5)])])
def test_custom_paths_read_other_shapes(box, path):
    source = {"format": "custom", "paths": {"objects": "all", "box": path}}
    record = read({"all": [{"b": box}]}, *NAMED, settings=ORIENTED, **source)
    assert rows_of(record)[0] == pytest.approx(TURNED)
    with pytest.raises(BadRecord, match=r"fusion\.shape"):
        read({"all": [{"b": box}]}, *NAMED, **source)


def test_avro_carries_attributes(tmp_path):
    def listed(items):
        return {"type": "array", "items": items}

    kinds = {"stream": "string", "frame": "long", "boxes": listed(listed("float"))}
    kinds |= {"scores": listed("float"), "masks": ["null", "string"], "uri": "string"}
    kinds["attributes"] = listed({"type": "map", "values": ["string", "bytes"]})
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    schema, file = {"type": "record", "name": "Frame", "fields": fields}, io.BytesIO()
    attributes = [{"plate": "B 1"}, {"crop": b"\xff"}]
    fastavro.schemaless_writer(file, schema, TWO | {"attributes": attributes, "uri": "x"})
    (path := tmp_path / "frame.avsc").write_text(json.dumps(schema))
    record = read(file.getvalue(), avro_schema=str(path))
    assert (record.details.attributes, record.fields) == (attributes, {"uri": "x"})


VALUES = st.recursive(
    st.none() | st.integers(-2, 9) | st.floats() | st.sampled_from(["", "x", "1|1|x", "pose2D"]),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(
            st.sampled_from(["x", "y", "size", "counts", "data", "dims", "type"]), inner
        )
    ),
    max_leaves=12,
)
DETAILS = [
    *(
        "attributes",
        "masks",
        "keypoints",
        "track_ids",
        "fields",
        "oriented_boxes",
        "boxes_3d",
        "id",
    ),
    *("segments", "points", "rle", "tensors", "pose", "embedding", "bbox3d", "info"),
]
JSON_SAMPLES = [name for name in RIGHT if sample(name)[:1] in b"{["]


@given(st.sampled_from(JSON_SAMPLES), st.sampled_from(DETAILS), VALUES)
def test_whatever_stands_in_a_detail_s_place_the_box_is_kept(name, detail, odd):
    def spoilt(part):
        if isinstance(part, dict) and part.keys() & {"confidence", "roi_type", "objects"}:
            return {key: spoilt(its) for key, its in part.items()} | {detail: odd}
        return [*map(spoilt, part)] if isinstance(part, list) else part

    sent, format = spoilt(parsed(name)), RIGHT[name][0]
    if not (detail == "id" and format == "deepstream"):
        assert len(rows(read(sent, *NAMED, format=format))) == 1
    assert len(rows(read(TWO | {detail: [odd, odd]}))) == 2


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("rtsp://admin:p@ss@nvr/cam?channel=2&token=SECRET", "rtsp://nvr/cam?channel=2"),
        ("https://b.s3/1.jpg?X-Amz-Credential=SECRET&X-Amz-Signature=SECRET", "https://b.s3/1.jpg"),
        ("https://blob/1.jpg?sig=SECRETSECRET&v=3", "https://blob/1.jpg?v=3"),
        ("see https://h/a#access_token=SECRET", "see https://h/a"),
        ("https://shop.example or mail me@shop.example", None),
        ("rtsp://admin:two words@nvr/", "rtsp://nvr/"),
        ("https://h/get?from=rtsp%3A%2F%2Fadmin%3ASECRET%40nvr", "https://h/get"),
        ("https://h/get?file=2027-01-02_000123.jpg&camera=dock&t=1798000000", None),
        ("s3://frames/dock@2x/1.jpg", None),
    ],
)
def test_a_link_loses_its_credentials_and_nothing_else(url, kept):
    assert without_credentials(url) == (kept or url)


def test_secrets_and_whole_images_are_not_passed_on_unless_asked(caplog):
    caplog.set_level("WARNING", "streamfuse.service.deserializer")
    link = "https://me:SECRET@host/1.jpg"
    own = {"uri": link, "api_key": "SECRET", "more": {"Authorization": "SECRET", "zone": 3}}
    sent = TWO | own | {"image\x1b": "A" * 100_000, "attributes": [{"crop": link}, {}]}
    record = read(sent, unscored=0.2)
    assert record.fields == {"uri": "https://host/1.jpg", "more": {"zone": 3}}
    assert record.details.attributes[0] == {"crop": "https://host/1.jpg"}
    assert r"limits.field_bytes, so its field 'image\x1b' is" in caplog.text
    assert read(sent, settings={"output": {"redact": False}}).fields == own
    record = read(sent, settings={"output": {"fields": ["u*"], "details": []}})
    assert ([*record.fields], record.details) == (["uri"], None)


def test_many_small_fields_keep_within_the_limit_together():
    record = read(TWO | {f"f{n}": "x" * n for n in range(200)})
    assert 3000 < len(msgpack.packb(record.fields)) <= 4096
    assert "f1" in record.fields


def test_only_trace_headers_are_passed_on_and_long_baggage_does_not_displace_them():
    trace = [("X-B3-TraceId", b"1"), ("traceparent", b"00-ab-cd-01")]
    others = [("authorization", b"SECRET"), ("baggage", b"x" * 3000), ("b3", None)]
    assert [*read(TWO, headers=others + trace).headers] == trace


def test_protobuf_s_zeros_which_it_leaves_out_shift_no_object_s_fields():
    def numbers(**given):
        return b"".join(struct.pack("<Bf", int(n[1]) << 3 | 5, its) for n, its in given.items())

    at_the_edge = field(2, numbers(f2=2, f3=3, f4=4)) + field(3, b"car")
    inside = field(1, b"7") + field(2, numbers(f1=5, f2=6, f3=7, f4=8)) + numbers(f4=0.25)
    value = b"\n\x034.0" + field(2, b"1") + field(5, at_the_edge) + field(5, inside)
    record = read(value, b"s", format="deepstream", unscored=0.75)
    assert rows_of(record).tolist() == [[0, 2, 3, 4], [5, 6, 7, 8]]
    assert struct.unpack("<2f", record.scores) == (0.75, 0.25)
    assert [record.names.labels[at] for at in record.labels[::2]] == ["car", "object"]
    assert record.details.attributes == [{}, {"track_id": 7}]
