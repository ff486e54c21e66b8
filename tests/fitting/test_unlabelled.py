from dataclasses import replace

import numpy as np
import pytest

from benchmarks.splits import read_split, scored
from streamfuse import Source
from streamfuse.core.errors import InputError
from streamfuse.fitting import fit_unlabelled
from streamfuse.model.format import Model
from streamfuse.tools.demo.scene import DETECTORS, broken, simulate

FRAMES, TABLES, _ = simulate(2, 200, seed=0)
OTHER = simulate(2, 200, seed=1)


@pytest.mark.parametrize(("name", "floor"), [("mot17", 0.615), ("voc2007", 0.543)])
def test_it_holds_its_accuracy_on_real_detections(data, name, floor):
    frames, tables, _ = read_split(data / name / "fit")
    assert scored(fit_unlabelled(frames, tables), read_split(data / name / "test")).ap >= floor


@pytest.mark.parametrize("sources", [list(DETECTORS), ["careful", "eager"]])
def test_it_is_no_worse_than_no_model_on_scores_of_three_scales(sources, tmp_path):
    model = fit_unlabelled(FRAMES, {name: TABLES[name] for name in sources})
    model.save(tmp_path / "m.json")
    assert Model.load(tmp_path / "m.json").id == model.id
    given = OTHER[0], {name: OTHER[1][name] for name in sources}, OTHER[2]
    assert scored(Model.load(tmp_path / "m.json"), given).ap > scored(None, given).ap - 0.003


def test_it_finds_which_source_places_edges_best_and_a_bias():
    tables = dict(TABLES)
    wide = tables["margin"].boxes.copy()
    wide[:, 2] += 0.1 * (wide[:, 2] - wide[:, 0])
    tables["margin"] = replace(tables["margin"], boxes=wide)
    edges = {n: each.pooled_edges for n, each in fit_unlabelled(FRAMES, tables).sources.items()}
    by_jitter = sorted(DETECTORS, key=lambda name: DETECTORS[name].jitter)
    assert sorted(edges, key=lambda name: np.mean(edges[name].spread)) == by_jitter
    assert edges["margin"].bias[2] - edges["careful"].bias[2] == pytest.approx(0.09, abs=0.02)


def test_a_source_that_was_broken_throughout_is_not_believed():
    model = fit_unlabelled(FRAMES, TABLES | {"careful": broken(TABLES["careful"], FRAMES, 0)})
    assert model.sources["careful"].pooled.probability[-1] < 0.3
    assert model.sources["eager"].pooled.probability[-1] > 0.9


def test_aliases_are_applied_and_kept():
    own = replace(TABLES["eager"], names=("auto", "person"))
    model = fit_unlabelled(
        FRAMES, TABLES | {"eager": own}, sources={"eager": Source(aliases={"auto": "car"})}
    )
    assert model.sources["eager"].labels == fit_unlabelled(FRAMES, TABLES).sources["eager"].labels
    assert model.sources["eager"].aliases == {"auto": "car"}


def test_it_needs_two_sources_that_agree_somewhere():
    with pytest.raises(InputError, match="needs two sources"):
        fit_unlabelled(FRAMES, {"eager": TABLES["eager"]})
    apart = replace(TABLES["margin"], boxes=TABLES["margin"].boxes / 1920)
    with pytest.raises(InputError, match="no two sources agree"):
        fit_unlabelled(FRAMES, {"eager": TABLES["eager"], "margin": apart})
