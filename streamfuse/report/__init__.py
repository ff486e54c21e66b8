"""Sources and methods compared on labelled frames, and the page that shows it."""

from streamfuse.report.comparison import Comparison, compare
from streamfuse.report.page import render

__all__ = ["Comparison", "compare", "render"]
