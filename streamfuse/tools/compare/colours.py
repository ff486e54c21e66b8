"""Each source and method keeps one look throughout the page. The looks are in style.css."""

from streamfuse.tools.compare.charts import keyed
from streamfuse.tools.compare.comparison import Comparison
from streamfuse.tools.compare.entries import Entry
from streamfuse.tools.compare.markup import Html

SOURCE_COLOURS = 7


def colour(comparison: Comparison, entry: Entry) -> str:
    if entry.role != "source":
        return entry.role
    turn, at = divmod([each.name for each in comparison.sources].index(entry.name), SOURCE_COLOURS)
    return f"source{at}{'.dashed' if turn else ''}"


def named(comparison: Comparison, entry: Entry, note: str = "") -> Html:
    return keyed(colour(comparison, entry), entry.title, note)
