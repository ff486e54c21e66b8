"""What the commands make of what the readers settle."""

from pathlib import Path

import pytest

from streamfuse.files import load
from streamfuse.model.format import Model
from tests.cli.running import run
from tests.files.samples import save
from tests.files.scene import one_file

BOX = "{left},{top},{width},{height}"
KITTI = "{frame0} -1 {name} -1 -1 -10 {left} {top} {right} {bottom} 1 1 1 0 0 9 0 {score}"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_one_label_of_several_can_be_fused_to_motchallenge_text(tmp_path):
    save(tmp_path, one_file(f"{{frame}},-1,{BOX},{{score}},{{name}}", "a.txt"))
    run("fuse --source a=a.txt --source b=a.txt --label person --out x.txt")
    table = load({"a": Path("x.txt")}).sources["a"]
    assert (len(table), len({*table.columns["track_ids"]} - {-1})) == (24, 2)


def test_folders_of_kitti_text_are_fused_to_the_same_form(tmp_path):
    save(tmp_path, one_file(KITTI, "a/0001.txt"))
    run("fuse --source a=a --source b=a --out fused")
    dataset = load({"a": Path("fused")})
    assert (dataset.formats, dataset.frames.streams) == ({"kitti"}, ("0001",))
    assert len({*dataset.sources["a"].columns["track_ids"]} - {-1}) == 6


def test_a_model_keeps_the_label_that_a_source_took_from_the_truth(tmp_path):
    truth = one_file(f"{{frame}},{{id}},{BOX},1,1,1", "t/gt/gt.txt") | {"t/gt/labels.txt": "car"}
    save(tmp_path, truth | one_file(f"{{frame}},-1,{BOX},{{score}}", "a.txt"))
    run("fit --truth t --source a=a.txt --source b=a.txt --try wbf --out m.json")
    assert Model.load(Path("m.json")).sources["a"].aliases == {"person": "car"}
