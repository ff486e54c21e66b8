"""What calibration needs to know of each source and label, as arrays."""

from itertools import count

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.core.labels import folded
from streamfuse.fusion.groups import KNOWN, UNKNOWN, UNSAID
from streamfuse.fusion.plan import Plan
from streamfuse.fusion.scales import SCALES, UNIT


class LabelTable:
    """Labels go by their place in the plan's `labels`. `Lookup` and `LabelSpace` say the rest."""

    def __init__(self, plan: Plan) -> None:
        labels, options = plan.labels, list(plan.sources.values())
        sources, shape = range(len(options)), (len(options), len(labels))
        self.places = dict(zip(labels[:-1], count()))
        self.curve = np.array([plan.curves_of(s) for s in sources], np.int32).reshape(shape)
        self.modelled = np.array([_known_by(plan, s) for s in sources], np.int32).reshape(shape)
        gates = np.array([plan.by_place(s.gates, s.gate) for s in options]).reshape(shape)
        self.gate = np.maximum(gates, _shared_gates(plan)).astype(np.float32)
        pairs = zip(options, plan.modelled, strict=True)
        self.scale = np.array([UNIT if fit else SCALES[s.scores] for s, fit in pairs], np.int32)
        self.left_out = np.array([source.weight == 0 for source in options], np.bool_)
        self.calibration = np.array(plan.curves_of(None), np.int32)
        in_model = dict(zip(plan.model_labels, count()))
        self.to_model = np.array(plan.by_place(in_model, -1), np.int32)


def _shared_gates(plan: Plan) -> F64:
    """Infinite for a label that is not wanted."""
    fusion = plan.fusion
    wanted = plan.by_place(dict.fromkeys(fusion.labels or (), True), fusion.labels is None)
    return np.where(wanted, plan.by_place(fusion.gates, fusion.gate), np.inf)


def _known_by(plan: Plan, source: int) -> list[int]:
    if declared := list(plan.sources.values())[source].known_labels:
        return plan.by_place(dict.fromkeys(declared, KNOWN), UNKNOWN)
    if (fitted := plan.modelled[source]) is None:
        return [UNSAID] * len(plan.labels)
    said = dict.fromkeys(map(folded, plan.model_labels), UNKNOWN)
    return plan.by_place(said | dict.fromkeys(map(folded, fitted.labels), KNOWN), UNSAID)
