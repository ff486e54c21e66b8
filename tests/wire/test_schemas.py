import json

import jsonschema
import msgpack
import pytest
import yaml

from schemas.generate import schemas
from streamfuse import read_fused
from tests.service.test_settings import SHORTEST
from tests.wire.examples import SCHEMAS, examples


def schema(name):
    return json.loads((SCHEMAS / f"{name}.schema.json").read_text())


@pytest.mark.parametrize(("name", "text"), schemas().items(), ids=schemas())
def test_the_schemas_are_those_of_the_code(name, text):
    assert (SCHEMAS / name).read_text() == text, "run `make schemas`"
    jsonschema.Draft202012Validator.check_schema(json.loads(text))


def test_the_code_writes_the_examples_byte_for_byte():
    for name, value in examples().items():
        assert (SCHEMAS / "examples" / name).read_bytes() == value


@pytest.mark.parametrize("example", sorted((SCHEMAS / "examples").iterdir()), ids=lambda p: p.name)
def test_the_examples_follow_their_schemas(example):
    read = json.loads if example.suffix == ".json" else msgpack.unpackb
    fields = read(example.read_bytes())
    fields = {name: "" if isinstance(value, bytes) else value for name, value in fields.items()}
    jsonschema.validate(fields, schema(example.stem))
    jsonschema.validate(fields, schema("detections"))


@pytest.mark.parametrize("folder", [SCHEMAS / "examples", SCHEMAS.parent / "tests/stored"])
@pytest.mark.parametrize("form", ["json", "msgpack"])
def test_a_fused_message_of_format_1_opens(form, folder):
    frame = read_fused((folder / f"fused.{form}").read_bytes())
    found = frame.detections
    assert (frame.stream, frame.epoch, frame.frame, frame.missing) == ("dock-east", 0, 4812, ("c",))
    assert found.boxes.tolist() == [[101, 50, 181, 250], [400, 60, 700, 220]]
    assert (found.scores.tolist(), found.labels.tolist()) == ([0.5, 0.25], ["person", "car"])
    assert (found.sources, found.members.tolist()) == (("a", "b"), [[0, 0], [1, -1]])
    assert (found.track_ids.shape, found.velocities.tolist()) == ((2,), [[0, 0]] * 2)


def test_the_settings_schema_takes_a_real_file_and_refuses_a_wrong_one():
    settings = yaml.safe_load(SHORTEST + "alignment: {timeout: 1s}")
    jsonschema.validate(settings, schema("settings"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**settings, "ouptut": {}}, schema("settings"))


def test_the_asyncapi_document_points_at_both_message_schemas():
    channels = yaml.safe_load((SCHEMAS / "asyncapi.yaml").read_text())["channels"]
    for name in "detections", "fused":
        assert channels[name]["messages"][name]["payload"]["$ref"] == f"{name}.schema.json"
