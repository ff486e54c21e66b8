"""Sources and methods compared on labelled frames, and the page that shows it."""

from streamfuse.tools.compare.comparison import Comparison, compare
from streamfuse.tools.compare.page import render

__all__ = ["Comparison", "compare", "render"]
