"""Several inputs, lined up on one list of frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from streamfuse.core.batch import Frames, Table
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

    def in_coco_order(self, table: Table) -> Table:
        """For scoring only: frames renumbered by image id, by which pycocotools breaks ties."""
        if not self.agreed_categories:
            return table
        order = in_id_order({at: image.id for at, image in enumerate(self.images)})
        frames = np.argsort(order)[table.frames]
        return table.with_columns(frame=frames).select(np.argsort(frames, kind="stable"))

    def names(self) -> list[str]:
        """A different name for each frame: its image's if those differ, or else its id."""
        names = [image.name for image in self.images]
        if all(names) and len(set(names)) == len(names):
            return names
        return [str(image.id) for image in self.images]
