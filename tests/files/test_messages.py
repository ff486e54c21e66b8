import json

import pytest

from streamfuse import Fuser, files
from streamfuse.core.errors import InputError
from streamfuse.offline import fuse_tables

P = [10, 10, 20, 30]


def line(frame, **fields):
    message = {"stream": "cam", "frame": frame, "boxes": [P], "scores": [0.5], "labels": ["é"]}
    return json.dumps(message | fields, ensure_ascii=False)


@pytest.fixture
def load(tmp_path):
    def load(**texts):
        for name, text in texts.items():
            (tmp_path / f"{name}.jsonl").write_bytes(text.encode())
        return files.load({name: tmp_path / f"{name}.jsonl" for name in texts})

    return load


def test_no_line_is_a_missing_source_and_an_empty_one_saw_nothing(load):
    nothing = line(2, boxes=[], scores=[], labels=[])
    data = load(a="\n".join(map(line, [1, 2, 3])), b=f"{nothing}\n{line(1)}\n{line(7)}")
    fused = fuse_tables(Fuser(sources="ab"), data.frames, data.sources).table
    assert data.frames.ids.tolist() == [1, 2, 3, 7]
    assert fused.scores.tolist() == [0.5, 0.25, 0.5, 0.5]


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_an_untidy_file_is_the_same(load, end):
    data = load(a=f"\ufeff{line(2.0)}{end}{end}  {line(1, note='a' + chr(0x2028))}\r\n")
    assert (data.frames.ids.tolist(), data.sources["a"].names) == ([1, 2], ("é",))
    assert data.sources["a"].boxes.tolist() == [P, P]


def test_each_epoch_is_a_video_of_its_own(load):
    assert load(a=f"{line(5)}\n{line(5, epoch=1)}").frames.streams == ("cam", "cam#1")


def test_sources_of_different_sizes_are_brought_together(load):
    half = line(1, boxes=[[5, 5, 10, 15]], width=50, height=40)
    data = load(a=line(1, width=100, height=80), b=half)
    assert data.sources["b"].boxes.tolist() == [P]


def test_a_source_knows_its_declared_names_and_has_its_commonest_version(load):
    lines = [line(n, labels=[1], names=["cat", "dog"], version=v) for n, v in enumerate("122")]
    data = load(a="\n".join(lines))
    table = data.sources["a"]
    assert (table.names, table.labels.tolist()) == (("cat", "dog"), [1, 1, 1])
    assert data.versions == {"a": "2"}


def test_an_empty_recording_is_missing_everywhere(load):
    assert load(a=line(1), b="").sources["b"].absent.tolist() == [0]


@pytest.mark.parametrize(
    ("second", "said"),
    [
        (line(2)[:-9], "line 2: neither msgpack nor JSON"),
        ("Camera 2", "line 2: each line must be one message"),
        (line(2, scores=[]), "line 2: 1 boxes but 0 scores"),
        (line(1), "line 2: frame 1 of 'cam' is also on line 1"),
    ],
)
def test_a_bad_line_is_named(load, second, said):
    with pytest.raises(InputError, match=said):
        load(a=f"{line(1)}\n{second}")
