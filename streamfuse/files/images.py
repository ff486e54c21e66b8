"""Which images of different inputs are the same frame."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from streamfuse.core.arrays import I64
from streamfuse.core.batch import Frames
from streamfuse.core.errors import InputError
from streamfuse.files.contents import Image, Input, Numbering, examples
from streamfuse.files.naming import folder_and_stem, natural
from streamfuse.files.sequences import LONGEST

STILLS = "stills"
ONE_SEQUENCE = "sequence"

Keys = Sequence[Hashable | None]
Place = tuple[str, int]

_STREAM_AND_FRAME = re.compile(r"(?:(.*)[/_-])?([0-9]{1,18})", re.DOTALL)
# MOT17 ships each sequence three times, once for each of its public detectors.
_DETECTOR_SUFFIX = re.compile(r"-(DPM|FRCNN|SDP)$")


def line_up(inputs: Sequence[Input], warnings: list[str]) -> tuple[list[Image], list[I64]]:
    """The frames in order, and for each input the frame of each of its images, or -1.

    The first input sets the terms. If it is the truth or the list of frames, it also sets the
    bounds: only formats that leave out empty frames are extended by the others.
    """
    first = inputs[0]
    known = list(first.contents.images)
    positions = [np.arange(len(known))]
    for other in inputs[1:]:
        positions.append(_join(first, known, other, warnings))
    if first.contents.sequences and len(known) > len(first.contents.images):
        known += _gaps(known)
    if _are_one_sequence(inputs):
        known = [image._replace(id=image.frame, stream=ONE_SEQUENCE) for image in known]
    order = _order(known)
    # The extra last entry keeps -1 as it is.
    rank = np.append(np.argsort(np.array(order, dtype=np.int64)), -1)
    return [known[at] for at in order], [rank[position] for position in positions]


def as_frames(images: Sequence[Image]) -> Frames:
    streams: Numbering[str | None] = Numbering()
    stream = streams.of(image.stream for image in images)
    ids = np.array([image.frame for image in images], dtype=np.int64)
    stills = STILLS
    if None in streams:
        ids[stream == streams[None]] = np.arange(np.sum(stream == streams[None]))
        while stills in streams:
            stills += "_"
    names = tuple(stills if name is None else name for name in streams)
    return Frames(names, tuple(name is not None for name in streams), stream, ids)


def _gaps(images: Sequence[Image]) -> list[Image]:
    """The frames between a sequence's last row and the later ones that other inputs added."""
    frames: dict[str, set[int]] = {}
    for image in images:
        if image.stream is not None:
            frames.setdefault(image.stream, set()).add(image.frame)
    return [
        Image.of_video(stream, frame)
        for stream, present in frames.items()
        if max(present) <= LONGEST
        for frame in range(1, max(present))
        if frame not in present
    ]


def _order(images: Sequence[Image]) -> list[int]:
    videos = sorted({image.stream for image in images if image.stream is not None}, key=natural)
    rank = {name: at for at, name in enumerate(videos)}
    keys = [
        (len(rank), natural(image.id))
        if image.stream is None
        else (rank[image.stream], image.frame)
        for image in images
    ]
    return sorted(range(len(images)), key=keys.__getitem__)


def _are_one_sequence(inputs: Sequence[Input]) -> bool:
    """Whether the inputs are single files whose names disagree, and so name no sequence."""
    files = [each for each in inputs if each.contents.sequences]
    return (
        inputs[0].contents.sequences
        and not any(each.path.is_dir() for each in files)
        and len({each.contents.images[0].stream for each in files}) > 1
    )


