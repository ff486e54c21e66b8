"""Each source's scores, against its `scores` setting or its part of the model."""

from collections.abc import Iterator

import numpy as np

from streamfuse.fusion.scales import out_of_range
from streamfuse.tools.doctor.case import ENOUGH, Case
from streamfuse.tools.doctor.findings import Finding, listed, note, of_source

# No margin or log-odds reaches this, so scores that do and stay within 100 are percentages.
MOST_MARGIN = 20


def check_model(case: Case) -> Iterator[Finding]:
    if case.model is None:
        return
    spare = sorted(case.model.sources.keys() - case.settings.sources.keys())
    for name, source in case.settings.sources.items():
        if name not in case.model.sources and not source.muted:
            rename = f"If it is the model's {listed(spare)}, give it that name. Otherwise fit"
            yield Finding(
                f"The model does not know {name!r}, so its scores are not calibrated. "
                f"{rename if spare else 'Fit'} a model with it: see `streamfuse record`.",
                problem=not source.shadow,
            )


def check_scores(case: Case) -> Iterator[Finding]:
    for name, reading in case.readings.items():
        scores, scale = reading.scores, case.settings.sources[name].scores
        if len(scores) < ENOUGH:
            continue
        # One wild score says nothing of the scale.
        low, high = np.quantile(scores, [0.005, 0.995]).tolist()
        about = f"The scores of {name!r} run from {low:.3g} to {high:.3g}"
        outside = out_of_range(low) or out_of_range(high)
        percent = low >= 0 and MOST_MARGIN < high <= 100
        if fitted := case.model and case.model.sources.get(name):
            first, last = fitted.pooled.scores[0], fitted.pooled.scores[-1]
            slack = 0.1 * (last - first)
            if slack and np.mean((scores < first - slack) | (scores > last + slack)) > 0.5:
                yield Finding(
                    f"{about}, but the model was fitted on {first:.3g} to {last:.3g}. Send them "
                    "as they were then, or fit the model again."
                )
        elif percent and scale in ("auto", "unit"):
            yield Finding(f"{about}, like percentages.", of_source(name, scores="percent"))
        elif outside and not percent and scale != "unbounded" and (scale != "percent" or low < 0):
            fate = "squashed into 0..1; a model would weigh them better"
            yield Finding(
                f"{about}, like margins. They are {fate if scale == 'auto' else 'cut off'}.",
                of_source(name, scores="unbounded"),
                problem=scale != "auto",
            )
        elif not outside and scale == "percent":
            yield Finding(f"{about}, so are no percentages.", of_source(name, scores="unit"))
        elif low == high:
            source = case.settings.sources[name]
            given = np.float32(source.unscored) == low
            unread = source.paths is not None and not source.paths.score
            yield note(
                f"Every box of {name!r} has the score {low:.3g}, so none ranks above another."
                + " That is its `unscored`, so it may send no confidences." * bool(given)
                + " If it does send them, say where in its `paths.score`." * unread
            )
