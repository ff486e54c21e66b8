"""Comparisons of seeded scenes, all with the one model that the tests share."""

from dataclasses import replace
from functools import cache

from msgspec import structs

from streamfuse import Source
from streamfuse.files import Dataset
from streamfuse.tools.compare import compare
from tests.fitting.models import scene_model
from tests.fusion.scenes import scene

# Markup, TeX, a name that legends hide, a method's name, and other scripts.
ODD_SOURCES = {"a": "<script>document.title=1</script>", "b": "_$x$ [b]&amp;", "c": "wbf"}
ODD_LABELS = {"car": '"><img src=x>', "person": "行人 é"}


def dataset(scene):
    frames, tables, truth = scene
    return Dataset(frames, tables, truth, [], {}, False, False, frozenset(), (), ())


def compared(test, fit=None, model=None):
    options = dict.fromkeys(test.tables, Source())
    return compare(model or scene_model(), dataset(fit or scene(1)), dataset(test), options)


def with_table(scene, name, change):
    return scene._replace(tables={**scene.tables, name: change(scene.tables[name])})


@cache
def plain():
    return compared(scene(2))


@cache
def oddly_named():
    def renamed(scene):
        tables = {ODD_SOURCES[name]: t.renamed(ODD_LABELS) for name, t in scene.tables.items()}
        return replace(dataset(scene), sources=tables, truth=scene.truth.renamed(ODD_LABELS))

    sources = {ODD_SOURCES[name]: each for name, each in scene_model().sources.items()}
    model = structs.replace(scene_model(), sources=sources)
    return compare(model, renamed(scene(1)), renamed(scene(2)), dict.fromkeys(sources, Source()))
