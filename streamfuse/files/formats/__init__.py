"""The formats of data set files. Each is a module here that defines `FORMAT`."""

from importlib import import_module

from streamfuse.files.formats.interface import Format

# To add a format, add its module's name. The first to recognise an input reads it.
_NAMES = "messages", "coco", "kaggle", "columns", "kitti", "dota", "mot", "voc", "yolo"

FORMATS: dict[str, Format] = {name: import_module(f"{__name__}.{name}").FORMAT for name in _NAMES}
