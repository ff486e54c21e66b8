"""What `fit` and `compare` take from the settings. One model has one set of them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamfuse.cli.progress import warn
from streamfuse.cli.sources import SourceFiles, fusion_under
from streamfuse.core.batch import Table
from streamfuse.core.labels import folded
from streamfuse.core.options import Fusion, Source
from streamfuse.files import Dataset

if TYPE_CHECKING:
    from streamfuse.service.settings.schema import Settings


class Terms(NamedTuple):
    """The gates of `fusion` are also in those of `sources`, since fitting reads only these."""

    sources: dict[str, Source]
    fusion: Fusion

    def narrowed(self, dataset: Dataset) -> Dataset:
        """Without the labels that are not fused."""
        if self.fusion.labels is None:
            return dataset
        wanted = set(map(folded, self.fusion.labels))

        def part(table: Table, source: Source) -> Table:
            meant = table.renamed(source.aliases)
            return table.select(
                np.array([folded(x) in wanted for x in meant.names], bool)[meant.labels]
            )

        tables = {name: part(table, self.sources[name]) for name, table in dataset.sources.items()}
        truth = None if dataset.truth is None else part(dataset.truth, Source())
        return replace(dataset, sources=tables, truth=truth)


def terms_for(given: SourceFiles, dataset: Dataset, **chosen: Any) -> Terms:
    """Those of an entry of `streams` if all the frames are its, and otherwise the usual ones."""
    parts = given.parts(dataset)
    if len(parts) > 1:
        warn(["these streams have different entries in `streams`, so none is used; see --stream"])
    settings: Settings | None = parts[0][1] if len(parts) == 1 else given.settings
    fusion = fusion_under(settings, shape=dataset.shape, **chosen)
    sources = {name: _gated(each, fusion) for name, each in given.under(settings).items()}
    for name in dataset.aliases.keys() & sources.keys():
        sources[name] = replace(
            sources[name], aliases={**dataset.aliases[name], **sources[name].aliases}
        )
    streams = [dataset.stream_of(video) for video in dataset.frames.streams]
    for name, own in settings.sources.items() if settings else ():
        areas = {own.geometry_of(stream).area for stream in streams if own.covers(stream)}
        if name in sources and len(areas) == 1:
            sources[name] = replace(sources[name], area=areas.pop())
        elif name in sources and areas:
            warn([f"source {name!r} has different areas on these streams, so none is used"])
    return Terms(sources, fusion)


def _gated(source: Source, fusion: Fusion) -> Source:
    ours, all_ = ({folded(x): gate for x, gate in each.gates.items()} for each in (source, fusion))
    gates = {
        label: max(ours.get(folded(label), source.gate), all_.get(folded(label), fusion.gate))
        for label in (*fusion.gates, *source.gates)
    }
    return replace(source, gate=max(source.gate, fusion.gate), gates=gates)
