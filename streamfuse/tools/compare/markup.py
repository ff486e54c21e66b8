"""HTML in which every string is text, unless it was built here."""

from collections.abc import Iterable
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


def table(headings: Iterable[Content], rows: Iterable[Html], label: str) -> Html:
    """It scrolls by itself, by keyboard too, if it is too large for the page."""
    head = tag("thead", tag("tr", (tag("th", each, scope="col") for each in headings)))
    whole = tag("table", head, tag("tbody", rows))
    return tag("div.scrolls", whole, tabindex=0, role="region", aria_label=label)


def row(name: Content, *cells: Content, kind: str = "") -> Html:
    return tag(f"tr.{kind}", tag("th", name, scope="row"), (tag("td", cell) for cell in cells))


def folded(summary: str, *content: Content) -> Html:
    return tag("details", tag("summary", summary), content)
