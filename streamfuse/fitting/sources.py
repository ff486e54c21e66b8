"""What a model holds for each source: its curves, and how well it agrees with the others."""

from collections.abc import Mapping

import numpy as np

from streamfuse.consensus.agreement import CONFIRMED, LEAST_SPENT, SPENT, tally_agreement
from streamfuse.detections import Table
from streamfuse.fitting.curves import fit_curve
from streamfuse.fitting.outcomes import Marked, count_objects
from streamfuse.fuser import Fuser
from streamfuse.model.format import SourceModel
from streamfuse.offline import batches


def fit_source(marked: Marked, truth: Table) -> SourceModel | None:
    """None if the truth says nothing about any of the source's boxes."""
    if not marked.counted.any():
        return None
    objects, names = count_objects(truth), marked.table.names
    pooled = fit_curve(marked.outcomes(), sum(objects.get(name, 0) for name in names))
    own = {
        name: fit_curve(outcomes, objects.get(name, 0), pooled)
        for name, outcomes in marked.outcomes_by_label().items()
    }
    return SourceModel(pooled=pooled, labels={name: own.get(name, pooled) for name in names})


def usual_agreement(fuser: Fuser, frames: int, tables: Mapping[str, Table]) -> dict[str, float]:
    """The share of its confidence that others confirm, for each source that can be judged."""
    sums = np.zeros((len(fuser.sources), 2))
    for span, batch in batches(fuser.sources, frames, tables):
        slots = fuser.streams.slots_of([""] * len(span))
        groups, _ = fuser.group(batch, fuser.plan.space(batch.names), slots)
        sums += tally_agreement(groups).sum(axis=0)
    return {
        name: round(tally[CONFIRMED] / tally[SPENT], 4)
        for name, tally in zip(fuser.sources, sums.tolist(), strict=True)
        if tally[SPENT] >= LEAST_SPENT
    }
