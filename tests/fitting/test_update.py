import pytest
from msgspec import structs

from streamfuse import Fuser
from streamfuse.fitting import fit, refit
from streamfuse.model.format import Baseline, MethodFit
from tests.fusion.scenes import scene

FITS = {
    "nms": MethodFit(iou=0.5, ap=0.3),
    "dbf": MethodFit(iou=0.5, ap=0.4),
    "platt": MethodFit(iou=0.5, ap=0.5, baseline=Baseline()),
}


@pytest.mark.parametrize(
    ("fitted", "before", "after"),
    [(FITS, "platt", "dbf"), (FITS, "nms", "nms"), (["platt"], "platt", "evidence")],
)
def test_an_update_never_leaves_a_default_method_whose_fit_it_removed(
    caplog, fitted, before, after
):
    given = scene(0, frames=30)
    methods = {name: FITS[name] for name in fitted}
    model = structs.replace(fit(*given, methods=["wbf"]), method=before, methods=methods)
    updated = refit(model, {"b": given.tables["b"]}, given.truth)
    assert Fuser(updated).plan.method_name == after
    assert (f"method is now {after}" in caplog.text) == (before != after)
