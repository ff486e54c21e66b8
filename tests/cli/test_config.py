"""`--config` on files, fractions beside pixels, and labels' spellings."""

import json
from pathlib import Path

import pytest
import yaml

from streamfuse import fitting
from streamfuse.model.format import Model
from tests.cli.running import SOURCES, run
from tests.cli.test_source_options import beside_a_scene, outcome  # noqa: F401

PIXELS, FRACTIONS = [192, 108, 576, 540], [0.1, 0.1, 0.3, 0.5]
HD, TWO = {"width": 1920, "height": 1080}, "--source a=a.jsonl --source b=b.jsonl"


def config(sources=None, **settings):
    sources = {name: {} for name in "abc"} | (sources or {})
    Path("s.yaml").write_text(yaml.safe_dump({"sources": sources, **settings}))
    return "--config s.yaml"


def lines(source, box, streams=("cam",), label="person", **fields):
    seen = {"boxes": [box], "scores": [0.9], "labels": [label], **fields}
    rows = (json.dumps({"stream": s, "frame": f, **seen}) for s in streams for f in range(3))
    Path(f"{source}.jsonl").write_text("\n".join(rows))


def fused(options=""):
    ran = run(f"fuse {TWO} --out out.json {options}")
    assert ran.status == 0, ran
    return json.loads(Path("out.json").read_text())


def is_one_box_a_frame(rows, box=PIXELS):
    x, y, x2, y2 = box
    return [row["bbox"] for row in rows] == [pytest.approx([x, y, x2 - x, y2 - y], 1e-4)] * 3


@pytest.mark.parametrize("command", ["fit", "fuse", "compare"])
def test_the_settings_give_what_the_same_options_give(command):
    b = {"names": ["pedestrian", "car"], "aliases": {"pedestrian": "person"}, "gate": 0.3}
    by_options = outcome(command, "--source-gate b=0.3")
    assert outcome(command, config({"b": b}), "ids.json") == by_options


def test_options_win_over_the_settings():
    b = {"names": ["pedestrian", "car"], "weight": 0.1, "gates": {"car": 0.9, "absent": 0.5}}
    given = config({"b": b}, fusion={"method": "dbf", "gate": 0.2}, output={"min_score": 0.9})
    over = "--source-weight b=2 --source-gate b=car=0.1 --method wbf --min-score 0.1"
    expected = outcome("fuse", f"{over} --gate 0.2")
    assert outcome("fuse", f"{given} {over} --alias b=pedestrian=person", "ids.json") == expected
    assert outcome("fuse", given, "ids.json") != expected


def test_fit_needs_neither_the_model_nor_the_password_and_fuse_then_uses_the_model():
    kafka = {"bootstrap_servers": "memory:0", "sasl": {"mechanism": "PLAIN", "username": "u"}}
    given = config(kafka=kafka, model="model.json", fusion={"method": "wbf", "iou": 0.4})
    assert run(f"fit --truth truth.json {SOURCES} --try wbf --out model.json {given}").status == 0
    assert Model.load(Path("model.json")).methods["wbf"].iou == 0.4
    assert outcome("fuse", given) == outcome("fuse", "--model model.json") != outcome("fuse")


def test_geometry_corrects_raw_messages_but_not_a_recording():
    given = config(
        {"b": {"geometry": {"boxes": "xywh", "homography": [[2, 0, 0], [0, 2, 0], [0, 0, 1]]}}}
    )
    lines("a", PIXELS)
    lines("b", [96, 54, 192, 216])
    assert is_one_box_a_frame(fused(given))
    lines("b", PIXELS, v=1, epoch=0)
    assert is_one_box_a_frame(fused(given))


def test_a_files_own_form_of_box_is_not_converted_again():
    assert outcome("fuse", config({"b": {"geometry": {"boxes": "xywh"}}})) == outcome("fuse")


def test_each_stream_has_its_entry_and_its_area_also_in_a_later_epoch():
    streams = "dock", "gate", "yard"
    lines("a", PIXELS, streams, v=1, epoch=1)
    lines("b", [1000, 0, 1100, 100], streams, v=1, epoch=1)
    right = {"area": [[900, 0], [1920, 0], [1920, 1080], [900, 1080]]}
    given = config(
        {"b": {"stream_geometry": {"gate": right}}},
        fusion={"method": "wbf", "weights": "fixed"},
        streams={"dock": {"sources": {"b": {"weight": 0.5}}, "output": {"min_score": 0.5}}},
    )
    scores = {(r["image_id"], r["bbox"][0]): round(r["score"], 2) for r in fused(given)}
    assert [scores[f"{stream}#1/0", 192] for stream in streams] == [0.6, 0.9, 0.45]
    assert ("dock#1/0", 1000) not in scores


