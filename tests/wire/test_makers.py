"""Each sample has one person. They follow their makers' source code; those named confluent-* were
written by confluent-kafka's serializers.
"""

import gzip
import json
import pickle
import struct
from contextlib import suppress
from pathlib import Path

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfuse.wire import extras
from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.formats import FORMATS, deepstream_protobuf
from tests.wire.reading import read, rows
from tests.wire.senders import SENDERS

SAMPLES = Path(__file__).with_name("samples")
BOX, SECOND = (100, 50, 180, 250), 1_772_359_204 * 10**9
AT_563 = SECOND + 563_000_000
# By sample: its format, stream, frame, time, score and label. "key" and 9 are the key and header.
RIGHT = {
    "ds-protobuf": ("deepstream", "dock", 120, 10**9, 0.75, "person"),
    "confluent-ds-protobuf": ("deepstream", "dock", 120, SECOND, 0.75, "person"),
    "ds-mdx-frame-json": ("deepstream", "dock", 120, SECOND, 0.75, "Person"),
    "ds-minimal-empty-sensor": ("deepstream", "key", 120, SECOND, 0.75, "Person"),
    "ds-minimal-sv3dt-no-embedding": ("deepstream", "dock", 120, SECOND, 0.75, "person"),
    "ds-minimal-newapi-no-classifier": ("deepstream", "dock", 120, SECOND, 0.5, "person"),
    "ds-minimal-pose-embedding": ("deepstream", "dock", 120, SECOND, 0.75, "Person"),
    "dl-pipeline-server-envelope": ("dlstreamer", "key", 120, AT_563, 0.75, "person"),
    "dl-system-timestamp-default": ("dlstreamer", "dock", 120, AT_563, 0.75, "person"),
    "dl-rtp-ntp": ("dlstreamer", "dock", 120, AT_563, 0.75, "person"),
    "rf-pipeline-sink": ("roboflow", "key", 120, SECOND + 123_000, 0.75, "person"),
    "rf-workflow-named-output": ("roboflow", "key", 9, None, 0.75, "person"),
    "rf-workflow-http": ("roboflow", "key", 9, None, 0.75, "person"),
    "ul-to-json-inside-object": ("ultralytics", "dock", 120, None, 0.75, "person"),
    "ul-track-segment-pose": ("ultralytics", "key", 9, None, 0.75, "person"),
    "ul-obb": ("ultralytics", "key", 9, None, 0.75, "person"),
    "schema-registry-framed": ("streamfuse", "dock", 120, None, 0.75, "object"),
    "confluent-json": ("streamfuse", "dock", 120, None, 0.75, "person"),
}
NAMED = b"key", [("frame", b"9")]


def sample(name):
    return next(SAMPLES.glob(f"{name}.*")).read_bytes()


def parsed(name):
    return json.loads(sample(name))


@pytest.mark.parametrize("name", RIGHT)
def test_each_maker_s_message_is_read_rightly(name):
    format, *about, score, label = RIGHT[name]
    record = read(sample(name), *NAMED, format=format)
    frame = record.frame if record.tick is None else record.tick
    assert ([record.stream, frame, record.time_ns], rows(record)) == (about, [(*BOX, score, label)])


@pytest.mark.parametrize("name", RIGHT)
def test_under_any_other_format_the_dead_letter_names_the_right_one(name):
    for format in FORMATS.keys() - {RIGHT[name][0]}:
        with pytest.raises(BadRecord, match=f"It seems to be in the format {RIGHT[name][0]}$"):
            read(sample(name), *NAMED, format=format, time_from="kafka")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("value", "said"),
    [
        (sample("ds-full"), "`payload-type`"),
        ([parsed("ds-full")], "`payload-type`"),
        (sample("confluent-avro"), "Schema Registry id 1; for Avro, set"),
        ({"version": "ds3d/1.0", "datamap@timestamp": "1", "2d_objects": ["1|2|3|4|1|a"]}, "3D"),
        ({"schema": {}, "payload": parsed("dl-rtp-ntp")}, "Kafka Connect"),
        ({"specversion": "1.0", "source": "dock", "data": parsed("dl-rtp-ntp")}, "CloudEvent"),
        ({"source": "dock", "timestamp": 4, "hits": [BOX]}, "fields 'source', 'timestamp', 'hits'"),
        ({"rtsp://me:secret@cam/1": [BOX]}, "fields 'rtsp://cam/1'"),
        (
            [{"xmin": 1, "ymin": 2, "xmax": 3, "ymax": 4}],
            "a list of objects with the fields 'xmin'",
        ),
        (gzip.compress(sample("ul-obb"), mtime=0), "gzip"),
        (pickle.dumps(parsed("ul-obb"), 4), "pickle"),
        (str(parsed("ul-obb")).encode(), "json.dumps"),
        (sample("ul-obb")[:-9], "cut short"),
        (b"120,100,50,180,250", "plain text"),
    ],
)
def test_what_no_format_reads_is_named(format, value, said):
    with pytest.raises(BadRecord, match=said):
        read(value, *NAMED, format=format, time_from="kafka")


