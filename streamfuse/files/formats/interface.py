"""What a format must provide."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from streamfuse.core.batch import Table
from streamfuse.core.options import ShapeName
from streamfuse.files.contents import Contents, Request
from streamfuse.files.dataset import Dataset


class Format(NamedTuple):
    """How one format's files are found, read and written.

    Attributes:
        recognise: whether an input is in it, by its path or its first row. What no format claims
            is refused.
        variants: further names for it in `--format`, which settle what its files leave open.
        folder_suffixes: the endings, other than those of text, of its files in a folder.
        write: the name and the content of each file of a folder of results.
        check: why a data set's results cannot be written so, if they cannot.
        labelled: whether its results say each box's label. If not, they hold one label.
        shapes: those that its results can hold.
    """

    title: str
    read: Callable[[Request], Contents]
    recognise: Callable[[Request], bool]
    variants: tuple[str, ...] = ()
    folder_suffixes: tuple[str, ...] = ()
    write: Callable[[Dataset, Table], Iterable[tuple[str, bytes]]] | None = None
    check: Callable[[Dataset], str | None] = lambda dataset: None
    labelled: bool = True
    shapes: tuple[ShapeName, ...] = ("box",)
