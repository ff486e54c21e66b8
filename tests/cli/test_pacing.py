"""`--stride` and `--delay`, and what files and settings say of a source's pace."""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from streamfuse import fitting, offline
from streamfuse.tools import compare
from tests.cli.running import run
from tests.cli.test_config import config
from tests.files.samples import SOURCES, save

LENGTH = 120
EVERY, TWO = range(LENGTH), "--source a=a --source b=b"
FUSE = f"fuse {TWO} --out out.json"
FITTING = f"--fit-truth a {TWO.replace('--source', '--fit-source')}"
# By command: the function that it hands the tables to, and how to find them among the arguments.
HANDS = {
    FUSE: (offline, "fuse_tables", lambda given: [given[2]]),
    f"fit {TWO} --out m": (fitting, "fit_unlabelled", lambda given: [given[1]]),
    f"fit {TWO} --truth a --out m": (fitting, "fit", lambda given: [given[1]]),
    f"compare {FITTING} --truth a {TWO} --out r": (
        compare,
        "compare",
        lambda given: [data.sources for data in given[1:3]],
    ),
}


def write(source, frames, video="cam"):
    """One box in each of these frames, which are counted from 0."""
    Path(source).mkdir(exist_ok=True)
    rows = (f"{frame + 1},1,{frame},0,50,100,0.9\n" for frame in frames)
    Path(source, f"{video}.txt").write_text("".join(rows))


@pytest.fixture(autouse=True)
def beside_a_video(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a", EVERY)
    write("b", EVERY)


def handed(options="", command=FUSE):
    """Each set of tables that the command would go on to work with, and what it warned of."""
    module, function, tables = HANDS[command]
    with patch.object(module, function, side_effect=SystemExit(0)) as called:
        ran = run(f"{command} {options}")
    assert ran.status == 0
    return tables(called.call_args.args), ran.err


def frames_of_b(options=""):
    """Those in which it is not missing."""
    (tables,), warned = handed(options)
    return np.setdiff1d(np.arange(len(tables["a"])), tables["b"].absent).tolist(), warned


@pytest.mark.parametrize("command", HANDS)
def test_every_command_works_with_the_stride_and_the_delay(command):
    narrowed = config(fusion={"labels": ["person"]})
    with patch.object(fitting, "fit"):
        sets, _ = handed(f"--stride b=5 --delay b=3 {narrowed}", command)
    for a, b in (tables.values() for tables in sets):
        assert (len(a), len(a.absent), len(a.arrivals)) == (LENGTH, 0, 0)
        assert b.frames.tolist() == np.setdiff1d(EVERY, b.absent).tolist() == [*EVERY[::5]]
        assert (b.arrivals[b.frames] == b.frames + 3).all()


def test_a_source_that_ran_on_every_fifth_frame_is_missing_in_between():
    write("b", set(EVERY[2::5]) - {2, 52})
    frames, warned = frames_of_b()
    assert frames == [*EVERY[2::5]]
    assert warned.count("\n") == warned.count("'b' has boxes in only one frame in 5") == 1
    assert frames_of_b("--stride b=1") == ([*EVERY], "")


def test_a_short_video_takes_the_stride_that_the_others_show():
    write("b", EVERY[::5])
    write("a", range(10), "dock")
    write("b", [1, 6], "dock")
    assert frames_of_b()[0] == [*EVERY[::5], LENGTH + 1, LENGTH + 6]


@pytest.mark.parametrize(
    "frames",
    [EVERY[:50:5], [*EVERY[::5], 61], np.cumsum([2, 4, 6] * 9), []],
    ids=["a short run", "one box off the beat", "mostly longer gaps", "no boxes"],
)
def test_a_source_that_only_seldom_sees_something_is_never_missing(frames):
    write("b", frames)
    assert frames_of_b()[0] == [*EVERY]


def test_messages_are_taken_at_their_word():
    one = {"boxes": [[0, 0, 50, 100]], "scores": [0.9], "labels": ["person"]}
    none = {name: [] for name in one}
    lines = ({"stream": "cam", "frame": at + 1, **(none if at % 5 else one)} for at in EVERY)
    Path("b.jsonl").write_text("\n".join(map(json.dumps, lines)))
    with patch.dict(HANDS, {(command := FUSE.replace("b=b", "b=b.jsonl")): HANDS[FUSE]}):
        (tables,), _ = handed(config({"b": {"stride": 5}}), command)
    assert not len(tables["b"].absent)


def test_the_settings_give_a_stride_and_the_option_wins():
    given = config({"b": {"stride": 2.5}})
    frames, warned = frames_of_b(given)
    assert (frames[:5], len(frames)) == ([0, 3, 5, 8, 10], LENGTH / 2.5)
    assert "`stride` of 2.5" in warned
    assert frames_of_b(f"{given} --stride b=4") == ([*EVERY[::4]], "")


def test_an_entry_of_streams_gives_its_own_stride():
    for source in "ab":
        write(source, range(6), "dock")
    given = config(streams={"dock": {"sources": {"b": {"stride": 3}}}})
    (tables,), _ = handed(given, f"fit {TWO} --out m")
    assert (tables["b"].absent - LENGTH).tolist() == [1, 2, 4, 5]


def test_the_settings_do_not_thin_a_source_that_ran_at_their_stride():
    write("b", [3, 8, 18])
    assert frames_of_b(config({"b": {"stride": 5}}))[0] == [3, 8, 18]


def test_a_stride_that_misses_every_box_is_refused():
    write("b", EVERY[2::5])
    assert "--stride b=5 leaves none of its boxes" in run(f"{FUSE} --stride b=5").status


@pytest.mark.parametrize("option", ["--stride", "--delay"])
def test_stills_have_no_pace(option, tmp_path):
    save(tmp_path, SOURCES["voc"])
    folder = Path(next(iter(SOURCES["voc"]))).parent
    ran = run(f"fuse --source b={folder} --out out.json {option} b=2")
    assert f"{option} is for video, and these frames are stills" in ran.status


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--stride c=2", "--stride 'c=2' must start with a source's name and '=': a, b"),
        ("--stride b", "--stride of 'b' is '', not a whole number"),
        ("--delay b=400ms", "--delay of 'b' is '400ms', not a whole number of frames"),
        ("--stride b=0", "--stride of 'b' is 0; give 1 to"),
        ("--delay b=-1", "--delay of 'b' is -1; give 0 to 150 frames"),
        ("--delay b=151", "--delay of 'b' is 151; give 0 to 150 frames"),
        ("--stride b=2 --stride b=3", "--stride is given twice for 'b'"),
    ],
)
def test_a_mistake_is_named(options, message):
    assert message in run(f"{FUSE} {options}").status


@pytest.mark.parametrize("out", ["out.txt", "out.json"])
def test_what_only_a_slow_source_sees_is_written_in_every_frame_under_one_id(out):
    Path("a/cam.txt").write_text("".join(f"{at + 1},-1,900,0,50,100,0.9\n" for at in EVERY))
    assert run(f"fuse {TWO} --out {out} --stride b=5 --delay b=3").status == 0
    if out == "out.txt":
        frames, ids, left = np.loadtxt(out, delimiter=",")[:, :3].T
    else:
        rows = json.loads(Path(out).read_text())
        frames, ids, boxes, carried = (
            np.array([row[key] for row in rows])
            for key in ("image_id", "track_id", "bbox", "carried")
        )
        left = boxes[:, 0]
        assert (carried == (left < 800)).all()
    slow = left < 800
    assert len(set(frames[slow])) == LENGTH - 3
    assert len(set(ids[slow]) - {-1}) == 1
