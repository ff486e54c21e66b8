"""The text of docs/reference.md, from the code's docstrings, schemas and help texts."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import typer

from schemas.descriptions import meanings
from streamfuse.cli import app
from streamfuse.service import metrics
from streamfuse.service.settings import schema, sources
from streamfuse.service.status import Status
from streamfuse.wire.fused import FusedMessage
from streamfuse.wire.messages import WholeMessage

SECTIONS = {
    "": schema.Settings,
    "kafka": schema.Kafka,
    "kafka.tls": schema.Tls,
    "kafka.sasl": schema.Sasl,
    "kafka.schema_registry": schema.SchemaRegistry,
    "sources.NAME": sources.SourceSettings,
    "sources.NAME.paths": sources.Paths,
    "sources.NAME.geometry": sources.Geometry,
    "output": schema.Output,
    "fusion": schema.Fusion,
    "alignment": schema.Timing,
    "floor": schema.Floor,
    "limits": schema.Limits,
    "http": schema.Http,
    "metrics": schema.Metrics,
    "log": schema.Log,
}
PAGE = """\
# Reference

`make schemas` writes this page from the code.

## Commands

`streamfuse COMMAND --help` explains each option.

{commands}

## Settings

These go in the [settings file](service.md#settings).
An unset `fusion` setting comes from the model, or from the method.

{settings}

## Input fields

This is [what a detector sends](messages.md#what-a-detector-sends).
A *packed* field is msgpack `bin` of little-endian numbers.

{sent}

## Output fields

This is [what streamfuse publishes](messages.md#what-streamfuse-publishes).
Fields that do not apply are absent.

{fused}

## Metrics

Every name starts with `streamfuse_`, and its labels are in braces. Under the label `source`, "it"
is that source. [Monitoring](monitoring.md#metrics) says how to read them.

{metrics}
"""


def _table(heads: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _commands() -> Iterator[list[str]]:
    for name, command in typer.main.get_command(app).commands.items():
        options = [opt for each in command.params for opt in each.opts + each.secondary_opts]
        yield [f"`{name}`", command.help, _code(options)]


def _default(field: dict[str, Any]) -> str:
    default = field.get("default")
    if default in (None, []):
        return ""
    if isinstance(default, list):
        return _code(default)
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _settings(kind: type, settings: dict[str, Any]) -> str:
    section = settings["$defs"].get(kind.__name__, settings)
    fields, rows = section["properties"], []
    for names, text in meanings(kind).items():
        if names[0] not in fields:
            continue  # Only Python takes it.
        first = fields[names[0]]
        choices = [c for each in first.get("anyOf", [first]) for c in each.get("enum", [])]
        if any(f"`{choice}`" not in text for choice in choices):
            text += f" One of {_code(choices)}."
        default = ", ".join(dict.fromkeys(filter(None, (_default(fields[n]) for n in names))))
        meaning = f"{text} Default: {default}." if default else text
        required = names[0] in section.get("required", [])
        rows.append([_code(names), f"{text} Required." if required else meaning])
    return _table(["setting", "meaning"], rows)


def _fields(kind: type) -> str:
    """In the order in which the fields are declared."""
    described = sorted(meanings(kind).items(), key=lambda e: kind.__struct_fields__.index(e[0][0]))
    return _table(["field", "meaning"], ([_code(names), text] for names, text in described))


def _metrics() -> Iterator[list[str]]:
    declared = metrics.COUNTERS | metrics.GAUGES
    declared |= {f"{name}_seconds": each for name, each in metrics.HISTOGRAMS.items()}
    least = schema.Settings.model_construct(sources={})
    for family in metrics.registry(Status(), least).collect():
        if (name := family.name.removeprefix("streamfuse_")) != family.name:
            sampled = family.samples[0].labels if family.samples else ()
            text, *labels = declared.get(name, (family.documentation, *sampled))
            name += {"counter": "_total", "info": "_info"}.get(family.type, "")
            yield [f"`{name}{{{','.join(labels)}}}`" if labels else f"`{name}`", text]


def reference(settings: dict[str, Any]) -> str:
    """`settings` is their JSON Schema."""
    tables = [
        (f"### `{name}`\n\n" if name else "") + _settings(kind, settings)
        for name, kind in SECTIONS.items()
    ]
    return PAGE.format(
        commands=_table(["command", "what it does", "options"], _commands()),
        settings="\n\n".join(tables),
        sent=_fields(WholeMessage),
        fused=_fields(FusedMessage),
        metrics=_table(["metric", "meaning"], _metrics()),
    )
