"""The quick codec must agree with aiokafka's own, in every version that a broker may choose."""

import random

import pytest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import Array, Bytes, Schema, String

from streamfuse.bus.kafka.codec import quickened

REQUESTS = (
    FetchRequest(20, 1, 1 << 20, 0, [("a", [(0, 1 << 40, 9), (1, 0, 9)]), ("b", [])]),
    OffsetRequest(-2, 0, [("a", [(0, -1), (1, -1)])]),
    ProduceRequest(None, -1, 1000, [("a", [(0, b"batch"), (1, b"")])]),
)


def made_up(field, draw):
    if isinstance(field, Schema):
        return tuple(made_up(each, draw) for each in field.fields)
    if isinstance(field, Array):
        return [made_up(field.array_of, draw) for _ in range(2)]
    if isinstance(field, String):
        return "topic"
    return draw.choice([None, b"", b"batch"]) if field is Bytes else draw.randint(-100, 100)


@pytest.mark.parametrize("request_", REQUESTS, ids=lambda each: type(each).__name__)
def test_requests_and_answers_are_the_same_as_aiokafkas(request_):
    for kind in request_._CLASSES:
        versions = {kind.API_KEY: (kind.API_VERSION,) * 2}
        usual, quick = request_.prepare(versions), quickened(request_).prepare(versions)
        assert quick.encode() == usual.encode()
        schema = usual.RESPONSE_TYPE.SCHEMA
        sent = schema.encode(made_up(schema, random.Random(0)))
        assert vars(quick.RESPONSE_TYPE.decode(sent)) == vars(usual.RESPONSE_TYPE.decode(sent))
