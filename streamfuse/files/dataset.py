"""Several inputs, lined up on one list of frames."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.batch import Frames, Table
from streamfuse.core.errors import InputError
from streamfuse.core.options import ShapeName
from streamfuse.files.contents import Id, Image, in_id_order


@dataclass(frozen=True)
class Dataset:
    """What `load` read, and all that `write` needs to answer in the inputs' own terms.

    Attributes:
        sources: each source's boxes, by frame and then in file order.
        images: for each of `frames`, its id, name and size in the files.
        categories: the files' id for each label that has one.
        agreed_categories: whether those ids come from a COCO truth or list of frames. Other ids
            mean nothing to a reader of the results without their names.
        normalised: whether coordinates are fractions of the image, for want of image sizes.
        formats: the formats that the sources were in.
        inputs: the paths that were read.
        warnings: what was left out or assumed, one line each, for the caller to show.
        versions: the detector's version, for each source whose recording names one.
        restarts: for each of the streams of `frames` that is a later epoch of another, that other.
        times: for each source that is a recording, by frame: its CAPTURE and ARRIVAL.
        aliases: for each source without classes that took the truth's label, that change. A model
            must keep it, to read the same files without the truth.
        shape: that of the boxes of every table.
    """

    frames: Frames
    sources: dict[str, Table]
    truth: Table | None
    images: Sequence[Image]
    categories: Mapping[str, Id]
    agreed_categories: bool
    normalised: bool
    formats: frozenset[str]
    inputs: tuple[Path, ...]
    warnings: tuple[str, ...]
    versions: Mapping[str, str] = field(default_factory=dict)
    restarts: Mapping[str, str] = field(default_factory=dict)
    times: Mapping[str, I64] = field(default_factory=dict)
    aliases: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    shape: ShapeName = "box"

    def stream_of(self, video: str) -> str:
        """The name by which the service's settings know one of the streams of `frames`."""
        return self.restarts.get(video, video)

    def frames_on(self, wanted: Callable[[str], bool]) -> Bools:
        """By frame: whether its stream is wanted."""
        chosen = [wanted(self.stream_of(video)) for video in self.frames.streams]
        return np.array(chosen, np.bool_)[self.frames.stream]

    def select(self, kept: Bools) -> "Dataset":
        """Some of its frames."""
        if kept.all():
            return self
        frames, position = self.frames, np.cumsum(kept) - 1

        def part(table: Table) -> Table:
            rows = table.select(kept[table.frames])
            rows.absent = position[table.absent[kept[table.absent]]]
            if len(table.arrivals):
                # What came by a frame that is left out has come by the next that is kept.
                rows.arrivals = np.flatnonzero(kept).searchsorted(table.arrivals[kept])
            rows.views = None if table.views is None else table.views[kept]
            return rows.with_columns(frame=position[rows.frames])

        used, stream = np.unique(frames.stream[kept], return_inverse=True)
        names = tuple(frames.streams[at] for at in used)
        video = tuple(frames.video[at] for at in used)
        return replace(
            self,
            frames=Frames(names, video, stream, frames.ids[kept]),
            sources={name: part(table) for name, table in self.sources.items()},
            truth=None if self.truth is None else part(self.truth),
            images=list(compress(self.images, kept)),
            times={name: each[kept] for name, each in self.times.items()},
        )

    def without(self, source: str, frames: Bools) -> "Dataset":
        """With a source missing from some frames."""
        if not frames.any():
            return self
        table = self.sources[source].select(~frames[self.sources[source].frames])
        table.absent = np.union1d(table.absent, np.flatnonzero(frames))
        return replace(self, sources=self.sources | {source: table})

    def respelt(self, table: Table) -> Table:
        """With each label spelt as the files' categories spell it."""
        return table.renamed({name: name for name in self.categories})

    def in_coco_order(self, table: Table) -> Table:
        """For scoring only: frames renumbered by image id, by which pycocotools breaks ties."""
        if not self.agreed_categories:
            return table
        order = in_id_order({at: image.id for at, image in enumerate(self.images)})
        frames = np.argsort(order)[table.frames]
        return table.with_columns(frame=frames).select(np.argsort(frames, kind="stable"))

    def extents(self) -> F64:
        """By frame: its image's width and height in the unit of the boxes, or NaN if unknown."""
        sizes = [image.extent(self.normalised) or (np.nan, np.nan) for image in self.images]
        return np.array(sizes, np.float64).reshape(-1, 2)

    def require_true_angles(self, holder: str) -> None:
        """Stop before oriented boxes are given out in a unit that only their `canvas` explains."""
        if self.shape == "oriented" and self.normalised:
            raise InputError(
                f"{holder} cannot hold oriented boxes in fractions of an image of unknown size; "
                "give --frames a COCO file with each image's width and height"
            )

    def names(self) -> list[str]:
        """A different name for each frame: its image's if those differ, or else its id."""
        names = [image.name for image in self.images]
        if all(names) and len(set(names)) == len(names):
            return names
        return [str(image.id) for image in self.images]
