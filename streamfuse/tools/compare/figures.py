"""How numbers are written, and the summary table that the terminal and the page share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamfuse.tools.compare.comparison import Comparison
    from streamfuse.tools.compare.entries import Entry

HEADINGS = ("AP", "AP50", "gain", "threshold", "F1", "ECE")
NOTHING = "-"


def points(share: float) -> str:
    return f"{100 * share:.1f}"


def signed(share: float) -> str:
    return f"{100 * share:+z.1f}"


def percent(share: float) -> str:
    return f"{share:.0%}"


def summary(comparison: "Comparison", entry: "Entry") -> list[str]:
    """An entry's figures, under HEADINGS."""
    return [
        points(entry.scores.ap),
        points(entry.scores.ap50),
        NOTHING if entry is comparison.sources[0] else signed(comparison.gain(entry)),
        str(entry.threshold),
        points(entry.f1),
        f"{entry.reliability.error:.3f}" if entry.reliability else NOTHING,
    ]