STEP, SERVED = parsed("rf-workflow-named-output"), parsed("dl-pipeline-server-envelope")["metadata"]
PLAIN = parsed("dl-rtp-ntp")
CLASSES = {"predictions": [{"class": "day", "confidence": 0.9}], "top": "day"}


def without(message, *names):
    return {name: value for name, value in message.items() if name not in names}


@pytest.mark.parametrize(
    ("format", "value"),
    [
        ("dlstreamer", SERVED),
        ("dlstreamer", {"metadata": without(SERVED, "objects", "resolution"), "blob": ""}),
        ("dlstreamer", {"metadata": without(SERVED, "gva_meta")}),
        ("roboflow", [STEP]),
        ("roboflow", {"outputs": [STEP | {"weather": CLASSES, "crop": None}]}),
        ("roboflow", [parsed("rf-pipeline-sink")]),
        ("ultralytics", json.dumps(sample("ul-obb").decode()).encode()),
        ("ultralytics", b"\xef\xbb\xbf" + sample("ul-obb")),
        ("ultralytics", b"\1" + bytes(16) + sample("ul-obb")),
        ("ultralytics", {"detections": [], "results": parsed("ul-obb")}),
        ("deepstream", b"\n" + sample("ds-minimal-sv3dt-no-embedding")),
    ],
)
def test_other_envelopes_are_read(format, value):
    assert rows(read(value, *NAMED, format=format)) == [(*BOX, 0.75, "person")]


@pytest.mark.parametrize(
    ("format", "value", "said"),
    [
        ("roboflow", STEP | {"tracked": STEP["model_predictions"]}, "2 of its outputs"),
        ("roboflow", {"outputs": [STEP, STEP]}, "results for 2 images"),
        ("roboflow", {"outputs": []}, "results for 0 images"),
        ("roboflow", {"outputs": [{"predictions": None}]}, "no `predictions`"),
        ("roboflow", {"predictions": [], "top": ""}, "`top` class"),
        ("ultralytics", {"detections": ""}, "empty"),
        ("dlstreamer", {}, "no `objects`"),
        ("dlstreamer", without(PLAIN, "objects") | {"tensors": [{"data": BOX}]}, "no `objects`"),
        ("dlstreamer", PLAIN | {"objects": [dict(zip("xywh", BOX, strict=True))]}, "`detection`"),
        ("deepstream", b"\n\x031.0\x12\x017" + b"\x32\x02\x08\x01", "other fields"),
        ("deepstream", b"\n\x034.0\x12\x017" + b"\x2a\x03\x0a\x017", "no `bbox`"),
        ("deepstream", {"objects": [{"bbox": {"left": 1, "rightX": 3, "bottomY": 4}}]}, "`left`"),
        ("deepstream", sample("ds-protobuf")[:-2], "not DeepStream's protobuf"),
    ],
)
def test_what_is_ambiguous_or_has_its_boxes_elsewhere_is_refused(format, value, said):
    with pytest.raises(BadRecord, match=said):
        read(value, *NAMED, format=format)


WHOLE_FRAME = {"x": 0, "y": 0, "w": 640, "h": 480, "weather": {"label": "rain"}}


@pytest.mark.parametrize(
    ("format", "value"),
    [
        ("dlstreamer", without(PLAIN, "objects") | {"tags": {"zone": BOX}, "detector": "v8"}),
        ("dlstreamer", PLAIN | {"objects": [WHOLE_FRAME]}),
        ("dlstreamer", {"metadata": without(SERVED, "objects") | {"gva_meta": []}, "blob": ""}),
        ("roboflow", {"found": {"image": {"width": None, "height": None}, "predictions": []}}),
        ("ultralytics", {"detections": "[]"}),
        ("deepstream", sample("ds-protobuf")[:20]),
    ],
)
def test_a_maker_s_own_empty_frame_is_one(format, value):
    assert rows(read(value, *NAMED, format=format)) == []


