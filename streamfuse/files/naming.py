"""Users' names for streams, labels and images as file names, and back."""

import os
import re
import unicodedata
from pathlib import Path
from urllib.parse import unquote

# Only what could leave the folder or hide the file is escaped, so ordinary names stay as they are.
_UNSAFE = re.compile(r"^\.|[/\\\0:]" if os.name == "nt" else r"^\.|[/\\\0]")
_ESCAPED = re.compile(r"^%2E|%2F|%5C|%00|%3A" if os.name == "nt" else r"^%2E|%2F|%5C|%00")
_IMAGE_SUFFIX = re.compile(r"\.(jpe?g|png|bmp|tiff?|webp|gif|p[pg]m|heic|avif)$", re.IGNORECASE)
_DIGITS = re.compile(r"([0-9]{1,30})")


def file_name(name: str, suffix: str = ".txt") -> str:
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name) + suffix


def name_of(path: Path) -> str:
    """The name that a file stands for."""
    return composed(_ESCAPED.sub(lambda found: unquote(found[0]), path.stem))


def composed(name: str) -> str:
    """One spelling for accents, which macOS stores apart from their letters."""
    return unicodedata.normalize("NFC", name)


def label_name(text: str) -> str:
    """A label without the differences that nobody can see."""
    return " ".join(composed(text).split())


def folder_and_stem(image: str) -> tuple[str, str]:
    """An image's path, from any system, as its folder and its name without the extension."""
    folder, _, name = composed(image).replace("\\", "/").rpartition("/")
    return folder, _IMAGE_SUFFIX.sub("", name)


def natural(name: int | str) -> tuple[list[int | str], str]:
    """A sort key under which 9, "9" and "img9" come before 10, "10" and "img10"."""
    if isinstance(name, int):
        return ["", name, ""], ""
    return [int(part) if at % 2 else part for at, part in enumerate(_DIGITS.split(name))], name
