"""What the bare class numbers of an input mean, by the names that another has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamfuse.core.batch import Table
from streamfuse.core.errors import InputError
from streamfuse.core.labels import folded
from streamfuse.files.contents import Id, Input, examples, in_id_order
from streamfuse.files.overlaps import pairs

Reading = Mapping[Id, str]

# COCO's 80 classes have these ids, since eleven others were never labelled.
_COCO_IDS = sorted({*range(1, 91)} - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
# A class has its full say with so many pairs of boxes.
_FULL_SAY = 10
# So many classes that agree show that two detectors have one list.
_SAME_LIST = 3


def reference(inputs: Sequence[Input]) -> Input | None:
    """The input whose ids stand for the data set's: the first that names them.

    A label that is only assumed comes last, since it says nothing of any other id.
    """
    naming = [each for each in inputs if each.contents.categories]
    return min(naming, key=lambda each: each.contents.unlabelled, default=None)


def declared(sources: Sequence[Input]) -> dict[str, Id]:
    """The first source's id for each label, if the user has named every source's ids."""
    if not sources or not all(each.options.names for each in sources):
        return {}
    first = sources[0].options
    return {first.aliases[str(id)]: id for id in sorted(map(int, first.names))}


def label_names(inputs: Sequence[Input], tables: Sequence[Table]) -> list[list[str]]:
    """Each input's labels as text, and after them any others that it is said to know.

    The labels of `tables` are positions in their inputs' own.
    """
    bare = [_bare_ids(each) for each in inputs]
    names = [[*map(str, each.contents.labels)] for each in inputs]
    for at, given in enumerate(inputs):
        # The truth comes before the sources, and one whose labels are settled can bear witness.
        settled = [
            (each, replace(tables[n], names=tuple(names[n])))
            for n, each in enumerate(inputs)
            if n != at and len(tables[n]) and (n < at or not bare[n])
        ]
        namer = _namer(given, inputs, bare[:at])
        witness, seen = min(
            settled,
            key=lambda each: (each[0].role == "source", each[0] is not namer),
            default=(given, None),
        )
        seen = seen and seen.renamed(witness.options.aliases)
        reading: Reading = {}
        if bare[at] and namer:
            reading = _reading(given, bare[at], namer, tables[at], seen)
        elif seen and witness.role == "truth" and not witness.contents.unlabelled:
            reading = _sole_label(given, tables[at], seen)
        names[at] = [reading.get(label, str(label)) for label in given.contents.labels]
        if any(isinstance(label, int) for label in given.contents.labels):
            names[at] += map(str, sorted(map(int, given.options.names)))
    return names


def _namer(given: Input, inputs: Sequence[Input], earlier: Sequence[set[int]]) -> Input | None:
    """The input whose classes its numbers may be. Where none has names, numbers stand for them."""
    others = [each for each in inputs if each is not given]
    alike = [each for each in others if each.contents.format == given.contents.format]
    numbered = (each for each, ids in zip(inputs, earlier, strict=False) if ids)
    return reference(alike) or reference(others) or next(numbered, None)


def _bare_ids(given: Input) -> set[int]:
    """Its ids that neither it nor the user has a name for."""
    labels, listed = given.contents.labels, sorted(map(int, given.options.names))
    ids = {id for id in labels if isinstance(id, int) and str(id) not in given.options.aliases}
    if listed and ids:
        raise InputError(
            f"{given.title} has label ids ({examples(sorted(ids))}) that its names lack: those "
            f"are numbered {listed[0]} to {listed[-1]}. For other numbers, give a YAML file such "
            "as `names: {1: person, 2: car}`"
        )
    return ids


def _sole_label(given: Input, table: Table, seen: Table) -> Reading:
    """Rows without a class are of the truth's only one, if they lie on its objects."""
    is_open = given.contents.unlabelled and not given.options.aliases and len(seen.names) == 1
    borne_out = is_open and len(pairs(table, seen).one)
    return {given.contents.labels[0]: seen.names[0]} if borne_out else {}


