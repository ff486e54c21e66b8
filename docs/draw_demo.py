"""Draws the README's moving picture from a run of the demo. Usage: draw_demo.py OUT.webp"""

import sys

from PIL import Image, ImageDraw, ImageFont

from streamfuse.core.batch import Table
from streamfuse.tools.demo.scenario import BREAKS_AT, LENGTH, Outcome, play
from streamfuse.tools.demo.scene import WIDTH
from streamfuse.tools.demo.streaming import FPS
from streamfuse.tools.demo.street import BROKEN, CAST

STEP, TRAIL, SURE = 4, 64, 0.5
FRAMES = range(TRAIL, LENGTH, STEP)
SIZE, SMALL, LARGE, TITLE, GAP = (900, 436), 208, 668, 20, 8
PAGE, CARD, INK, QUIET, BAD, TRACE = "#e9edf2", "white", "#171b21", "#565f6c", "#c4231a", "#9db0cf"
COLOURS = dict(zip(CAST, ("#1c86d1", "#0a9f78", "#a463d8"), strict=True))
FONT = ImageFont.load_default(13)


class Pane:
    def __init__(self, draw: ImageDraw.ImageDraw, left: int, top: int, width: int, height: int):
        self.draw, self.left, self.top, self.scale = draw, left, top, width / WIDTH
        draw.rectangle((left, top, left + width, top + height), CARD)

    def title(self, text: str, colour: str) -> None:
        self.draw.text((self.left + 6, self.top + 3), text, colour, FONT)

    def place(self, x: float, y: float) -> tuple[int, int]:
        return round(self.left + x * self.scale), round(self.top + TITLE + y * self.scale)

    def box(self, box: list[float], colour: str, width: int = 1, text: str = "") -> None:
        corner = self.place(*box[:2])
        self.draw.rectangle((*corner, *self.place(*box[2:])), outline=colour, width=width)
        self.draw.text(corner, text, colour, FONT, anchor="ld")


def draw_source(pane: Pane, name: str, table: Table, frame: int) -> None:
    faulty = name == BROKEN and frame >= BREAKS_AT
    colour = BAD if faulty else COLOURS[name]
    pane.title(f"{name}: {'broken' if faulty else CAST[name].about}", colour)
    for box in table.boxes[(table.frames == frame) & (table.scores > SURE)].tolist():
        pane.box(box, colour)


def draw_fused(pane: Pane, outcome: Outcome, frame: int) -> None:
    left_out = outcome.fused[frame].detections.weights[BROKEN] < 0.1
    pane.title("fused, with no model" + f": '{BROKEN}' has lost its weight" * left_out, INK)
    trails: dict[int, list[tuple[int, int]]] = {}
    for earlier in outcome.fused[frame - TRAIL : frame + 1 : 2 * STEP]:
        found = earlier.detections
        for id, (x1, y1, x2, y2) in zip(found.track_ids, found.boxes.tolist(), strict=True):
            trails.setdefault(id, []).append(pane.place((x1 + x2) / 2, (y1 + y2) / 2))
    for at, id in enumerate(found.track_ids):
        if id >= 0:
            plate = found.attributes[at].get("plate", "") if found.attributes is not None else ""
            pane.draw.line(trails[id], TRACE, 2)
            pane.box(found.boxes[at].tolist(), INK, 2, f"#{id} {plate}")


def picture(outcome: Outcome, frame: int) -> Image.Image:
    image = Image.new("RGB", SIZE, PAGE)
    draw, height = ImageDraw.Draw(image), (SIZE[1] - GAP) // len(CAST)
    for row, (name, table) in enumerate(outcome.sources.items()):
        draw_source(Pane(draw, GAP, GAP + row * height, SMALL, height - GAP), name, table, frame)
    draw_fused(Pane(draw, SMALL + 2 * GAP, GAP, LARGE, len(CAST) * height - GAP), outcome, frame)
    corner = SIZE[0] - 2 * GAP, SIZE[1] - 2 * GAP
    draw.text(corner, "simulated detectors on a simulated street", QUIET, FONT, anchor="rd")
    return image


if __name__ == "__main__":
    played = play(lambda *_: None)
    first, *rest = (picture(played, frame) for frame in FRAMES)
    timing = {"duration": 1000 * STEP // FPS, "loop": 0}
    first.save(sys.argv[1], append_images=rest, save_all=True, lossless=True, **timing)
