"""The sources of a command on files: their paths, how each is treated, and their boxes."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamfuse.cli.options import parse_gates, parse_sources
from streamfuse.cli.progress import warn
from streamfuse.core.errors import InputError
from streamfuse.core.options import Fusion, Source

if TYPE_CHECKING:
    from streamfuse.files import Dataset


class SourceFiles:
    """`given` has each option that is set by source, such as `alias=["yolo=man=person"]`."""

    def __init__(self, source: Sequence[str], **given: Sequence[str] | None) -> None:
        self.paths = parse_sources(source)
        fields: dict[str, dict[str, Any]] = {name: {"aliases": {}} for name in self.paths}
        gates: dict[str, list[str]] = {name: [] for name in self.paths}
        for key, values in given.items():
            option, known = f"--{key.replace('_', '-')}", ", ".join(self.paths)
            for value in values or ():
                name, _, rest = value.partition("=")
                if option == "--shadow" and value not in fields:
                    raise InputError(f"--shadow {value!r} is not a source's name: {known}")
                if name not in fields:
                    cause = f"must start with a source's name and '=': {known}"
                    raise InputError(f"{option} {value!r} {cause}")
                if option == "--source-gate":
                    gates[name].append(rest)
                else:
                    _set(fields[name], option, name, rest)
        self.options: dict[str, Source] = {}
        for name, own in fields.items():
            own |= parse_gates(gates[name], "--source-gate")
            try:
                self.options[name] = Source(**own)
            except InputError as error:
                raise InputError(f"source {name!r}: {error}") from None
        if not any(each.weight for each in self.options.values()):
            option = "--size" if "size" in given else "--source-weight"
            raise InputError(f"{option} is 0 for every source, which leaves nothing to fuse")
        if not any(each.weight and not each.shadow for each in self.options.values()):
            raise InputError("--shadow leaves no source to fuse")

    def load(
        self,
        progress: Callable[[str, int, int], None],
        *,
        truth: Path | None = None,
        frames: Path | None = None,
        aliases: Mapping[str, Mapping[str, str]] | None = None,
        fusion: Fusion | None = None,
        warning: str = "",
    ) -> "Dataset":
        """Read them, and print each warning after the text `warning`.

        Args:
            aliases: in place of the options', given a model.
            fusion: its labels, and those of the sources' gates, must be among the files'.
        """
        from streamfuse.files import load

        aliases = aliases or {name: source.aliases for name, source in self.options.items()}
        names = {name: source.names for name, source in self.options.items()}
        dataset = load(
            self.paths, truth=truth, frames=frames, aliases=aliases, names=names, progress=progress
        )
        warn(warning + line for line in dataset.warnings)
        if dataset.truth is not None and dataset.truth.ignored.all():
            raise InputError(f"{truth}: the truth has no objects, so there is nothing to match")
        if fusion:
            # A misspelt label would silently leave out the one that was meant.
            known = {aliases[n].get(x, x) for n, t in dataset.sources.items() for x in t.names}
            gated = (label for source in self.options.values() for label in source.gates)
            for label in (*(fusion.labels or ()), *fusion.gates, *gated):
                if label not in known:
                    some = ", ".join(map(repr, sorted(known)[:20]))
                    raise InputError(f"no source has the label {label!r}; they have {some}")
        return dataset


def _set(fields: dict[str, Any], option: str, name: str, value: str) -> None:
    """Put one option's value among the fields of its `Source`."""
    if option == "--alias":
        label, _, meant = value.partition("=")
        if not label or not meant:
            raise InputError(f"--alias {f'{name}={value}'!r} is not NAME=LABEL=MEANT")
        fields["aliases"][label] = meant
    elif option in ("--source-weight", "--size"):
        try:
            fields["weight"] = float(value)
        except ValueError:
            raise InputError(f"{option} of {name!r} is {value!r}, not a number") from None
    elif option == "--names":
        from streamfuse.files.formats.yolo import read_names

        if not value:
            raise InputError(f"--names {name!r} is not NAME=FILE, such as yolo=classes.txt")
        fields["names"] = read_names(Path(value).expanduser())
        if not fields["names"]:
            raise InputError(f"{value}: holds no names; give one a line")
    else:
        fields[option.removeprefix("--")] = option == "--shadow" or value
