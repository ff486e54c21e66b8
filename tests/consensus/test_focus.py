import numpy as np
import pytest

from streamfuse import Detections, Fuser, Source, files
from streamfuse.consensus.focus import leave_one_out, shapley, tally_focus
from streamfuse.core.errors import InputError
from streamfuse.core.inputs import batch_of_tables
from tests.fusion.scenes import batch_of, groups_of

P, R = [0.1, 0.1, 0.2, 0.2], [0.3, 0.3, 0.4, 0.4]
WORKED = {"a": Detections([P, R], [0.5, 0.9]), "b": Detections([P], [0.5])}


def credit(fuser, batch, rule):
    return tally_focus(groups_of(fuser, batch), *rule(len(fuser.sources)))[:, :, 0].sum(axis=0)


def weights_after(frame, **options):
    fuser = Fuser(window=10, **options)
    fuser.fuse(frame)
    return list(fuser.fuse(frame).weights.values())


@pytest.mark.parametrize("rule", [leave_one_out, shapley])
def test_the_worked_value(rule):
    fuser = Fuser(sources="ab")
    assert credit(fuser, batch_of(fuser, [WORKED]), rule) == pytest.approx([1.4, 0.5])


def test_a_weight_is_focus_times_the_size_of_the_training_set():
    sources = {"a": Source(weight=1000), "b": Source(weight=4000)}
    a, b = weights_after(WORKED, weights="focus", sources=sources)
    assert a / b == pytest.approx(1.4 * 1000 / (0.5 * 4000))


@pytest.mark.parametrize("weights", ["focus", "shapley"])
def test_weights_are_equal_if_no_source_has_any_focus(weights):
    assert weights_after(dict.fromkeys("ab", Detections([P], [0])), weights=weights) == [1, 1]


def test_negative_focus_is_clamped_to_zero():
    # Alone, a has three clusters. b's box draws them into one.
    a = Detections([[-2, 0, 8, 10], [2, 0, 12, 10], [0, 2.5, 10, 12.5]], [0.8] * 3)
    frame = {"a": a, "b": Detections([[0, 0, 10, 10]], [0.9])}
    fuser = Fuser(sources="ab")
    assert credit(fuser, batch_of(fuser, [frame]), leave_one_out)[1] < 0
    assert weights_after(frame, weights="focus") == [1, 0]


@pytest.mark.parametrize(
    ("rule", "values"),
    [
        (shapley, [2573.47, 2534.92, 2094.92, 386.05]),
        (leave_one_out, [2639.02, 2609.99, 2157.47, 411.88]),
    ],
)
def test_the_papers_own_sample(data, rule, values):
    folders = sorted(path for path in (data / "consensus-focus").iterdir() if path.is_dir())
    dataset = files.load({folder.name: folder for folder in folders})
    fuser = Fuser(sources=list(dataset.sources))
    batch = batch_of_tables(list(dataset.sources.values()), 0, len(dataset.frames))
    np.testing.assert_allclose(credit(fuser, batch, rule), values, atol=0.01)


def test_shapley_refuses_more_sources_than_it_can_try():
    with pytest.raises(InputError, match="at most 10, not 11"):
        Fuser(sources="abcdefghijk", weights="shapley")
