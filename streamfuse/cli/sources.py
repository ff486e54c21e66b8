"""The sources of a command on files: their paths, how each is treated, and their boxes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from streamfuse.cli.options import parse_gates, parse_sources
from streamfuse.cli.progress import warn
from streamfuse.core.errors import InputError
from streamfuse.core.options import Fusion, ShapeName, Source

if TYPE_CHECKING:
    from streamfuse.core.arrays import Bools
    from streamfuse.core.batch import Frames, Table
    from streamfuse.files import Dataset
    from streamfuse.files.shaping import Site
    from streamfuse.model.format import Model
    from streamfuse.service.settings.schema import Settings

Options = TypeVar("Options", Source, Fusion)
_BY_LABEL = {"aliases", "gates"}


class SourceFiles:
    """`given` has each option that is set by source, such as `alias=["yolo=man=person"]`.

    Attributes:
        settings: those of `config`, under which the options lie.
        options: how each source is treated on the streams that no entry of `streams` fits.
        shape: that of the option or else of the settings, if either has one.
    """

    expects_its_sources = True

    def __init__(
        self,
        source: Sequence[str],
        config: Path | None = None,
        format: Sequence[str] | None = None,
        *,
        shape: ShapeName | None = None,
        **given: Sequence[str] | None,
    ) -> None:
        self.paths, self.settings = parse_sources(source), _read(config)
        self.shape = shape or (self.settings.fusion.shape if self.settings else None)
        if self.settings and self.settings.floor:
            if shape not in (None, "box"):
                raise InputError(f"{config} has a `floor`, whose cameras give upright boxes")
            self.shape = "floor"
        self.formats = parse_formats(format, self.paths)
        self._weight_option = "--size" if "size" in given else "--source-weight"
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
        self._fields = {
            n: own | parse_gates(gates[n], "--source-gate") for n, own in fields.items()
        }
        self.options = self.under(self.settings)
        if self.settings and self.expects_its_sources:
            strangers = sorted(self.paths.keys() - self.settings.sources.keys())
            if len(strangers) == len(self.paths):
                known = ", ".join(self.settings.sources)
                raise InputError(f"no --source is in {config}, whose sources are {known}")
            warn(f"source {name!r} is not in {config}, so it has no settings" for name in strangers)

    def under(self, settings: "Settings | None") -> dict[str, Source]:
        """The command line's options, over those of some streams' settings."""
        options = {}
        for name, own in self._fields.items():
            base = (
                settings.sources[name].fused_as
                if settings and name in settings.sources
                else Source()
            )
            try:
                options[name] = _over(
                    replace(base, names=(), aliases=_written(base)), {"names": base.names, **own}
                )
            except InputError as error:
                raise InputError(f"source {name!r}: {error}") from None
        if not any(each.weight for each in options.values()):
            option = "the weight" if settings else self._weight_option
            raise InputError(f"{option} is 0 for every source, which leaves nothing to fuse")
        if not any(each.weight and not each.shadow for each in options.values()):
            raise InputError(f"{'`shadow`' if settings else '--shadow'} leaves no source to fuse")
        return options

    def follow(self, model: "Model | None") -> None:
        """Take a model's shape, unless another was given."""
        self.shape = self.shape or (model.shape if model else None)

    def parts(self, dataset: "Dataset") -> "list[tuple[Bools, Settings | None]]":
        """The frames that each entry of `streams` is for, or that none is, with their settings."""
        if self.settings is None:
            return [(dataset.frames_on(lambda _: True), None)]
        by_stream = self.settings.by_stream()

        def part(pattern: str | None) -> "tuple[Bools, Settings]":
            frames = dataset.frames_on(lambda stream: by_stream.pattern_of(stream) == pattern)
            return frames, by_stream.at(pattern)

        streams = map(dataset.stream_of, dataset.frames.streams)
        return [*map(part, dict.fromkeys(map(by_stream.pattern_of, streams)) or [None])]

    def load(
        self,
        progress: Callable[[str, int, int], None],
        *,
        truth: Path | None = None,
        frames: Path | None = None,
        aliases: Mapping[str, Mapping[str, str]] | None = None,
        fusion: Fusion | None = None,
        streams: Sequence[str] | None = None,
        warning: str = "",
        details: Collection[str] = (),
    ) -> "Dataset":
        """Read them, and print each warning after the text `warning`.

        Args:
            aliases: in place of the options', given a model.
            fusion: the command line's. Its labels, and those of gates, must be among the files'.
            streams: patterns, of which a stream must fit one.
            details: the kinds that are read.
        """
        from streamfuse.files import load

        aliases = aliases or {name: source.aliases for name, source in self.options.items()}
        names = {name: source.names for name, source in self.options.items()}
        known = self.settings.sources if self.settings else {}
        dataset = load(
            self.paths,
            truth=truth,
            frames=frames,
            aliases=aliases,
            names=names,
            geometry={name: known[name].geometry_of for name in self.paths if name in known},
            formats=self.formats,
            shape=self.shape,
            floor=_site(self.settings),
            details=details,
            progress=progress,
        )
        warn(warning + line for line in dataset.warnings)
        if streams:
            wanted = dataset.frames_on(lambda s: any(s == p or fnmatchcase(s, p) for p in streams))
            if not wanted.any():
                some = ", ".join(map(repr, dataset.frames.streams[:20]))
                raise InputError(f"--stream fits none of the streams: {some}")
            dataset = dataset.select(wanted)
        for name in self.paths.keys() & known.keys():
            covered = dataset.frames_on(replace(known[name], muted=False).covers)
            # Files whose streams have other names than the service's are taken as they are.
            dataset = dataset.without(name, ~covered) if covered.any() else dataset
        if dataset.truth is not None and dataset.truth.ignored.all():
            raise InputError(f"{truth}: the truth has no objects, so there is nothing to match")
        if fusion:
            self._check_labels(dataset, aliases, fusion)
        return dataset

    def _check_labels(
        self, dataset: "Dataset", aliases: Mapping[str, Mapping[str, str]], fusion: Fusion
    ) -> None:
        """A misspelt label would silently leave out the one that was meant."""
        from streamfuse.core.labels import folded

        known = {x for n, t in dataset.sources.items() for x in t.renamed(aliases[n]).names}
        gated = (label for own in self._fields.values() for label in own["gates"])
        for label in (*(fusion.labels or ()), *fusion.gates, *gated):
            if folded(label) not in map(folded, known):
                some = ", ".join(map(repr, sorted(known)[:20]))
                raise InputError(f"no source has the label {label!r}; they have {some}")