def _readings(given: Input, ids: set[int], namer: Input) -> list[Reading]:
    """The different ways in which its `ids` may stand for the other's classes."""
    contents, categories = given.contents, namer.contents.categories
    if not categories:
        shifts = [0] if _shares_ids(given, namer) else [0, -1, 1]
        return [{id: str(id + by) for id in ids} for by in shifts if not by or min(ids) + by >= 0]
    names = in_id_order(categories)
    if contents.format == "mot" and namer.contents.unlabelled and len(ids) == 1:
        return [{min(ids): names[0]}]
    ways: list[Mapping[str, str]] = [{str(id): name for name, id in categories.items()}]
    if not _shares_ids(given, namer):
        # YOLO counts its classes from 0, and Ultralytics' JSON and MOTChallenge from 1.
        starts = [0] if contents.format == "yolo" else [0, 1]
        ways += [{str(at): name for at, name in enumerate(names, start)} for start in starts]
        if len(names) == len(_COCO_IDS) and contents.format != "yolo":
            ways.append(dict(zip(map(str, _COCO_IDS), names, strict=True)))
    distinct = dict.fromkeys(
        tuple((id, way[str(id)]) for id in sorted(ids) if str(id) in way) for way in ways
    )
    return [dict(each) for each in distinct]


def _shares_ids(given: Input, namer: Input) -> bool:
    """Whether its format says that its numbers are the other's ids."""
    formats = given.contents.format, namer.contents.format
    plain_coco = formats == ("coco", "coco") and not given.contents.own_numbers
    return plain_coco or formats == ("yolo", "yolo") or formats[0] == "messages"


def _reading(
    given: Input, ids: set[int], namer: Input, table: Table, seen: Table | None
) -> Reading:
    """The reading that the boxes bear out, or failing that the only one that fits a list of ids."""
    readings = _readings(given, ids, namer)
    # Another detector's names are its own. The truth's, or a COCO file's, are meant for all.
    of_peer = namer.role == "source" and bool(namer.contents.categories)
    of_peer &= not (given.contents.format == namer.contents.format == "coco")
    if len(readings) == 1 and not of_peer:
        return readings[0]
    if seen is not None and (best := _borne_out(readings, given, namer, table, seen, of_peer)):
        return best
    if of_peer or not namer.contents.categories:
        return {}
    fitting = [reading for reading in readings if len(reading) == len(ids)]
    if len(fitting) != 1:
        beside = "put a classes.txt beside its files, or " * (given.contents.format == "yolo")
        raise InputError(
            f"{given.title} has class numbers ({examples(sorted(ids))}) that cannot be told from "
            f"the categories of {namer.title}; {beside}give --names {given.name}=FILE"
        )
    return fitting[0]


def _borne_out(
    readings: list[Reading], given: Input, namer: Input, table: Table, seen: Table, of_peer: bool
) -> Reading:
    """The one reading under which most classes' boxes have the label of those that they lie on."""
    found, labels = pairs(table, seen), given.contents.labels
    if not len(found.one) or (of_peer and 5 * len(found.one) < min(x.size for x in found.samples)):
        return {}
    own, theirs = (
        table.labels[found.one],
        np.array([*map(folded, seen.names)])[seen.labels[found.other]],
    )
    counts = np.bincount(own, minlength=len(labels))

    def agreeing(reading: Reading) -> np.ndarray:
        meant = (
            namer.options.aliases.get(name, name) for name in (reading.get(x, "") for x in labels)
        )
        return np.bincount(own, np.array([*map(folded, meant)])[own] == theirs, len(labels))

    say = np.minimum(counts, _FULL_SAY)
    shares = [np.average(agreeing(each) / np.maximum(counts, 1), weights=say) for each in readings]
    if max(shares) <= 0.6 or shares.count(max(shares)) > 1:
        return {}
    best = readings[shares.index(max(shares))]
    if not of_peer or np.count_nonzero(agreed := agreeing(best)) >= _SAME_LIST:
        return best
    # Two short lists may start alike: a class that is sure of boxes of its own keeps its number.
    rows = found.samples[0].rows[found.samples[0].scores >= np.median(table.scores[found.one]) / 2]
    apart = {labels[at] for at in np.unique(table.labels[rows]).tolist() if not agreed[at]}
    return {id: name for id, name in best.items() if id not in apart}
