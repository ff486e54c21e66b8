"""Charts as inline SVG. The browser sets their text, so any name shows in any script."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from streamfuse.tools.compare.markup import Content, Html, tag

_LEFT, _TOP, _RIGHT, _BOTTOM = 46, 10, 14, 40


class Chart:
    """Its y runs from 0 to 1, and its x over `span`. What is drawn later lies on top."""

    def __init__(
        self,
        x_label: str,
        y_label: str,
        span: tuple[float, float] = (0, 1),
        size: tuple[int, int] = (480, 360),
    ) -> None:
        low, high = span
        # A span of one value still needs a width.
        margin = 0 if high > low else max(abs(low), 1) / 2
        self._span, self._size = (low - margin, high + margin), size
        self._labels = x_label, y_label
        self._marks: list[Html] = []

    def _place(self, x: ArrayLike, y: ArrayLike) -> list[tuple[float, float]]:
        across = np.interp(np.array(x, float), self._span, (_LEFT, self._size[0] - _RIGHT))
        down = np.interp(np.array(y, float), (0, 1), (self._size[1] - _BOTTOM, _TOP))
        return list(zip(across.round(1).tolist(), down.round(1).tolist(), strict=True))

    def _points(self, x: ArrayLike, y: ArrayLike) -> str:
        return " ".join(f"{across:g},{down:g}" for across, down in self._place(x, y))

    def line(self, kind: str, x: ArrayLike, y: ArrayLike, title: str = "") -> None:
        hint = tag("title", title) if title else ""
        self._marks.append(tag(f"polyline.{kind}", hint, points=self._points(x, y)))

    def band(self, kind: str, x: ArrayLike, low: ArrayLike, high: ArrayLike) -> None:
        x, low, high = np.broadcast_arrays(x, low, high)
        outline = self._points(np.r_[x, x[::-1]], np.r_[low, high[::-1]])
        self._marks.append(tag(f"polygon.{kind}", points=outline))

    def dot(self, kind: str, x: float, y: float, title: str, radius: float = 5) -> None:
        ((across, down),) = self._place([x], [y])
        hint = tag("title", title)
        self._marks.append(tag(f"circle.{kind}", hint, cx=across, cy=down, r=f"{radius:.1f}"))

    def svg(self) -> Html:
        (width, height), (x_label, y_label) = self._size, self._labels
        right, bottom = width - _RIGHT, height - _BOTTOM
        grid, text = [], []
        for tick in _ticks(*self._span):
            ((x, _),) = self._place([tick], [0])
            grid.append(f"M{x:g} {_TOP}V{bottom}")
            text.append(tag("text", f"{tick:zg}", x=x, y=bottom + 16))
        for tick in _ticks(0, 1):
            ((_, y),) = self._place([0], [tick])
            grid.append(f"M{_LEFT} {y:g}H{right}")
            text.append(tag("text.y", f"{tick:g}", x=_LEFT - 6, y=round(y + 4)))
        text.append(tag("text", x_label, x=(_LEFT + right) // 2, y=height - 6))
        text.append(tag("text", y_label, x=-(_TOP + bottom) // 2, y=12, transform="rotate(-90)"))
        return tag(
            "svg",
            tag("path.grid", d="".join(grid)),
            text,
            self._marks,
            viewBox=f"0 0 {width} {height}",
            role="img",
            aria_label=f"{y_label} against {x_label}",
        )


def _ticks(low: float, high: float) -> list[float]:
    """Up to six round numbers."""
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * each for each in (1, 2, 5, 10) if unit * each * 5.001 >= high - low)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [step * at for at in range(first, last + 1)]


def keyed(kind: str, *text: Content) -> Html:
    """Text after a patch of the colour that `kind` is drawn in."""
    return tag("span.keyed", tag(f"i.{kind}"), tag("bdi", text))


def legend(items: Iterable[Html]) -> Html:
    return tag("p.legend", items)


def bar(*parts: tuple[str, float]) -> Html:
    """Parts end to end, each a kind and its share of the full width."""
    return tag("div.bar", (tag(f"i.{kind}", style=f"width:{share:.1%}") for kind, share in parts))
