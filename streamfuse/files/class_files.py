"""Writes the formats that have a text file for each class."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Table
from streamfuse.files.dataset import Dataset
from streamfuse.files.naming import file_name
from streamfuse.files.printer import blocks, groups, lines


def check(title: str, dataset: Dataset) -> str | None:
    """Why the results cannot be written in such a format, if so."""
    if dataset.normalised:
        return f"{title} files hold pixels, and no input gives the images' sizes"
    for name in dataset.names():
        if name != " ".join(name.split()) or re.search(r'^#|^$|[,;"]', name):
            return f"a row of a {title} file cannot hold the image name {name!r}"
    return None


def write(
    prefix: str, numbers: Callable[[F64], F64], dataset: Dataset, table: Table
) -> Iterator[tuple[str, bytes]]:
    """Rows of an image's name, a score, and the `numbers` of a box."""
    names = np.array([f"{name} ".encode() for name in dataset.names()], dtype=object)

    def text(rows: I64) -> bytes:
        columns = [table.scores[rows].tolist(), *numbers(table.boxes[rows]).T.tolist()]
        ends = lines(columns, b" ").splitlines(keepends=True)
        return b"".join(map(bytes.__add__, names[table.frames[rows]].tolist(), ends))

    by_label = groups(table.labels.astype(np.int64), len(table.names))
    for label, rows in zip(table.names, by_label, strict=True):
        yield file_name(prefix + label), b"".join(map(text, blocks(rows)))
