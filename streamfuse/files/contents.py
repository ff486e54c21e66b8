"""What a reader is asked for, and what it gives back: one input in its own terms."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Table, table_of
from streamfuse.core.options import Source
from streamfuse.shapes.geometry import Geometry

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

Role = Literal["source", "truth", "frames"]
Id = int | str
# The columns of `times`, which are nanoseconds since the Unix epoch, or 0 if unknown.
CAPTURE, ARRIVAL = range(2)
Progress = Callable[[str, int, int], None]
"""Called with a task's description, how much of it is done, and how much there is."""


class Image(NamedTuple):
    """One frame, as files refer to it.

    Attributes:
        id: its `image_id` in COCO results.
        name: its file's name without the extension, if known.
        stream: its video, or None for a still.
        frame: its number in that video.
        size: its width and height, if known.
        folder: the folder of its file, by which a video may also be known.
        file: its file as an input spells it, if one does.
    """

    id: Id
    name: str = ""
    stream: str | None = None
    frame: int = 0
    size: tuple[float, float] | None = None
    folder: str = ""
    file: str = ""

    @classmethod
    def of_video(cls, stream: str, frame: int, size: tuple[float, float] | None = None) -> "Image":
        return cls(f"{stream}/{frame}", "", stream, frame, size)


@dataclass(frozen=True)
class Request:
    """One input to read. For a folder, `files` are those that may hold boxes."""

    path: Path
    role: Role
    files: Sequence[Path]
    report: Callable[[int, int], None]
    options: Source

    def each(self, items: Sequence[Item]) -> Iterator[Item]:
        """The items, reporting progress as they are taken."""
        for done, item in enumerate(items):
            self.report(done, len(items))
            yield item


@dataclass(frozen=True)
class Contents:
    """One input's boxes, in file order.

    Attributes:
        format: the name of the format, or "" if the input is too empty to tell.
        table: its `frames` are positions in `images`, and its `labels` in `labels`. Any further
            column reaches the data set.
        labels: the labels that the input knows. An integer is an id that it has no name for.
        categories: the input's own id for each name.
        listed: whether `images` is complete, rather than those that happen to have boxes.
        sequences: whether it is videos whose frames have only numbers, and no rows when empty.
        least_height: in the truth: its benchmark leaves out detections lower than this.
        normalised: whether coordinates are fractions of the image.
        version: the detector's, if it says; the commonest if it says several.
        corrected: whether it is a recording, to which the settings' geometry has been applied.
        restarts: for each video that is a later epoch of a stream, that stream.
        times: in a recording, by image: when it was captured and when its record arrived.
    """

    format: str
    images: Sequence[Image] = ()
    table: Table = field(default_factory=lambda: Table.join([]))
    labels: Sequence[Id] = ()
    categories: Mapping[str, Id] = field(default_factory=dict)
    listed: bool = False
    sequences: bool = False
    least_height: float = 0
    normalised: bool = False
    warnings: Sequence[str] = ()
    version: str | None = None
    corrected: bool = False
    restarts: Mapping[str, str] = field(default_factory=dict)
    times: I64 | None = None


class Input(NamedTuple):
    """Contents with their origin. `title` names them in messages. `geometry` goes by stream."""

    title: str
    path: Path
    role: Role
    contents: Contents
    options: Source
    geometry: Callable[[str], Geometry] | None = None


class Numbering(dict[Key, int]):
    """Gives each distinct value a number, in the order in which they are met."""

    def __missing__(self, key: Key) -> int:
        self[key] = number = len(self)
        return number

    def of(self, values: Iterable[Key]) -> I64:
        return np.fromiter(map(self.__getitem__, values), np.int64)


def boxes_table(image: I64, boxes: F64, scores: F64, label: I64, **columns: NDArray[Any]) -> Table:
    """The `table` of `Contents`. Boxes are x1, y1, x2, y2."""
    return table_of(image, boxes, scores, label, (), **columns)


def size_of(width: float | None, height: float | None) -> tuple[float, float] | None:
    """Files write 0 for a size that is unknown."""
    return (width, height) if width and height and width > 0 and height > 0 else None


def in_id_order(ids: Mapping[Key, Id]) -> list[Key]:
    """The keys by their ids, numbers before text."""
    return sorted(ids, key=lambda key: (isinstance(ids[key], str), ids[key]))


def corners(boxes: F64) -> F64:
    """Left, top, width, height to x1, y1, x2, y2."""
    result = np.array(boxes, order="C")
    with np.errstate(invalid="ignore", over="ignore"):
        result[:, 2] += result[:, 0]
        result[:, 3] += result[:, 1]
    return result


def examples(values: Iterable[object], most: int = 3) -> str:
    """The first few values, for a message."""
    listed = list(values)
    return ", ".join(map(repr, listed[:most])) + (", ..." if len(listed) > most else "")
