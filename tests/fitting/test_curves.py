import numpy as np
import pytest

from streamfuse.fitting.curves import MAX_KNOTS, Outcomes, fit_calibration, fit_curve


def drawn(count, chance, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.random(count)
    return Outcomes(scores, rng.random(count) < chance(scores))


def test_a_few_knots_recover_the_probability_the_precision_and_the_recall():
    outcomes = drawn(100_000, np.square)
    curve = fit_curve(outcomes, objects=2 * outcomes.hits.sum())
    at = np.array(curve.scores)
    assert len(at) == MAX_KNOTS
    np.testing.assert_allclose(curve.probability, at**2, atol=0.03)
    np.testing.assert_allclose(curve.precision, (1 + at + at**2) / 3, atol=0.01)
    np.testing.assert_allclose(curve.recall, (1 - at**3) / 2, atol=0.01)


def test_tied_scores_are_one_knot_whatever_their_order():
    scores, hits = np.repeat([0.5, 1.0], [300, 700]), np.repeat([0, 1, 0, 1], [200, 100, 70, 630])
    curve = fit_curve(Outcomes(scores, hits == 1), objects=1000)
    assert curve == fit_curve(Outcomes(scores[::-1], hits[::-1] == 1), objects=1000)
    assert (curve.scores, curve.precision, curve.recall) == ([0.5, 1], [0.73, 0.9], [0.73, 0.63])
    assert curve.probability == pytest.approx([1 / 3, 0.9], abs=0.01)


@pytest.mark.parametrize("chance", [lambda s: 1 - s, np.zeros_like, np.ones_like])
@pytest.mark.parametrize("count", [1, 2, 30, 5000])
def test_the_probability_rises_strictly_whatever_the_data(count, chance):
    curve = fit_calibration(drawn(count, chance))
    assert (np.diff(np.float32(curve.probability)) > 0).all()


def test_a_rare_label_follows_the_pooled_curve_and_a_common_one_its_own():
    pooled = fit_curve(drawn(10_000, lambda s: s), objects=6000)
    rare, common = (fit_curve(drawn(n, np.zeros_like), n, pooled) for n in (2, 40_000))
    for column in "probability", "precision", "recall":
        rare_at, common_at, pooled_at = (
            np.interp(0.7, each.scores, getattr(each, column)) for each in (rare, common, pooled)
        )
        assert rare_at == pytest.approx(pooled_at, rel=0.2)
        assert common_at < 0.03
