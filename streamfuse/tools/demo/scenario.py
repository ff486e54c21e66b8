"""The demo: fit, stream, break a detector, and show what came of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid

from streamfuse.core.batch import Table
from streamfuse.core.detections import Detections
from streamfuse.evaluation import evaluate
from streamfuse.fitting import fit
from streamfuse.fuser import Fuser
from streamfuse.jit.compiling import compile_aside
from streamfuse.model.format import Model
from streamfuse.tools.demo.scene import LABELS, broken, simulate
from streamfuse.tools.demo.streaming import as_table, stream

CAMERAS, LABELLED, LENGTH, BREAKS_AT = 4, 100, 600, 300
BROKEN = "careful"
SHOWN = (0, 150, *range(BREAKS_AT, BREAKS_AT + 121, 20), LENGTH - 1)


@dataclass(frozen=True)
class Outcome:
    """`ap` holds AP before and after the fault; `weights`, the first camera's at some frames."""

    method: str
    frames: int
    ap: dict[str, tuple[float, float]]
    weights: dict[int, dict[str, float]]


def _score_and_weigh() -> None:
    truth = simulate(1, 1, seed=0)[2]
    evaluate(truth, truth)
    Fuser(method="evidence").fuse({"any": Detections()})


def fit_model(progress: Callable[[str, int, int], None]) -> Model:
    # On a first run, two cores each compile the kernels that the other has not reached.
    compile_aside(_score_and_weigh)
    progress("Loading kernels", 0, 1)
    Fuser(method="evidence", weights="fixed").fuse({"any": Detections()})
    progress("Loading kernels", 1, 1)
    labelled = simulate(CAMERAS, LABELLED, seed=1)
    return fit(*labelled, methods=["evidence"], progress=partial(progress, "Fitting"))


def play(progress: Callable[[str, int, int], None]) -> Outcome:
    model = fit_model(progress)
    frames, sources, truth = simulate(CAMERAS, LENGTH, seed=2)
    sources[BROKEN] = broken(sources[BROKEN], frames, BREAKS_AT)
    fused = stream(frames, sources, model, progress)

    def ap(table: Table, after: bool) -> float:
        wanted = (frames.ids >= BREAKS_AT) == after
        return evaluate(truth.select(wanted[truth.frames]), table.select(wanted[table.frames])).ap

    tables = {**sources, "fused": as_table(fused, LABELS)}
    return Outcome(
        model.method,
        len(fused),
        {name: (ap(table, False), ap(table, True)) for name, table in tables.items()},
        {frame: fused[frame].detections.weights for frame in SHOWN},
    )


def show(outcome: Outcome, console: Console) -> None:
    console.print(
        f"Fused {outcome.frames} frames of {CAMERAS} simulated cameras with {outcome.method}.\n"
        f"At frame {BREAKS_AT}, '{BROKEN}' breaks: its coordinates are halved.\n"
    )
    right = [Column(title, justify="right") for title in ("AP before", "AP after")]
    accuracy = Grid("", *right, box=None)
    for name, scores in outcome.ap.items():
        style = "bold" if name == "fused" else None
        accuracy.add_row(name, *(f"{100 * ap:.1f}" for ap in scores), style=style)
    console.print(accuracy)
    console.print("\nWeights on camera-1, found without labels:\n")
    weights = Grid(Column("frame", justify="right"), *outcome.weights[0], box=None)
    for frame, values in outcome.weights.items():
        weights.add_row(str(frame), *(f"{w:.2f} {'#' * round(10 * w)}" for w in values.values()))
    console.print(weights)
