"""The formats of input topics. Each is a module here that defines `FORMAT`."""

from importlib import import_module
from typing import Literal, get_args

from streamfuse.wire.formats.interface import Format
from streamfuse.wire.formats.interface import Parsed as Parsed

# To add a format, add its module's name.
FormatName = Literal["streamfuse", "deepstream", "dlstreamer", "ultralytics", "roboflow"]

FORMATS: dict[FormatName, Format] = {
    name: import_module(f"{__name__}.{name}").FORMAT for name in get_args(FormatName)
}
