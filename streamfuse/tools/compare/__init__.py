"""Sources and methods compared on labelled frames, and the page that shows it."""

from streamfuse.tools.compare.comparison import Comparison, compare, fit_model
from streamfuse.tools.compare.page import render
from streamfuse.tools.compare.recipe import recipe

__all__ = ["Comparison", "compare", "fit_model", "recipe", "render"]
