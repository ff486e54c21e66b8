from random import Random
from string import ascii_letters, digits

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.urls import without_secrets
from tests.wire.reading import read

CAM = "rtsp://nvr/cam"
EMPTY = {"frame": 1, "boxes": [], "scores": []}
UUID = "550e8400-e29b-41d4-a716-44665544000"


def stream_of(url, **source):
    return read(EMPTY, url.encode(), **source).stream


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://admin:pw@nvr/cam?subtype=0&token=x&channel=2", f"{CAM}?channel=2&subtype=0"),
        ("rtsp://admin:p/w?@d@nvr/cam?x=7", f"{CAM}?x=7"),
        ("rtsp://nvr:554?password=a@b&cam=north", "rtsp://nvr:554?cam=north"),
        ("rtsp://u:p@[::1]:554/a@b", "rtsp://[::1]:554/a@b"),
        ("rtsp://h/user=admin_password=a_1_channel=1_stream=0", "rtsp://h/channel=1_stream=0"),
        ("rtsp://h/user=admin&password=&channel=1", "rtsp://h/channel=1"),
        ("srt://h:9000?streamid=gate&passphrase=x", "srt://h:9000?streamid=gate"),
        ("https://h/a?X-Amz-Date=1&X-Amz-Signature=2&streamKey=abcdefgh", "https://h/a"),
        ("who? me&you", "who? me&you"),
    ],
)
def test_a_name_keeps_what_selects_the_camera(url, name):
    assert stream_of(url) == name


@pytest.mark.parametrize("parameter", ["channel=", "feed=", "passage=", "x=", "guid=", "key=", ""])
@pytest.mark.parametrize("value", ["", "160", "north"])
def test_cameras_of_one_recorder_are_two_streams_whatever_the_parameter(parameter, value):
    one, two = (f"rtsp://u:pw@nvr/cam?subtype=0&{parameter}{value}{n}&token={n}" for n in (1, 2))
    assert stream_of(one) != stream_of(two)


@pytest.mark.parametrize("start", [f"zz={UUID}", f"channel=1&id={UUID}", "src=rtsp://u:pw@h/"])
def test_long_ids_tell_cameras_apart(start):
    assert stream_of(f"{CAM}?{start}1") != stream_of(f"{CAM}?{start}2")


@pytest.mark.parametrize(
    ("query", "length"),
    [("access_token=", 3), ("apikey=", 8), ("channel=1&zz=", 16), ("ch=1&", 16), ("zz=", 64)],
)
def test_a_camera_keeps_its_name_while_its_token_rotates(query, length):
    tokens = ("".join(Random(n).choices(ascii_letters + digits, k=length)) for n in range(50))
    assert len({stream_of(f"{CAM}?{query}{token}") for token in tokens}) == 1


@settings(derandomize=True)
@given(st.text("abeopqxyz_", max_size=8), st.text("&=@:/?;#%a1", max_size=4), st.booleans())
def test_no_secret_is_shown_and_a_name_read_again_stays(parameter, odd, as_login):
    login = f"u:hunter2{odd}@" if as_login else ""
    name = without_secrets(f"rtsp://{login}nvr/cam?channel=1&{parameter}=hunter2{odd}")
    assert "hunter2" not in name
    assert without_secrets(name) == name


@pytest.mark.parametrize("parameter", ["channel", "feed", "token"])
def test_each_camera_gets_its_own_alias_whatever_else_its_url_holds(parameter):
    aliases = {CAM: "rest", f"{CAM}?{parameter}=a": "gate", f"{CAM}?{parameter}=b": "dock"}
    urls = [f"rtsp://u:pw@nvr/cam?zz={n}x&{parameter}={c}" for n, c in enumerate("abac")]
    found = [stream_of(url, stream_aliases=aliases) for url in urls]
    assert found == ["gate", "dock", "gate", "rest"]


def test_the_name_that_is_shown_serves_as_an_alias():
    url = f"{CAM}?feed=north&token=x"
    assert stream_of(url, stream_aliases={stream_of(url): "gate"}) == "gate"


def test_a_url_without_a_query_stands_for_its_queries():
    message, url = EMPTY | {"boxes": [[1, 1, 2, 2]], "scores": [1]}, f"{CAM}?channel=1".encode()
    record = read(message, url, streams=[CAM], stream_geometry={CAM: {"boxes": "xywh"}})
    assert memoryview(record.boxes).cast("f").tolist() == [1, 1, 3, 3]


def test_an_alias_that_catches_two_cameras_is_logged_once(caplog):
    caplog.set_level("WARNING", "streamfuse.service.deserializer")  # `doctor` silences it.
    for channel in 1, 2, 3:
        stream_of(f"{CAM}?channel={channel}&pwd=hunter2", stream_aliases={CAM: "both"})
    [said] = caplog.messages
    assert f"'{CAM}?channel=1' and '{CAM}?channel=2' the stream 'both'" in said


@pytest.mark.parametrize(("end", "source"), [(b"\xff", {}), (b"x", {"frame_from": "key"})])
def test_an_error_quotes_no_password(end, source):
    with pytest.raises(BadRecord, match=r"b'rtsp://\.\.\.'"):
        read(EMPTY | {"stream": "s" if source else None}, b"rtsp://u:hunter2@h/" + end, **source)
