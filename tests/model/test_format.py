import json

import msgspec
import pytest

from streamfuse import Fuser
from streamfuse.core.errors import InputError
from streamfuse.model.format import Model
from tests.fitting.models import scene_model
from tests.fusion.scenes import assert_same, scene
from tests.stored.test_format_1 import MODEL


def test_a_saved_model_loads_as_the_same_model(tmp_path):
    model, path = scene_model(), tmp_path / "new" / "model.json"
    model.save(path)
    assert Model.load(path) == model
    assert Model.load(path).id == model.id
    assert list(path.parent.iterdir()) == [path]
    frame = scene(0).frame(0)
    assert_same(Fuser.load(str(path)).fuse(frame), Fuser(model).fuse(frame))


def test_the_id_follows_the_content():
    model = scene_model()
    assert len({msgspec.structs.replace(model, method=name).id for name in ("dbf", "wbf")}) == 2


def test_whole_numbers_may_be_spelt_either_way(tmp_path):
    document, path = msgspec.to_builtins(scene_model()), tmp_path / "model.json"
    path.write_text(json.dumps(document | {"format": 1.0}))
    assert Model.load(path).id == scene_model().id


def curve(document):
    return document["sources"]["a"]["pooled"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.update(format=2), "format 2 needs a newer streamfuse"),
        (lambda d: d.pop("sources"), "missing required field `sources`"),
        (lambda d: d.update(metod="dbf"), "unknown field `metod`"),
        (lambda d: d["methods"]["dbf"].update(iou=50), "<= 1.0"),
        (lambda d: curve(d)["recall"].pop(), "differ in length"),
        (lambda d: curve(d)["scores"].reverse(), "scores must rise"),
        (lambda d: curve(d)["probability"].reverse(), "probability must not fall"),
        (lambda d: curve(d).update(dict.fromkeys(curve(d), ())), "length >= 1"),
        (lambda d: curve(d)["scores"].__setitem__(0, float("nan")), "malformed"),
    ],
)
def test_a_spoilt_model_gets_one_line_with_the_file_and_the_cause(tmp_path, spoil, message):
    spoil(document := msgspec.to_builtins(scene_model()))
    (path := tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=rf"^{path}.*{message}[^\n]*$"):
        Model.load(path)


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format": 1, "meth', b"\x80\x04pickle", None])
def test_a_file_that_is_no_model_is_refused_by_name(tmp_path, content):
    path = tmp_path / "model.json"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=f"^{path}"):
        Model.load(path)


def test_a_model_in_parts_is_the_same_model_and_a_missing_part_is_noticed(tmp_path):
    model = Model.load(MODEL)
    for name, content in model.parts(100).items():
        (tmp_path / name).write_bytes(content)
    assert Model.load(tmp_path) == model
    first, *_, middle, _, last = sorted(tmp_path.iterdir())
    for part in last, middle, first:
        part.unlink()
        with pytest.raises(InputError, match="a part of the model is missing"):
            Model.load(tmp_path)