def test_what_a_maker_leaves_out_has_its_default():
    at_edge = {"id": "1", "objects": [{"bbox": {"topY": 5, "rightX": 9, "bottomY": 9}}]}
    assert rows(read(at_edge, *NAMED, format="deepstream")) == [(0, 5, 9, 9, 0.5, "object")]
    tracked = sample("ds-protobuf")[:-4] + struct.pack("<f", -0.1)
    assert rows(read(tracked, format="deepstream")) == [(*BOX, 0.5, "person")]
    followed = PLAIN | {"objects": [without(PLAIN["objects"][0], "detection")]}
    assert rows(read(followed, format="dlstreamer")) == [(*BOX, 0.5, "person")]


def test_a_stream_and_frame_that_a_maker_numbers_serve_where_there_is_no_other():
    assert read(sample("rf-pipeline-sink"), format="roboflow").stream == "0"
    assert read(sample("ds-minimal-empty-sensor"), format="deepstream", stream="a").stream == "a"
    record = read(sample("dl-pipeline-server-envelope"), b"k", format="dlstreamer", match="id")
    assert (record.frame, record.tick) == (120, None)


def test_boxes_without_a_confidence_are_reported_once(caplog):
    caplog.set_level("WARNING", "streamfuse.service.deserializer")  # `doctor` silences it.
    source = {"format": "deepstream", "unscored": 0.75, "source_id": "x", "source_from": "header:x"}
    read(sample("ds-minimal-pose-embedding"), **source)
    assert not caplog.records
    for _ in range(2):
        read(sample("ds-minimal-newapi-no-classifier"), **source)
    assert caplog.messages == [
        "source 'a' sends boxes without a confidence, so they get its `unscored`, 0.75"
    ]


def test_without_its_library_protobuf_says_what_to_install(monkeypatch):
    deepstream_protobuf._classes.cache_clear()
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(BadRecord, match=r"pip install 'streamfuse\[protobuf\]'"):
        read(sample("ds-protobuf"), format="deepstream")


DOCUMENTS = [json.loads(path.read_bytes()) for path in sorted(SAMPLES.glob("*.json"))]
DOCUMENTS += [json.loads(send("dock", 1, [BOX], [0.75], ["person"])) for send in SENDERS.values()]
KEYS = st.sampled_from(
    [
        *("objects", "predictions", "detections", "results", "outputs", "metadata", "gva_meta"),
        *("data", "payload", "boxes", "hits"),
    ]
)
BESIDE = st.sampled_from([{}, {"source": "dock", "timestamp": 4}, without(PLAIN, "objects")])
PATHS = [
    {"objects": "detections", "box": ["box.x1", "box.y1", "box.x2", "box.y2"]},
    {"box": "objects[*].bbox"},
    {"box": "predictions[?score > `0.1`].bbox"},
    {"box": "[].bbox"},
]
SOURCES = [{"format": name} for name in FORMATS] + [{"format": "custom", "paths": p} for p in PATHS]


@st.composite
def reshaped(draw):
    """A sample's box, moved about as envelopes, serializers and other versions move it."""
    document = draw(st.sampled_from(DOCUMENTS))
    for change in draw(st.lists(st.sampled_from(["wrap", "list", "quote", "rename"]), max_size=3)):
        if change == "wrap":
            document = draw(BESIDE) | {draw(KEYS): document}
        elif change == "list":
            document = [document]
        elif change == "quote":
            document = json.dumps(document)
        elif isinstance(document, dict):
            # An empty list, under the name that a format reads, would be a true empty frame.
            old, new = draw(st.sampled_from([k for k in document if document[k]])), draw(KEYS)
            document = {new: document[old]} | without(document, old)
    text = json.dumps(document).encode()
    return draw(st.sampled_from([text, bytes(5) + text, msgpack.packb(document)]))


@settings(max_examples=500)
@given(reshaped())
def test_any_shape_gives_its_box_or_a_dead_letter_that_says_what_it_is_and_no_empty_frame(value):
    for source in SOURCES:
        try:
            record = read(value, *NAMED, time_from="kafka", **source)
        except BadRecord as error:
            assert "It seems to be" in str(error)
            continue
        if source["format"] == "custom":
            assert len(rows(record)) == 1
        else:
            assert [row[:4] for row in rows(record)] == [BOX]


@settings(max_examples=200)
@given(st.sampled_from(sorted(SAMPLES.glob("*.bin"))), st.data())
def test_damaged_binary_values_are_read_or_refused(path, data):
    value = bytearray(path.read_bytes())
    value[data.draw(st.integers(0, len(value) - 1))] = data.draw(st.integers(0, 255))
    for source in {"format": "deepstream"}, {"avro_schema": str(SAMPLES / "frame.avsc")}:
        with suppress(BadRecord):
            record = read(bytes(value), *NAMED, **source)
            assert len(record.boxes) == 4 * len(record.scores)
