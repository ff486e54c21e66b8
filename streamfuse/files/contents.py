"""What a reader is asked for, and what it gives back: one input in its own terms."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, NoReturn, TypeVar

import numpy as np

from streamfuse.core.arrays import I64
from streamfuse.core.batch import Table
from streamfuse.core.errors import InputError
from streamfuse.core.options import ShapeName, Source
from streamfuse.files.boxes import Form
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
        canvas: for want of a size, the width and height that it is given in the boxes' unit.
    """

    id: Id
    name: str = ""
    stream: str | None = None
    frame: int = 0
    size: tuple[float, float] | None = None
    folder: str = ""
    file: str = ""
    canvas: tuple[float, float] | None = None

    def extent(self, normalised: bool) -> tuple[float, float] | None:
        """Its width and height in the boxes' unit."""
        return self.canvas or ((1, 1) if normalised else self.size)

    @classmethod
    def of_video(cls, stream: str, frame: int, size: tuple[float, float] | None = None) -> "Image":
        return cls(f"{stream}/{frame}", "", stream, frame, size)


class FirstRow(NamedTuple):
    """A text's first row, by which its format is recognised.

    Attributes:
        numbers: its fields, with NaN for each that is no finite number.
        shape: for each field, n for a number or w for a word.
        header: the words of a header above it.
    """

    file: Path = Path()
    fields: Sequence[str] = ()
    numbers: Sequence[float] = ()
    shape: str = ""
    header: Sequence[str] = ()

    def opens(self, pattern: str) -> bool:
        """Whether its shape starts as this regular expression."""
        return re.match(pattern, self.shape) is not None


@dataclass(frozen=True)
class Request:
    """One input to read.

    Attributes:
        name: what options call it.
        files: for a folder, those that may hold boxes.
        format: what the user says that it is, if anything.
        first: the first row of its text.
        shape: the one that is wanted, for a format that has several.
        details: which of attributes, masks and keypoints are wanted.
    """

    name: str
    path: Path
    role: Role
    files: Sequence[Path]
    report: Callable[[int, int], None]
    options: Source
    format: str = ""
    first: FirstRow = field(default_factory=FirstRow)
    shape: ShapeName = "box"
    details: Collection[str] = ()

    def ask(self, cause: str, *formats: str) -> NoReturn:
        """Stop, with the options that would settle how it is read."""
        options = " or ".join(f"--format {self.name}={format}" for format in formats)
        raise InputError(f"{self.path}: {cause}; say what it holds, as in {options}")

    def doubt(self, cause: str, *formats: str) -> None:
        """As `ask`, unless the user has said."""
        if not self.format:
            self.ask(cause, *formats)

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
        reader: what `--format` calls the way in which it was read, if that is not `format`.
        table: its `frames` are positions in `images`, and its `labels` in `labels`. Any further
            column reaches the data set. Its boxes may be of any shape, or quadrilaterals.
        labels: the labels that the input knows. An integer is an id that it has no name for.
        categories: the input's own id for each name.
        listed: whether `images` is complete, rather than those that happen to have boxes.
        sequences: whether it is videos whose frames have only numbers, and no rows when empty.
        unlabelled: whether its rows have no class, so that its one label is only assumed.
        own_numbers: whether its bare ids may be a detector's class numbers, and no category ids.
        form: what the four numbers of its boxes were taken for, unless that is beyond doubt.
        shape: the one that its files have, though it may have been read as upright boxes.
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
    unlabelled: bool = False
    own_numbers: bool = True
    form: Form | None = None
    shape: ShapeName = "box"
    least_height: float = 0
    normalised: bool = False
    warnings: Sequence[str] = ()
    version: str | None = None
    corrected: bool = False
    restarts: Mapping[str, str] = field(default_factory=dict)
    times: I64 | None = None
    reader: str = ""


class Input(NamedTuple):
    """Contents with their origin. `title` names them in messages, and `name` in options.

    `geometry` goes by stream. `format` is what the user says that they are, if anything.
    """

    name: str
    title: str
    path: Path
    role: Role
    contents: Contents
    options: Source
    geometry: Callable[[str], Geometry] | None = None
    format: str = ""


class Numbering(dict[Key, int]):
    """Gives each distinct value a number, in the order in which they are met."""

    def __missing__(self, key: Key) -> int:
        self[key] = number = len(self)
        return number

    def of(self, values: Iterable[Key]) -> I64:
        return np.fromiter(map(self.__getitem__, values), np.int64)


def size_of(width: float | None, height: float | None) -> tuple[float, float] | None:
    """Files write 0 for a size that is unknown."""
    return (width, height) if width and height and width > 0 and height > 0 else None


def in_id_order(ids: Mapping[Key, Id]) -> list[Key]:
    """The keys by their ids, numbers before text."""
    return sorted(ids, key=lambda key: (isinstance(ids[key], str), ids[key]))


def examples(values: Iterable[object], most: int = 3) -> str:
    """The first few values, for a message."""
    listed = list(values)
    return ", ".join(map(repr, listed[:most])) + (", ..." if len(listed) > most else "")
