"""Fills numba's cache with the kernels of every method, weighting and output format."""

from collections.abc import Iterator
from typing import Any, get_args

from streamfuse.core.options import MethodName, Weighting
from streamfuse.fitting import fit
from streamfuse.service.settings.schema import Settings
from streamfuse.service.setup import Setup
from streamfuse.tools.demo.scene import DETECTORS, simulate


def settings(source: dict[str, Any] | None = None, **more: Any) -> Settings:
    sources = {name: {"topic": name, **(source or {})} for name in DETECTORS}
    least = {"kafka": {"bootstrap_servers": "none:0"}, "output": {"topic": "fused"}}
    return Settings.model_validate({**least, "sources": sources, **more})


def setups() -> Iterator[Setup]:
    # Only a model fitted on video brings in the temporal memory.
    yield Setup(settings(), fit(*simulate(4, 100, seed=1), methods=["evidence"]))
    for method in get_args(MethodName):
        yield Setup(settings(fusion={"method": method}), None)
    for weights in get_args(Weighting):
        yield Setup(settings(fusion={"weights": weights}), None)
    yield Setup(settings(output={"topic": "fused", "format": "json"}), None)
    geometry = {"size": (4, 4), "homography": ((1, 0, 0), (0, 1, 0), (0, 0, 1))}
    yield Setup(settings({"geometry": geometry}), None)
    yield Setup(settings({"geometry": geometry}, floor={"radius": 1}), None)


if __name__ == "__main__":
    for setup in setups():
        setup.warm_up()
