import io
import json
import re
from datetime import UTC, datetime
from uuid import UUID

import fastavro
import pytest

from streamfuse.bus import registry as looking_up
from streamfuse.bus.memory import Stored
from streamfuse.core.errors import BusError, InputError, RefusedError
from streamfuse.service.avro import load_schemas
from streamfuse.service.deserializer import deserializers
from streamfuse.service.settings.loader import read_settings
from streamfuse.service.settings.schema import Settings
from streamfuse.wire import extras
from streamfuse.wire.decoding import BadRecord
from tests.service.web import SECRET, SchemaRegistry
from tests.wire.reading import read, rows
from tests.wire.test_makers import BOX, SAMPLES, sample

FILE = SAMPLES / "frame.avsc"
SCHEMA, FRAMED, GUID = json.loads(FILE.read_text()), sample("confluent-avro"), UUID(int=7)
ROWS = [(*BOX, 0.75, "person")]


def record_of(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


HIT = record_of("Hit", **dict.fromkeys(["x1", "y1", "x2", "y2", "p"], "float"))
TIME = {"type": "long", "logicalType": "timestamp-millis"}
OWN = record_of("Own", at=TIME, hits={"type": "array", "items": "Hit"})
# A later version, with its fields in another order.
LATER = SCHEMA | {"fields": SCHEMA["fields"][::-1]}
ANSWERS = {
    "/schemas/ids/1": {"schema": json.dumps(SCHEMA)},
    f"/schemas/guids/{GUID}": {"schema": json.dumps(SCHEMA)},
    "/schemas/ids/4": {"schema": json.dumps(LATER)},
    "/schemas/ids/5": {"schema": json.dumps(OWN), "references": [{"subject": "a/b", "version": 2}]},
    "/subjects/a%2Fb/versions/2": {"schema": json.dumps(HIT)},
    "/schemas/ids/6": {"schema": "message A {}", "schemaType": "PROTOBUF"},
}


def avro(id, schema, document, named=None):
    fastavro.schemaless_writer(file := io.BytesIO(), fastavro.parse_schema(schema, named), document)
    return b"\0" + id.to_bytes(4) + file.getvalue()


def frame(id, number):
    columns = {"boxes": [[*BOX]], "scores": [0.75], "labels": ["person"]}
    return avro(id, {1: SCHEMA, 4: LATER}[id], {"stream": "dock", "frame": number, **columns})


@pytest.fixture
def registry(closing):
    yield closing(SchemaRegistry(ANSWERS))
    looking_up.registry_of.cache_clear()


async def through(registry, value, headers=(), **source):
    settings = Settings(
        kafka={"bootstrap_servers": "memory:0", "schema_registry": registry.settings},
        sources={"a": {"topic": "a", **source}},
        output={"topic": "fused"},
    )
    entry = Stored(0, 0, b"dock", value, [("frame", b"1"), *headers])
    await load_schemas(settings, [("a", [entry])])
    parsed, route = deserializers(settings, 1)["a"].open(entry)
    return route.read(parsed, entry)


def test_a_schema_in_a_file_reads_framed_and_bare_values_that_fit_it_exactly():
    for value in FRAMED, FRAMED[5:]:
        assert rows(read(value, avro_schema=str(FILE))) == ROWS
    for value in FRAMED + b"\0", FRAMED[:-1], frame(4, 120):
        with pytest.raises(BadRecord, match="not Avro that fits `avro_schema`; it names the"):
            read(value, avro_schema=str(FILE))


def test_a_schema_that_cannot_be_used_is_refused_with_the_settings(tmp_path, monkeypatch):
    path = tmp_path / "settings.yaml"
    lines = "kafka: {bootstrap_servers: 'a:1'}", "output: {topic: o}", "sources:"
    path.write_text("\n".join([*lines, "  a: {topic: a, avro_schema: my.avsc}"]))
    with pytest.raises(InputError, match=re.escape(f"{tmp_path / 'my.avsc'}: No such file")):
        read_settings(path)
    (tmp_path / "my.avsc").write_text('{"type": "recrod"}')
    with pytest.raises(InputError, match="no Avro schema"):
        read_settings(path)
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"pip install 'streamfuse\[avro\]'"):
        read_settings(path)


async def test_each_value_is_read_by_its_writer_s_schema_which_is_asked_for_once(registry):
    for value in FRAMED, frame(4, 120), FRAMED, sample("confluent-json"):
        assert rows(await through(registry, value)) == ROWS
    in_header = [("__value_schema_id", b"\1" + GUID.bytes)]
    assert rows(await through(registry, FRAMED[5:], in_header)) == ROWS
    assert registry.asked == ["/schemas/ids/1", "/schemas/ids/4", f"/schemas/guids/{GUID}"]


async def test_a_team_s_own_schema_is_read_with_its_references_and_times(registry):
    fastavro.parse_schema(HIT, named := {})
    hit = dict(zip(["x1", "y1", "x2", "y2", "p"], [*BOX, 0.75], strict=True))
    value = avro(5, OWN, {"at": datetime.fromtimestamp(86_400.5, UTC), "hits": [hit]}, named)
    paths = {"time": "at", "objects": "hits", "box": ["x1", "y1", "x2", "y2"], "score": "p"}
    record = await through(registry, value, format="custom", paths=paths, frame_from="header:frame")
    assert (record.time_ns, rows(record)) == (86_400_500_000_000, [(*BOX, 0.75, "object")])
    with pytest.raises(BadRecord, match="an object with the fields 'at', 'hits'"):
        await through(registry, value)


@pytest.mark.parametrize(("id", "said"), [(9, "has none such"), (6, "PROTOBUF"), (4, "not Avro")])
async def test_a_value_that_the_registry_rules_out_is_a_dead_letter(registry, id, said):
    with pytest.raises(BadRecord, match=said):
        await through(registry, b"\0" + id.to_bytes(4) + FRAMED[5:])


@pytest.mark.parametrize("status", [503, 404, 302, 401])
async def test_a_registry_that_fails_condemns_no_record(registry, monkeypatch, status):
    monkeypatch.setattr(looking_up, "PATIENCE", 0)
    registry.failing = status
    with pytest.raises(RefusedError if status == 401 else BusError, match=f"status {status}"):
        await through(registry, FRAMED)
    registry.failing = None
    assert rows(await through(registry, FRAMED)) == ROWS
    assert "/moved" not in registry.asked


def test_an_outage_of_the_registry_loses_no_record(on_kafka, registry):
    kafka, log = {"schema_registry": registry.settings}, {"level": "debug"}
    site = on_kafka(partitions={"a": 1, "b": 1}, kafka=kafka, log=log)

    def play(id, numbers):
        for number in numbers:
            site.send_value("a", "dock", frame(id, number))
            site.send("b", "dock", number)
            site.run(0.03)

    replica = site.started()
    play(1, range(5))
    site.wait_for(5)
    registry.failing = 503
    play(1, range(5, 10))
    site.wait_for(10)
    play(4, range(10, 40))
    site.until(lambda: "reading waits for the schema 4" in site.logs())
    assert replica.ready()
    registry.failing = None
    assert [(f.frame, f.missing) for f in site.wait_for(40)] == [(n, ()) for n in range(40)]
    assert not site.read("dead-letters")
    assert SECRET not in site.logs()