def _join(first: Input, known: list[Image], other: Input, warnings: list[str]) -> I64:
    """Find an input's images among the known ones, which gain those that they may."""
    images = other.contents.images
    places = _places(first, known, other)
    found = _best_match(_pairings(known, other, places), len(images))
    matched = bool((found >= 0).any())
    is_open = first.role == "source" or not (first.contents.listed or first.contents.sequences)
    for at, (image, same) in enumerate(zip(images, found.tolist(), strict=True)):
        if same >= 0:
            if image.size and not known[same].size:
                known[same] = known[same]._replace(size=image.size)
            continue
        place = places[at] if places and first.contents.sequences else None
        if place:
            image, matched = Image.of_video(*place, image.size), True
        if place or is_open:
            found[at] = len(known)
            known.append(image)
    warnings += _doubts(first, known, other, found)
    rows = other.contents.table.frames
    if len(rows) and not matched and (first.role != "source" or len(first.contents.table)):
        problem = (
            f"{other.title} shares no image with {first.title}: it has "
            f"{examples(image.name or image.id for image in images)}, and the other has "
            f"{examples(image.name or image.id for image in first.contents.images) or 'none'}"
        )
        # Two sources that list only what they saw may well have seen things in different images.
        alike = first.contents.format == other.contents.format and not first.contents.sequences
        if first.role != "source" or not alike:
            raise InputError(problem)
        warnings.append(problem)
    elif len(lost := rows[found[rows] < 0]):
        absent = [images[at].id for at in np.unique(lost).tolist()]
        warnings.append(
            f"{other.title}: left out {len(lost):,} of {len(rows):,} boxes, "
            f"on images that are not in {first.title}: {examples(absent)}"
        )
    return found


def _doubts(first: Input, known: Sequence[Image], other: Input, found: I64) -> list[str]:
    """Matches that may be coincidence. An input is matched in one way, so one image tells."""
    if not (found >= 0).any():
        return []
    at = int((found >= 0).argmax())
    own, same = other.contents.images[at], known[found[at]]
    formats = {first.contents.format, other.contents.format}
    if formats == {"coco"} and isinstance(own.id, int) and not own.name:
        if str(own.id) != str(same.id):
            taken = f"its image ids were taken for the file names in {first.title}"
            return [f"{other.title}: {taken}, since they are not all among the ids there"]
    elif (
        first.contents.sequences
        and other.contents.sequences
        and first.path.is_dir()
        and other.path.is_dir()
    ):
        names = {_DETECTOR_SUFFIX.sub("", str(image.stream)) for image in (own, same)}
        if len(names) > 1:
            return [f"{other.title}: sequence {own.stream!r} was taken for {same.stream!r}"]
    return []


def _best_match(pairings: Iterator[tuple[Keys, Keys]], count: int) -> I64:
    """Positions by the first pairing that finds every image, or else the first that finds any.

    One pairing serves a whole input: mixing them would match some images by coincidence. Nor may a
    later one move the images that a surer one has found.
    """
    best = np.full(count, -1, dtype=np.int64)
    for wanted, offered in pairings:
        position = {key: at for at, key in enumerate(offered)}
        position.pop(None, None)
        for keys in wanted, offered:
            if len(set(keys)) < len(keys):
                for key, times in Counter(keys).items():
                    if times > 1:
                        position.pop(key, None)
        found = np.array([position.get(key, -1) for key in wanted], dtype=np.int64)
        if (found >= 0).all() and ((best < 0) | (best == found)).all():
            return found
        if (best < 0).all():
            best = found
    return best


