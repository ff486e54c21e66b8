from functools import reduce

import numpy as np
import pytest

from streamfuse import Detections, Fuser, Source
from streamfuse.fusion.methods.dbf import LEAST_UNDECIDED, Masses, assign, combine
from streamfuse.model.format import Curve, MethodFit, Model, SourceModel
from tests.fitting.models import scene_model
from tests.fusion.reference import iou
from tests.fusion.scenes import scene


def test_dempsters_rule_gives_the_worked_value():
    masses = combine(Masses(0.6, 0.1, 0.3), Masses(0.5, 0.2, 0.3))
    assert masses == pytest.approx((0.75904, 0.13253, 0.10843), abs=1e-5)


def fuse_agreeing(**curves):
    """The belief score of one box that every source sees, at its (precision, recall)."""
    sources = {
        name: SourceModel(
            pooled=Curve(scores=[0], probability=[p], precision=[p], recall=[r], quality=[p]),
            labels={},
        )
        for name, (p, r) in curves.items()
    }
    methods = {"dbf": MethodFit(iou=0.3, exponent=1)}
    fuser = Fuser(Model(format=1, method="dbf", sources=sources, methods=methods))
    (score,) = fuser.fuse(dict.fromkeys(curves, Detections([[0, 0, 1, 1]], [0.5]))).scores
    return 2 * score - 1


def test_the_kernel_gives_the_worked_belief_score():
    assert fuse_agreeing(a=(0.6, 0.1), b=(0.5, 0.2)) == pytest.approx(0.62651, abs=1e-5)


def test_total_conflict_leaves_an_even_belief():
    assert fuse_agreeing(a=(1, 0), b=(0, 1)) == pytest.approx(0, abs=1e-6)


def test_the_non_target_mass_is_capped():
    assert assign(0.8, 0.9, 1, 1) == pytest.approx((0.8, 0.2, 0), abs=2e-3)


def reference(model, frame, label, weights, overlap, nms_overlap):
    """DBF for one label, step by step as the paper tells it. Gives pairs of a score and a box."""
    fit, found = model.methods["dbf"], {}
    for name, given in frame.items():
        curve, trust = model.sources[name].labels[label], weights[name] / max(weights.values())
        found[name] = []
        for row in np.flatnonzero(given.labels == label):
            score = float(given.scores[row])
            p = np.interp(score, curve.scores, curve.precision)
            r = np.interp(score, curve.scores, curve.recall)
            masses = np.array([p, min(r ** fit.exponents.get(label, fit.exponent), 1 - p)])
            masses *= trust * min(1, (1 - LEAST_UNDECIDED) / masses.sum())
            box = given.boxes[row].astype(float)
            found[name].append((score, box, trust * p, Masses(*masses, 1 - masses.sum())))
    clusters = []
    for name, seeds in found.items():
        for seed in seeds:
            members = [seed]
            for other in found.keys() - {name}:
                if near := [d for d in found[other] if iou(d[1], seed[1]) > overlap]:
                    members.append(max(near, key=lambda d: d[0]))
            _, boxes, precisions, masses = zip(*members, strict=True)
            mass = reduce(combine, masses)
            clusters.append((mass.target - mass.other, np.average(boxes, 0, precisions)))
    kept = []
    for belief, box in sorted(clusters, key=lambda cluster: -cluster[0]):
        if all(iou(box, other) <= nms_overlap for _, other in kept):
            kept.append((belief, box))
    curve = fit.calibrations[label]
    return [(np.interp((1 + b) / 2, curve.scores, curve.probability), box) for b, box in kept]


@pytest.mark.parametrize(("overlap", "nms_overlap"), [(0.3, 0.3), (0.7, 0.5), (0.5, 0.9)])
@pytest.mark.parametrize("weights", [(1, 1, 1), (4, 1, 2)])
def test_the_kernel_equals_a_plain_reference(overlap, nms_overlap, weights):
    model, weights = scene_model(), dict(zip("abc", weights, strict=True))
    sources = {name: Source(weight=weight) for name, weight in weights.items()}
    fuser = Fuser(model, sources=sources, method="dbf", iou=overlap, nms_iou=nms_overlap)
    for frame in scene(7, frames=8, objects=30, tied=False)():
        fused = fuser.fuse(frame)
        for label in "car", "person":
            rows = fused.labels == label
            got = np.column_stack([fused.boxes[rows], fused.scores[rows]])
            expected = reference(model, frame, label, weights, overlap, nms_overlap)
            expected = [[*box, score] for score, box in expected]
            np.testing.assert_allclose(sorted(got.tolist()), sorted(expected), rtol=1e-5, atol=1e-6)
