"""One entry of `streams`: what differs on the streams that its pattern fits.

Its sections are made from those that they override, so a new option needs no line here.
"""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from annotated_types import Interval
from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from streamfuse.core.options import Fusion, Source
from streamfuse.service.settings.sources import SourceSettings
from streamfuse.streaming.timing import Timing

Score = Annotated[float, Interval(ge=0, le=1)]
_CONFIG = ConfigDict(extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True)


def _part(name: str, hints: dict[str, Any]) -> Any:
    """A section that holds only what is given."""
    return with_config(_CONFIG)(TypedDict(name, hints, total=False))  # type: ignore[operator]


def _hints(section: type, names: set[str]) -> dict[str, Any]:
    hints = get_type_hints(section, include_extras=True)
    return {name: hint for name, hint in hints.items() if name in names}


def _names(section: Any) -> set[str]:
    return {each.name for each in fields(section)}


# How a topic is read cannot go by stream, and `fps` and geometry take patterns of their own.
_OF_ALIGNMENT = _names(Timing) - {"match", "fps"}
_OF_SOURCE = _names(Source) - {"names", "area"}
_OF_SOURCE |= {"stride", "silence", "reorder", "frame_offset", "clock_offset", "muted"}

if TYPE_CHECKING:
    Overrides = dict[str, Any]
else:
    Overrides = _part(
        "StreamSettings",
        {
            "model": Path | None,
            "fusion": _part("StreamFusion", _hints(Fusion, _names(Fusion))),
            "alignment": _part("StreamAlignment", _hints(Timing, _OF_ALIGNMENT)),
            "sources": dict[str, _part("StreamSource", _hints(SourceSettings, _OF_SOURCE))],
            "output": _part("StreamOutput", {"min_score": Score}),
        },
    )
