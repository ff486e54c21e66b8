"""Many sources, all simulated."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from benchmarks import breaking as faults
from benchmarks.faults import weigh
from benchmarks.growth import checkpoint_bytes
from streamfuse import Fuser, Source
from streamfuse.consensus.trust import FLOOR
from tests.consensus.scenes import LABELS, breaking, changed, video, weights_over


@cache
def twelve():
    return video(frames=900, sees=(0.9, 0.8, 0.7) * 4)


def jurors(given, **options):
    fuser = Fuser(**{"sources": list(given.tables)} | options)
    weigh(fuser, given.frames, given.tables, 0, 300)
    return [fuser.sources[at] for at in np.flatnonzero(fuser.streams["seats"][0])]


def assert_only_these_fall_and_return(given, names, fault, **options):
    for name in names:
        given = breaking(given, name, fault, 300, 600)
    fuser = Fuser(**{"sources": list(given.tables)} | options)
    weights, broken = weights_over(fuser, given), np.isin(fuser.sources, names)
    assert (weights[500:600, broken] == FLOOR).all()
    assert (weights[:, ~broken] == weights[0, ~broken]).all()
    assert (weights[800:] == weights[0]).all()


@pytest.mark.parametrize("objects", [10, 40])
@pytest.mark.parametrize("sources", [30, 48])
def test_a_checkpoint_grows_no_faster_than_its_sources(sources, objects):
    assert checkpoint_bytes(sources, objects, 320) <= sources / 3 * checkpoint_bytes(3, objects)


@pytest.mark.parametrize("who", ["a juror", "another", "all jurors"])
@pytest.mark.parametrize("fault", faults.FAULTS.values())
def test_broken_sources_among_many_lose_their_weight_alone(fault, who):
    jury = jurors(twelve())
    others = sorted(twelve().tables.keys() - set(jury))
    names = {"a juror": jury[:1], "another": others[:1], "all jurors": jury}[who]
    assert_only_these_fall_and_return(twelve(), names, fault)


def test_jurors_that_go_missing_are_replaced():
    given, jury = twelve(), jurors(twelve())
    gone = {n: given.tables[n].select(given.tables[n].frames < 50) for n in jury}
    given = changed(given, **{n: replace(t, absent=np.arange(50, 900)) for n, t in gone.items()})
    assert not set(jurors(given)) & set(jury)
    assert_only_these_fall_and_return(given, jurors(given)[:1], faults.halved)


@pytest.mark.parametrize("name", "al")
def test_sources_that_share_no_label_with_the_rest_have_their_own_jurors(name):
    renamed = tuple(label.upper() for label in LABELS)
    tables = {n: replace(twelve().tables[n], names=renamed) for n in "ijkl"}
    assert_only_these_fall_and_return(changed(twelve(), **tables), [name], faults.halved)


def test_a_family_has_one_juror():
    sources = {name: Source(family="x" if name < "h" else None) for name in twelve().tables}
    jury = jurors(twelve(), sources=sources)
    assert len(jury) >= 4
    assert sum(name < "h" for name in jury) <= 1


def test_near_copies_among_many_share_one_weight():
    original = min(twelve().tables.keys() - set(jurors(twelve())))
    table = twelve().tables[original]
    given = changed(twelve(), y=faults.jittered(table, 0.01), z=faults.jittered(table, 0.02))
    fuser = Fuser(sources=list(given.tables))
    weights_over(fuser, given)
    expected = {name: 1 / 3 if name in (original, "y", "z") else 1 for name in given.tables}
    assert fuser.weights("camera") == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_restore_changes_nothing_while_jurors_come_and_go(seed):
    given, rng = twelve(), np.random.default_rng(seed)
    for name, fault in zip(jurors(given), [faults.behind, faults.halved] * 2, strict=True):
        given = breaking(given, name, fault, start := rng.integers(50, 500), start + 250)
    whole, fuser, parts = Fuser(sources=list(given.tables)), Fuser(), []
    for start, stop in pairwise([0, *np.unique(rng.integers(1, 900, 80)), 900]):
        state, fuser = fuser.streams.snapshot("camera"), Fuser(sources=list(given.tables))
        fuser.restore("camera", state, set())
        parts.append(weigh(fuser, given.frames, given.tables, start, stop)[0])
    assert np.array_equal(np.concatenate(parts), weights_over(whole, given))
    assert np.array_equal(fuser.streams["ledger"], whole.streams["ledger"])
