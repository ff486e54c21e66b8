"""Reads the sources' files as their options say. `aliases` replace the options', given a model."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from streamfuse.core.errors import InputError
from streamfuse.core.options import Fusion, Source

if TYPE_CHECKING:
    from streamfuse.files import Dataset

BySource = Mapping[str, Mapping[str, str]]


def load_sources(
    paths: Mapping[str, Path],
    options: Mapping[str, Source],
    progress: Callable[[str, int, int], None],
    *,
    truth: Path | None = None,
    frames: Path | None = None,
    aliases: BySource | None = None,
) -> "Dataset":
    from streamfuse.files import load

    aliases = aliases or _aliases(options)
    names = {name: source.names for name, source in options.items()}
    return load(paths, truth=truth, frames=frames, aliases=aliases, names=names, progress=progress)


def check_targets(
    dataset: "Dataset",
    options: Mapping[str, Source],
    fusion: Fusion,
    aliases: BySource | None = None,
) -> None:
    """A misspelt label would silently leave out the one that was meant."""
    aliases = aliases or _aliases(options)
    known = {aliases[n].get(x, x) for n, table in dataset.sources.items() for x in table.names}
    gated = (label for source in options.values() for label in source.gates)
    for label in (*(fusion.labels or ()), *fusion.gates, *gated):
        if label not in known:
            some = ", ".join(map(repr, sorted(known)[:20]))
            raise InputError(f"no source has the label {label!r}; they have {some}")


def _aliases(options: Mapping[str, Source]) -> BySource:
    return {name: source.aliases for name, source in options.items()}