def test_fit_is_told_a_sources_area_and_the_newer_options(monkeypatch):
    told, fit = {}, fitting.fit
    monkeypatch.setattr(fitting, "fit", lambda *a, **k: told.update(k["sources"]) or fit(*a, **k))
    corners = [[0, 0], [900, 0], [900, 900], [0, 900]]
    outcome("fit", config({"b": {"geometry": {"area": corners}, "tiled": True}}))
    assert (told["b"].area, told["b"].tiled) == (tuple(map(tuple, corners)), True)
    assert (
        "belongs in `geometry`"
        in run(f"fuse {TWO} --out o {config({'b': {'area': corners}})}").status
    )


def test_an_alias_holds_for_every_spelling_of_its_label():
    aliases = "--alias b=auto=car --alias b={}=person"
    spelt = [
        outcome("evaluate", aliases.format(x), "b-own.json") for x in ("pedestrian", "PEDESTRIAN")
    ]
    assert spelt[0] == spelt[1]


def test_fit_can_be_for_some_streams_alone():
    lines("a", PIXELS, ["dock", "gate"])
    lines("b", PIXELS, ["dock", "gate"])
    given = config(streams={"dock": {"fusion": {"method": "wbf"}}})
    assert "so none is used" in run(f"fit {TWO} --out m.json {given}").err
    assert "method is wbf" in run(f"fit {TWO} --out m.json {given} --stream d*").out
    assert "fits none" in run(f"fit {TWO} --out m.json --stream x").status


@pytest.mark.parametrize(
    ("a", "b", "settings"),
    [
        (HD, {}, None),
        ({}, HD, None),
        (HD, {"width": 640, "height": 360}, None),
        ({}, {}, {"a": {"geometry": {"size": [1920, 1080]}}}),
        ({}, {}, {"b": {"geometry": {"size": [1920, 1080], "normalised": True}}}),
        (HD, {}, {"b": {"geometry": {"normalised": True}}}),
    ],
)
def test_fractions_beside_pixels_give_one_box_where_the_size_is_known(a, b, settings):
    lines("a", PIXELS, **a)
    lines("b", FRACTIONS, **b)
    assert is_one_box_a_frame(fused(config(settings) if settings else ""))


def test_fractions_beside_pixels_need_a_size_which_the_frames_can_give():
    lines("a", PIXELS)
    lines("b", FRACTIONS)
    assert "is in fractions of the image and" in run(f"fuse {TWO} --out out.json").status
    images = [{"id": at, "video_id": "cam", "frame_id": at, **HD} for at in range(3)]
    Path("f.json").write_text(json.dumps({"images": images, "categories": []}))
    assert is_one_box_a_frame(fused("--frames f.json"))
    assert len(fused(config({"b": {"geometry": {"normalised": False}}}))) == 6


def test_all_in_fractions_stay_so_and_one_pixel_is_no_fraction():
    lines("a", FRACTIONS, **HD)
    lines("b", FRACTIONS, width=640, height=360)
    assert is_one_box_a_frame(fused(), FRACTIONS)
    lines("a", PIXELS, **HD)
    lines("b", [0, 0, 1, 1])
    assert {row["bbox"][2] for row in fused()} == {384, 1}


def test_another_spelling_gets_the_categorys_id_and_no_warning():
    for source in "ab":
        lines(source, PIXELS, label="Traffic_Light")
    images = [{"id": at, "video_id": "cam", "frame_id": at, **HD} for at in range(3)]
    listing = {"images": images, "categories": [{"id": 10, "name": "traffic light"}]}
    Path("f.json").write_text(json.dumps(listing))
    assert {row["category_id"] for row in fused("--frames f.json")} == {10}
    assert not run(f"fuse {TWO} --frames f.json --pseudo-labels --out p.json").err
    assert json.loads(Path("p.json").read_text())["categories"] == listing["categories"]