def _pairings(
    known: Sequence[Image], other: Input, places: Sequence[Place | None]
) -> Iterator[tuple[Keys, Keys]]:
    """The ways in which two lists of images can correspond, the surest first."""
    images = other.contents.images

    def by(
        wanted: Callable[[Image], Hashable], offered: Callable[[Image], Hashable]
    ) -> tuple[Keys, Keys]:
        return list(map(wanted, images)), list(map(offered, known))

    def own_name(image: Image) -> str | None:
        return image.name or None

    def spelt_id(image: Image) -> str:
        return str(image.id)

    def any_name(image: Image) -> str | None:
        # The last part of "SEQUENCE/12" is no name.
        stem = image.name or folder_and_stem(str(image.id))[1]
        return None if not image.name and "/" in str(image.id) and stem.isdigit() else stem

    def path(image: Image) -> tuple[str, str] | None:
        return (image.folder, image.name) if image.file else None

    # Each COCO file numbers its images anew, so the names of their files must bear ids out.
    filed = all(some and all(image.file for image in some) for some in (images, known))
    if not other.contents.sequences:
        if any(map(own_name, images)):
            yield by(own_name, own_name)
        wanted, offered = by(spelt_id, spelt_id)
        if filed:
            yield by(path, path)
            names = {str(image.id): image.name for image in known}
            wanted = [
                str(x.id) if _are_akin(x.name, names.get(str(x.id), "/")) else None for x in images
            ]
        yield wanted, offered
    if places:
        yield places, [None if image.stream is None else image[2:4] for image in known]
    if not other.contents.sequences:
        yield by(any_name, any_name)
        if not filed:
            yield by(lambda image: _number(any_name(image)), lambda image: _number(spelt_id(image)))
        yield by(lambda image: _number(any_name(image)), lambda image: _number(any_name(image)))
    else:
        yield by(spelt_id, spelt_id)
        if not places:
            yield _against_stills(images, known)


def _are_akin(one: str, other: str) -> bool:
    """Whether one name is the other with a part added, as `COCO_val2014_01` is `01`."""
    short, long = sorted((one, other), key=len)
    return re.search(rf"(?<![^\W_]){re.escape(short)}(?![^\W_])", long) is not None


def _number(name: str | None) -> int | None:
    return int(name) if name and name.isascii() and name.isdigit() and len(name) < 40 else None


def _split(image: Image) -> tuple[str | None, int] | None:
    """An image's video and frame number, from its name if need be: "cam/12", "cam_000012", "12"."""
    if image.stream is not None:
        return image.stream, image.frame
    found = _STREAM_AND_FRAME.fullmatch(image.name or str(image.id))
    return found and (found[1] or image.folder or None, int(found[2]))


def _against_stills(images: Sequence[Image], known: Sequence[Image]) -> tuple[Keys, Keys]:
    """MOTChallenge frames, and stills that are named after them."""
    streams = _aliases(images)
    lone = len(set(streams.values())) == 1
    splits = list(map(_split, known))
    lone = lone and len({split[0] for split in splits if split}) == 1
    only = images[0].stream if lone else None
    offered = [split and (_stream(split[0], streams) or only, split[1]) for split in splits]
    return [image[2:4] for image in images], offered


def _places(first: Input, known: Sequence[Image], other: Input) -> list[Place | None]:
    """For each of an input's images, the known video that it is in and its number there."""
    streams = _aliases(known)
    if not streams:
        return []
    splits = list(map(_split, other.contents.images))
    named = {split[0] for split in splits if split}
    renamed = {name: _stream(name, streams) for name in named}
    # One sequence on each side is the same one, whatever their files are called. But bare COCO
    # ids are frame numbers only to MOTChallenge, which has no other ids.
    bare_ids = first.contents.format == other.contents.format == "coco" and None in named
    if len(named) == 1 == len(set(streams.values())) and not bare_ids:
        renamed = dict.fromkeys(named, next(iter(streams.values())))
    return [
        (stream, split[1]) if split and (stream := renamed[split[0]]) is not None else None
        for split in splits
    ]


def _aliases(images: Sequence[Image]) -> dict[str, str]:
    """Each video under its own name, and under any other that fits no second video."""
    homes = {(image.stream, image.folder) for image in images if image.stream is not None}
    fits: dict[str, set[str]] = {}
    for stream, folder in homes:
        for name in filter(None, [stream, *folder.split("/")]):
            for alias in name, _DETECTOR_SUFFIX.sub("", name):
                fits.setdefault(alias, set()).add(stream)
    unique = {alias: min(streams) for alias, streams in fits.items() if len(streams) == 1}
    return unique | {stream: stream for stream, _ in homes}


def _stream(name: str | None, aliases: dict[str, str]) -> str | None:
    if name is None:
        return None
    spellings = name, _DETECTOR_SUFFIX.sub("", name), *name.split("/")
    return next((aliases[each] for each in spellings if each in aliases), None)