def _site(settings: "Settings | None") -> "Site | None":
    if settings is None or settings.floor is None:
        return None
    from streamfuse.files.shaping import Site
    from streamfuse.service.setup import scenes_of

    def place(table: "Table", name: str, frames: "Frames") -> "Table":
        scenes = scenes_of(settings, [name])
        assert scenes
        return scenes.table_on_floor(table, 0, frames)

    return Site(settings.floor.radius, place)


def parse_formats(values: Sequence[str] | None, sources: Collection[str]) -> dict[str, str]:
    formats = {}
    for value in values or ():
        name, _, formats[name] = value.partition("=")
        if not formats[name] or name not in (*sources, "truth"):
            known = ", ".join([*sources, "truth"])
            raise InputError(
                f"--format {value!r} is not NAME=FORMAT, with one of the names {known}"
            )
    return formats


def fusion_under(settings: "Settings | None", **given: Any) -> Fusion:
    """The options that are not None, over those of the settings."""
    chosen = {name: value for name, value in given.items() if value is not None}
    usual = settings.fusion if settings else Fusion()
    # As in the service, a floor's radius takes the place of the IoU.
    return _over(replace(usual, iou=None) if settings and settings.floor else usual, chosen)


def _over(base: Options, given: Mapping[str, Any]) -> Options:
    """Aliases and gates go label by label."""
    merged = {name: {**getattr(base, name), **given[name]} for name in given.keys() & _BY_LABEL}
    return replace(base, **{**given, **merged})


def _written(source: Source) -> dict[str, str]:
    """Its aliases without those that only come from its `names`, which an option may change."""
    assert isinstance(source.names, Mapping)
    derived = {str(id): source.aliases.get(name, name) for id, name in source.names.items()}
    return {label: to for label, to in source.aliases.items() if derived.get(label) != to}


def _read(config: Path | None) -> "Settings | None":
    if config is None:
        return None
    from streamfuse.service.settings.for_files import read_for_files

    return read_for_files(config)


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
        from streamfuse.files.names import read_names

        if not value:
            raise InputError(f"--names {name!r} is not NAME=FILE, such as yolo=classes.txt")
        fields["names"] = read_names(Path(value).expanduser())
        if not fields["names"]:
            raise InputError(f"{value}: holds no names; give one a line")
    else:
        fields[option.removeprefix("--")] = option == "--shadow" or value
