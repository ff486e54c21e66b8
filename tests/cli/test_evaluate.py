import io
import json
import subprocess
import sys

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from streamfuse.cli import main
from streamfuse.cli.progress import progress_bars
from streamfuse.jit import dispatcher
from tests.files.samples import SOURCES, TRUTHS, result, save


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    """Run the command beside the sample files, and return its exit status, stdout and stderr."""
    save(tmp_path, TRUTHS["coco"] | TRUTHS["yolo"] | SOURCES["coco"] | {"a=b.json": []})
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["streamfuse", "evaluate", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_json_is_alone_on_stdout(evaluate):
    code, out, err = evaluate(
        "--truth truth.json --source é=results.json --source no=a=b.json --json"
    )
    scores = json.loads(out)
    assert {name: (each["ap"], each["ap50"]) for name, each in scores.items()} == {
        "é": (1, 1),
        "no": (0, 0),
    }
    assert (code, err) == (0, 'warning: source "no" (a=b.json) has no boxes\n')


def test_the_table_shows_names_as_they_were_typed(evaluate):
    code, out, err = evaluate("--truth true --frames truth.json --source [/red]:cat:=results.json")
    assert out.splitlines()[-1].split() == ["[/red]:cat:", "100.0", "100.0", "100.0", "3"]
    assert (code, err) == (0, "")


def test_ties_between_video_frames_break_by_image_id_as_in_pycocotools(evaluate, tmp_path):
    truth = {
        "info": {},
        "images": [{"id": id, "video_id": 1, "frame_id": 9 - id} for id in (1, 2)],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [result(2, id=1, area=12, iscrowd=0)],
    }
    save(tmp_path, {"t.json": truth, "r.json": [result(1), result(2)]})
    ours = json.loads(evaluate("--truth t.json --source a=r.json --json")[1])["a"]
    coco = COCO("t.json")
    theirs = COCOeval(coco, coco.loadRes("r.json"), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    theirs.summarize()
    assert [ours["ap"], ours["ap50"], ours["ap75"]] == pytest.approx(theirs.stats[:3])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--truth truth.json --source results.json", "is not NAME=PATH"),
        ("--truth truth.json --source =results.json", "is not NAME=PATH"),
        ("--truth truth.json --source a=results.json --source a=x", "'a' is given twice"),
        ("--truth truth.json --source a=absent", "absent: cannot be read"),
        ("--truth blank.json --source a=results.json", "the truth has no objects"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failure(evaluate, tmp_path, line, message):
    save(tmp_path, {"blank.json": {"images": [{"id": 10}], "annotations": []}})
    # Python prints an exit status that is text, and exits with 1.
    code, out, _ = evaluate(line)
    assert code.startswith("error: ") and message in code and "\n" not in code
    assert out == ""


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_drawn_on_a_terminal_only(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bars() as progress:
        progress("Reading [/b]", 1, 2)
        for _ in range(2):
            dispatcher.log.info("compiling")
    assert screen.getvalue().count("compiling") == terminal
    assert ("Reading [/b]" in screen.getvalue()) == terminal


def test_help_loads_no_numerical_library():
    script = "import sys, streamfuse.cli.evaluate; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.fixture
def with_ids(evaluate, tmp_path):
    """One person in four frames. The id of `ids` changes half way, and `twice` has it doubled."""
    files = {"gt": [5] * 4, "ids": [1, 1, 2, 2], "none": [-1] * 4, "twice": [1] * 8}
    for name, ids in files.items():
        (tmp_path / name).mkdir()
        rows = (f"{at % 4 + 1},{each},0,0,50,100,1\n" for at, each in enumerate(ids))
        (tmp_path / name / "cam.txt").write_text("".join(rows))
    return evaluate


def test_ids_are_scored_where_both_sides_have_them(with_ids):
    _, out, _ = with_ids("--truth gt --source ids=ids --source none=none")
    headings, _, ids, none = (line.split()[4:7] for line in out.splitlines())
    assert (headings, ids, none) == (["HOTA", "IDF1", "MOTA"], ["70.7", "50.0", "75.0"], ["-"] * 3)
    assert "HOTA" not in with_ids("--truth none --source ids=ids")[1]


def test_json_has_the_scores_of_ids_for_the_whole_and_by_class(with_ids):
    whole = json.loads(with_ids("--truth gt --source ids=ids --json")[1])["ids"]
    for each in whole, whole["classes"]["person"]:
        assert (each["ap"], each["idf1"], each["mota"], each["switches"]) == (1, 0.5, 0.75, 1)


def test_ids_that_cannot_be_scored_cost_only_a_warning(with_ids):
    code, out, err = with_ids("--truth gt --source twice=twice")
    assert (code, "AP50" in out, "HOTA" in out) == (0, True, False)
    assert "the ids of source 'twice' are not scored: track id 1 is on 2 boxes" in err


def test_the_cap_on_detections_is_named_when_it_bites_and_can_be_raised(evaluate, tmp_path):
    crowd = [result(bbox=[10 * at, 0, 9, 9]) for at in range(300)]
    save(tmp_path, {"t.json": {"annotations": crowd}, "r.json": crowd})
    _, out, err = evaluate("--truth t.json --source a=r.json")
    assert "33.7" in out
    assert "with --max-detections 300 its AP is 100.0" in err
    _, out, err = evaluate("--truth t.json --source a=r.json --max-detections 300 --json")
    assert (json.loads(out)["a"]["ap"], err) == (1, "")


def test_a_source_is_not_scored_on_a_sequence_that_it_has_no_file_for(evaluate, tmp_path):
    row = "1,-1,1,1,9,9,1"
    save(
        tmp_path, dict.fromkeys(["t/A.txt", "t/B.txt", "d/A.txt", "e/A.txt"], row) | {"e/B.txt": ""}
    )
    _, out, err = evaluate("--truth t --source lacks=d --source empty=e --json")
    assert [round(each["ap"], 1) for each in json.loads(out).values()] == [1, 0.5]
    assert "source 'lacks' is scored on 1 of the 2 streams" in err


def test_a_format_is_given_by_source_or_for_the_truth(evaluate, tmp_path):
    save(tmp_path, {"t/x.txt": "1 1 9 9 cat", "d/x.txt": "cat 0.5 1 1 9 9"})
    line = "--truth t --source a=d --json --format a=class,score,left,top,right,bottom --format "
    assert json.loads(evaluate(line + "truth=left,top,right,bottom,class")[1])["a"]["ap"] == 1
    assert "with one of the names a, truth" in evaluate(line + "b=yolo")[0]
