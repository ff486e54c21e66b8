"""What each field of a class means, as the `Attributes:` of its docstrings say."""

import inspect
import re


def meanings(kind: type) -> dict[tuple[str, ...], str]:
    """By the names that share an entry. The class's own come first, and then its bases'."""
    found = {}
    for each in kind.__mro__:
        if each.__module__.startswith("streamfuse."):
            section = inspect.cleandoc(each.__doc__ or "").partition("Attributes:\n")[2]
            for entry in filter(None, re.split(r"^ {4}(?=\S)", section, flags=re.MULTILINE)):
                names, _, text = " ".join(entry.split()).partition(": ")
                found[tuple(names.split(", "))] = text[0].upper() + text[1:]
    return found
