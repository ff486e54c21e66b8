"""Files that say what class numbers mean."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from streamfuse.core.errors import InputError
from streamfuse.core.labels import as_id
from streamfuse.files.contents import Contents, Id, Request
from streamfuse.files.disk import child, read_text
from streamfuse.files.naming import label_name
from streamfuse.files.rows import Rows

NAME_FILES = (
    "classes.txt",
    "data.yaml",
    "data.yml",
    "dataset.yaml",
    "obj.names",
    "classes.names",
    "_darknet.labels",
)

_NUMBERED = re.compile(r"([0-9]{1,18})(?:\.0)?(?: ?([:,;]) ?| )(\D.*)")
# "label" and "name" alone are left out: data sets of documents have such classes.
_HEADING = re.compile(
    r"((id|index)[ ,;]+\w+|class(es|[ _]?names?)?|labels|names|categor(y|ies)):?", re.IGNORECASE
)
_TITLE = re.compile(
    r".*:|(.+ (classes|labels|names|categories|list|report)"
    r"|(list|classes|labels|names) (of|for|in) .+)",
    re.IGNORECASE,
)


class Listing:
    """The names that a file beside an input gives its classes, counted from `first`."""

    def __init__(self, request: Request, path: Path | None, first: int = 0) -> None:
        # The file that is found may be the truth's, so what the user says of a class comes first.
        self.path = None if request.options.names else path
        self.names = read_names(self.path, first) if self.path else {}
        self._said = {id for id in map(as_id, request.options.aliases) if id is not None}

    def checked(self, rows: Rows) -> Rows:
        if self.names and "class" in rows.columns and "class" not in rows.text:
            known = np.isin(rows.columns["class"], [-1, *self.names, *self._said])
            rows.require(known, f"the class is not in {self.path}")
        return rows

    def applied(self, contents: Contents) -> Contents:
        if not self.names:
            return contents
        names: dict[Id, str] = {id: x for id, x in self.names.items() if id not in self._said}
        labels = [names.get(id, id) for id in dict.fromkeys([*contents.labels, *names])]
        return replace(contents, labels=labels, categories={x: id for id, x in self.names.items()})


def name_file(path: Path) -> Path | None:
    """The list of classes: beside the labels, one folder up, or atop a tree with `labels` in it."""
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    in_tree = "labels" in (folder.name.lower(), folder.parent.name.lower())
    places = [folder, folder.parent, *[folder.parent.parent] * in_tree]
    return next(filter(None, (child(place, *NAME_FILES) for place in places)), None)


def read_names(path: Path, first: int = 0) -> dict[int, str]:
    text = read_text(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        return _listed_names(path, text, first)
    try:
        # Every value stays text, so that a class called "no" or "007" keeps its name.
        settings = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        line = mark.line + 1 if mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {cause}") from None
    listed = settings.get("names") if isinstance(settings, dict) else None
    if isinstance(listed, list):
        listed = {str(id): name for id, name in enumerate(listed)}
    if not isinstance(listed, dict) or not all(
        as_id(id) is not None and isinstance(name, str) for id, name in listed.items()
    ):
        raise InputError(f'{path}: "names" must list the classes, or map their numbers to names')
    return {int(id): label_name(name) or id for id, name in listed.items()}


def _is_title(top: str, rest: list[str]) -> bool:
    """Whether the first line reads as a title, as the others do not."""
    longest = max((len(name.split()) for name in rest), default=len(top))
    lone_capital = top != top.lower() and len(rest) > 1 and all(map(str.islower, rest))
    return len(top.split()) > (1 if lone_capital else max(longest + 1, 3)) or (
        bool(_TITLE.fullmatch(top)) and not any(map(_TITLE.fullmatch, rest))
    )


def _listed_names(path: Path, text: str, first: int) -> dict[int, str]:
    """A name a line, counted from `first` unless every line gives its own number."""
    cells = (label_name(line).strip(",; ") for line in text.split("\n"))
    listed = {at: cell for at, cell in enumerate(cells, 1) if not cell.startswith("# ")}
    filled = [at for at, cell in listed.items() if cell]
    if not filled:
        return {}
    top, *rest = (listed[at] for at in filled)
    headed = bool(_HEADING.fullmatch(top)) or _is_title(top, rest)
    numbered = [_NUMBERED.fullmatch(listed[at]) for at in filled[headed:]]
    found = [each for each in numbered if each]
    # "1 euro" is a name, so a space alone sets a number apart only in a list that starts at 0.
    if found and found == numbered and (int(found[0][1]) == 0 or all(each[2] for each in found)):
        names: dict[int, str] = {}
        for at, each in zip(filled[headed:], found, strict=True):
            if int(each[1]) in names:
                raise InputError(f"{path}, line {at}: class {each[1]} is listed twice")
            names[int(each[1])] = each[3].strip('"')
        return names
    if headed:
        raise InputError(
            f"{path}, line {filled[0]}: {top!r} may be a heading or class {first}; "
            f"remove it, or number the lines as in `{first}: person`"
        )
    for at, cell in listed.items():
        if not cell and filled[0] < at < filled[-1]:
            raise InputError(f"{path}, line {at}: a blank line leaves the class numbers in doubt")
    return {id: listed[at].strip('"') for id, at in enumerate(filled, first)}
