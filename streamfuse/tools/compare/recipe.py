"""The commands and the settings that put a comparison's result to use."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from streamfuse.core.options import Source

MODEL = "model.json"
# Each option of a command, without its dashes, and the values that it was given.
Options = Mapping[str, Sequence[object]]


class Step(NamedTuple):
    purpose: str
    text: str


def recipe(
    to_fit: Options, to_fuse: Options, sources: Mapping[str, Source], threshold: float
) -> list[Step]:
    """`to_fit` and `to_fuse` give the fitting and the test files as the comparison read them."""
    settings: dict[str, Any] = {"model": MODEL, "output": {"min_score": threshold}}
    # A model keeps a source's aliases, but not its gates.
    for name, source in sources.items():
        gates = {"gate": source.gate, "gates": dict(source.gates)}
        if given := {key: value for key, value in gates.items() if value}:
            settings.setdefault("sources", {})[name] = given
    fuse: Options = {"model": [MODEL], "min-score": [threshold], "out": ["fused.json"]}
    return [
        Step("Fit this model:", _command("fit", {**to_fit, "try": ["all"], "out": [MODEL]})),
        Step("Fuse files with it, at the threshold:", _command("fuse", {**to_fuse, **fuse})),
        Step(
            "Or add this to the service's settings:",
            yaml.safe_dump(settings, allow_unicode=True, sort_keys=False).rstrip(),
        ),
    ]


def _command(name: str, options: Options) -> str:
    words = (shlex.join([f"--{key}", str(each)]) for key, own in options.items() for each in own)
    return " \\\n  ".join([f"streamfuse {name}", *words])
