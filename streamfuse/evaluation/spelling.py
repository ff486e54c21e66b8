"""Labels that differ only in case or separators are one label."""

from streamfuse.core.batch import Table
from streamfuse.core.labels import folded


def spelt_alike(*tables: Table) -> list[Table]:
    """The tables with one spelling for each label: that of the first which lists it."""
    first: dict[str, str] = {}
    alike = []
    for table in tables:
        spellings = {name: first.setdefault(folded(name), name) for name in table.names}
        differs = any(name != spelt for name, spelt in spellings.items())
        alike.append(table.renamed(spellings) if differs else table)
    return alike
