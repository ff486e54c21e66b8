"""What calibration needs to know of each source and label, as arrays."""

from itertools import count

import numpy as np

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
        gates = [[plan.fusion.gate_of(source, label) for label in labels] for source in options]
        self.gate = np.array(gates, np.float32).reshape(shape)
        pairs = zip(options, plan.modelled, strict=True)
        self.scale = np.array([UNIT if fit else SCALES[s.scores] for s, fit in pairs], np.int32)
        self.left_out = np.array([source.weight == 0 for source in options], np.bool_)
        self.calibration = np.array(plan.curves_of(None), np.int32)
        in_model = dict(zip(plan.model_labels, count()))
        self.to_model = np.array([in_model.get(label, -1) for label in labels], np.int32)


def _known_by(plan: Plan, source: int) -> list[int]:
    if declared := list(plan.sources.values())[source].known_labels:
        return [KNOWN if label in declared else UNKNOWN for label in plan.labels]
    if (fitted := plan.modelled[source]) is None:
        return [UNSAID] * len(plan.labels)
    said = dict.fromkeys(plan.model_labels, UNKNOWN) | dict.fromkeys(fitted.labels, KNOWN)
    return [said.get(label, UNSAID) for label in plan.labels]
