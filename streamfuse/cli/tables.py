"""Tables and text for the terminal, in which users' names are never markup."""

import sys
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """With what the terminal cannot show, or would obey, written as an escape."""
    plain = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    encoding = sys.stdout.encoding or "utf-8"
    return plain.encode(encoding, "backslashreplace").decode(encoding)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Each row is a name, and then figures."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    names = Column(headings[0], overflow="fold")
    figures = (Column(heading, justify="right") for heading in headings[1:])
    table = Table(names, *figures, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for name, *cells in rows:
        table.add_row(Text(printable(name)), *cells)
    Console().print(table)
