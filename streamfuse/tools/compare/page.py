"""The report as one HTML document. It has no script, and loads nothing."""

from collections.abc import Iterator, Sequence
from importlib.resources import files

from streamfuse.tools.compare import tables
from streamfuse.tools.compare.beliefs import confidence_models
from streamfuse.tools.compare.comparison import Comparison
from streamfuse.tools.compare.curves import reliability_chart, threshold_charts
from streamfuse.tools.compare.markup import Content, Html, tag
from streamfuse.tools.compare.recipe import Step
from streamfuse.tools.compare.summary import answers

_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_TITLE = "Fusion compared with its sources"


def render(comparison: Comparison, warnings: list[str], recipe: Sequence[Step] = ()) -> str:
    style = Html(files(__package__).joinpath("style.css").read_text(encoding="utf-8"))
    cards = (
        tag("div", tag("h2", each.question), tag("strong", each.short), tag("p", each.reason))
        for each in answers(comparison)
    )
    main = tag(
        "main",
        tag("h1", _TITLE),
        tag("p", _scope(comparison)),
        (tag("p.warning", line) for line in warnings),
        tag("div.answers", cards),
        _sections(comparison, recipe),
    )
    head = tag("head", _HEAD, tag("title", _TITLE), tag("style", style))
    return f"<!doctype html>\n{tag('html', head, tag('body', main), lang='en')}\n"


def _scope(comparison: Comparison) -> str:
    test, classes = comparison.test, len(comparison.default.scores.classes)
    return (
        f"streamfuse model {comparison.model.id}, fitted on "
        f"{len(comparison.fit.dataset.frames):,} frames. Tested on {len(test.dataset.frames):,} "
        f"frames, with {test.objects:,} objects of {classes:,} class{'es' * (classes > 1)}."
    )


def _sections(comparison: Comparison, recipe: Sequence[Step]) -> Iterator[Html]:
    of_ids = " HOTA and IDF1 say how well track ids follow the true objects." * comparison.has_ids
    yield _section(
        "Sources and methods",
        "AP is COCO's, over IoU 0.50 to 0.95, and gain is AP over the best source's. The default "
        "and each threshold were chosen on the fitting frames. F1 is at that threshold. ECE is the "
        f"expected calibration error: lower is better.{of_ids}",
        tables.ranking(comparison),
    )
    if recipe:
        yield _section(
            "Using the result",
            "Run the commands in the folder where this report was made. The threshold applies to "
            "the score in every output, and to this model only.",
            ([tag("p", step.purpose), tag("pre", step.text)] for step in recipe),
        )
    if comparison.without:
        yield _section(
            "What each source adds",
            "A model is fitted without each source, and one with that source alone. The last "
            "column counts the objects that no other source finds, each at its own threshold.",
            tables.contributions(comparison),
        )
    if comparison.strides:
        yield _section(
            "Running a source less often",
            "The default method with one source on only some of its frames, the others as they "
            "are, and the model unchanged. To fit for a stride, compare again with --stride.",
            tables.strides(comparison),
        )
    yield _section(
        "Choosing a threshold",
        "All classes together; a box is true at IoU 0.5. Dots mark the suggested thresholds. "
        "Go higher for fewer false boxes, and lower for fewer missed objects.",
        threshold_charts(comparison),
    )
    yield _section(
        "Is a score a probability?",
        "On the diagonal, 8 in 10 of the boxes scored 0.8 are true. Below it, scores promise too "
        "much. Larger dots hold more boxes. A source with scores outside 0..1 is left out.",
        reliability_chart(comparison),
    )
    yield _section(
        "False boxes by kind",
        "At the suggested thresholds. Localisation: IoU 0.1 to 0.5 with an object of the class. "
        "Duplicate: a second box on an object. Other class: on an object of another class. "
        "Background: the rest.",
        tables.false_boxes(comparison),
    )
    if len(comparison.default.scores.classes) > 1:
        yield _section(
            "AP by class",
            "Gain is the default's AP over that of the class's best source. The least gain comes "
            "first, and the best of these is bold.",
            tables.classes(comparison),
        )
    yield _section(
        "Confidence models",
        "What a source's score is worth, from the fitting frames, as Dynamic Belief Fusion reads "
        "it. Left: precision is the belief in a target, what even a theoretical detector gets "
        "wrong at that recall is the belief against, and the gap is undecided. Where the source "
        "beats that detector, there is no gap. Right: the same three by score.",
        confidence_models(comparison),
    )


def _section(heading: str, explanation: str, content: Content) -> Html:
    return tag("section", tag("h2", heading), tag("p", explanation), content)
