"""HTML in which every string is text, unless it was built here."""

from collections.abc import Iterable, Sequence
from html import escape


class Html(str):
    """Markup that is safe to insert as it is."""


Content = str | Iterable["Content"]


def join(content: Content) -> Html:
    if isinstance(content, str):
        return content if isinstance(content, Html) else Html(escape(content))
    return Html("".join(map(join, content)))


def tag(name: str, *content: Content, **attributes: object) -> Html:
    """`name` may end in classes, as in "td.name". An attribute's underscores become hyphens."""
    element, *classes = name.split(".")
    pairs = {"class": " ".join(classes), **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{escape(str(value))}"'
        for key, value in pairs.items()
        if value != ""
    )
    return Html(f"<{element}{written}>{join(content)}</{element}>")


def table(headings: Sequence[Content], rows: Iterable[Html], label: str) -> Html:
    """A row is a name, any bar, and figures. A bar's heading is empty."""
    head = tag("thead", tag("tr", (tag("th", each, scope="col") for each in headings)))
    # On a phone, the name and the bar get lines of their own, above a grid of the figures.
    style = f"--figures:{sum(map(bool, headings[1:]))}"
    return tag("table", head, tag("tbody", rows), aria_label=label, style=style)


def row(name: Content, *cells: Content, kind: str = "") -> Html:
    return tag(f"tr.{kind}", tag("th", name, scope="row"), (tag("td", cell) for cell in cells))


def folded(summary: str, *content: Content) -> Html:
    return tag("details", tag("summary", summary), content)
