import json

import msgpack
import pytest

URL, NAME = 'rtsp://admin:hun"ter2 @nvr/cam?channel=2&token=sesame', "rtsp://nvr/cam?channel=2"
BAD = {"stream": URL, "frame": 1, "boxes": [], "scores": [1], "more": [{URL: f"from {URL}"}]}
AS_JSON = json.dumps(BAD).encode()


def letter_for(in_memory, value, **settings):
    site = in_memory(**settings)
    site.started()
    site.send_value("a", URL, value, headers=[("stream", URL.encode())])
    site.run(0.2)
    [letter] = site.read("dead-letters")
    everything = repr((letter.key, letter.value, letter.headers)) + site.logs()
    assert not any(secret in everything for secret in ("admin", "hun", "ter2", "sesame"))
    return letter


@pytest.mark.parametrize(
    ("value", "parse"),
    [
        (AS_JSON, json.loads),
        (AS_JSON.replace(b"/", rb"\/"), json.loads),
        (msgpack.packb(BAD), msgpack.unpackb),
    ],
)
def test_a_dead_letter_names_its_stream_without_the_secrets(in_memory, value, parse):
    letter = letter_for(in_memory, value)
    assert letter.key == NAME.encode()
    assert parse(letter.value) == BAD | {"stream": NAME, "more": [{NAME: f"from {NAME}"}]}


@pytest.mark.parametrize("value", [AS_JSON[:28], msgpack.packb(BAD)[:26], repr(BAD).encode()])
def test_a_value_that_cannot_be_parsed_ends_at_its_first_url(in_memory, value):
    assert letter_for(in_memory, value).value.endswith(b"rtsp://...")


def test_an_error_that_quotes_the_input_keeps_no_secret(in_memory):
    value = json.dumps({"sensorId": URL, "id": "1", "objects": [URL]}).encode()
    letter_for(in_memory, value, sources={"a": {"format": "deepstream"}})
