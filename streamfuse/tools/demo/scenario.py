"""The demo: stream three unlike detectors with no model, break one, and show what came of it."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid

from streamfuse.core.batch import Frames, Table
from streamfuse.evaluation import evaluate, evaluate_tracks
from streamfuse.tools.demo.scene import LABELS, OBJECTS, broken
from streamfuse.tools.demo.streaming import FPS, Service, as_table
from streamfuse.tools.demo.street import BROKEN, CAST, as_sent, film, latest_answers
from streamfuse.wire.fused import FusedFrame

# Short, since a first run is interpreted.
LENGTH, BREAKS_AT = 210, 90
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Outcome:
    """What was played and what came out. `sources` are as a consumer has them at each frame."""

    frames: Frames
    truth: Table
    sources: dict[str, Table]
    fused: list[FusedFrame]

    def ap(self, name: str, after: bool) -> list[float]:
        """By label, before the fault or after it."""
        table = self.sources[name] if name in CAST else as_table(self.fused, LABELS)
        wanted, truth = (self.frames.ids >= BREAKS_AT) == after, self.truth
        scores = evaluate(truth.select(wanted[truth.frames]), table.select(wanted[table.frames]))
        return [scores.classes[label].ap for label in LABELS]

    def lost_at(self, name: str) -> int | None:
        """The first frame in which a source had lost its weight."""
        return next((f.frame for f in self.fused if f.detections.weights.get(name, 1) < 0.1), None)


def play(progress: Progress) -> Outcome:
    frames, sources, truth = film(1, LENGTH)
    sources[BROKEN] = broken(sources[BROKEN], frames, BREAKS_AT)
    with closing(Service(CAST)) as service:
        for done, records in enumerate(as_sent([(frames, sources)])):
            progress("Streaming", done, LENGTH)
            service.tick(records)
        fused = service.published()
    had = {name: latest_answers(table, frames, CAST[name]) for name, table in sources.items()}
    return Outcome(frames, truth, had, fused)


def show(outcome: Outcome, console: Console) -> None:
    console.print(
        f"Three simulated detectors watch a street for {LENGTH // FPS} s, fused with no model.\n"
        f"After {BREAKS_AT // FPS} s '{BROKEN}' breaks: its coordinates are halved.\n\n"
        "Accuracy (AP) of the latest boxes at each frame, before and after the break:\n"
    )
    titles = [f"{label}\n{when}" for when in ("before", "after") for label in LABELS]
    grid = Grid("", "", *(Column(title, justify="right") for title in titles), box=None)
    for name in *CAST, "fused":
        scores = (f"{100 * ap:.0f}" for after in (False, True) for ap in outcome.ap(name, after))
        about = CAST[name].about if name in CAST else "on every frame, with ids"
        grid.add_row(name, about, *scores, style=None if name in CAST else "bold")
    console.print(grid)
    console.print("", *_remarks(outcome), sep="\n", markup=False)
    console.print("\nTo watch it live: streamfuse demo --serve")


def _remarks(outcome: Outcome) -> list[str]:
    tracks = evaluate_tracks(outcome.frames, outcome.truth, as_table(outcome.fused, LABELS))
    said = [f"The {OBJECTS} objects were followed with {tracks.switches} switches of id."]
    last = outcome.fused[-1].detections
    for id, attributes in zip(last.track_ids, last.attributes or (), strict=False):
        if id >= 0 and attributes:
            said.append(f"The car with id {id} has the plate {attributes['plate']}.")
            break
    if lost := outcome.lost_at(BROKEN):
        after = (lost - BREAKS_AT) / FPS
        said.append(f"'{BROKEN}' lost its weight {after:.1f} s after it broke, with no labels.")
    return said
