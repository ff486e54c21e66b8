"""Which labels of different inputs are the same."""

from collections.abc import Mapping, Sequence

from streamfuse.core.errors import InputError
from streamfuse.core.labels import folded
from streamfuse.files.contents import Id, Input, examples, in_id_order


def reference(inputs: Sequence[Input]) -> Input | None:
    """The input whose ids stand for the data set's: the first that names them.

    MOTChallenge's single class comes last, since it says nothing of any other id.
    """
    naming = [each for each in inputs if each.contents.categories]
    return min(naming, key=lambda each: each.contents.format == "mot", default=None)


def declared(sources: Sequence[Input]) -> dict[str, Id]:
    """The first source's id for each label, if the user has named every source's ids."""
    if not sources or not all(each.options.names for each in sources):
        return {}
    first = sources[0].options
    return {first.aliases[str(id)]: id for id in sorted(map(int, first.names))}


def label_names(given: Input, inputs: Sequence[Input]) -> list[str]:
    """An input's labels as text, and after them any others that it is said to know.

    A bare id takes the name that another input has for it, unless the user gave it one.
    """
    labels, listed = given.contents.labels, sorted(map(int, given.options.names))
    bare = {label for label in labels if isinstance(label, int)}
    ids = {id for id in bare if str(id) not in given.options.aliases}
    if listed and ids:
        raise InputError(
            f"{given.title} has label ids ({examples(sorted(ids))}) that its names lack: those "
            f"are numbered {listed[0]} to {listed[-1]}. For other numbers, give a YAML file such "
            "as `names: {1: person, 2: car}`"
        )
    alike = [each for each in inputs if each.contents.format == given.contents.format]
    other = reference(alike) or reference(inputs)
    if not ids or other is None:
        return list(map(str, [*labels, *(listed if bare else ())]))
    names: Mapping[str, str] = {str(id): name for name, id in other.contents.categories.items()}
    if given.contents.format == "yolo" != other.contents.format:
        names = _by_class_number(given, other, ids, names)
    return [names.get(str(label), str(label)) if label in ids else str(label) for label in labels]


def _by_class_number(
    given: Input, other: Input, classes: set[int], by_id: Mapping[str, str]
) -> Mapping[str, str]:
    """YOLO counts classes from 0, and COCO's ids often start at 1: take the reading that fits."""
    by_position = {str(at): name for at, name in enumerate(in_id_order(other.contents.categories))}
    used = [str(number) for number in sorted(classes)]
    fitting = [names for names in (by_id, by_position) if all(each in names for each in used)]
    if by_position == by_id:
        return by_id
    if len({tuple(names[each] for each in used) for names in fitting}) != 1:
        raise InputError(
            f"{given.title} has class numbers ({examples(sorted(classes))}) that cannot be told "
            f"from the categories of {other.title}; put a classes.txt beside its files, "
            "or give --names"
        )
    return fitting[0]


def compare(
    given: Input, used: Sequence[str], other: Input, known: Sequence[str], warnings: list[str]
) -> None:
    """Speak up when a source uses labels that the truth, the frames or its peers do not know."""
    shared = set(map(folded, known))
    strange = sorted({label for label in used if folded(label) not in shared})
    if not strange or not known:
        return
    if len(strange) == len(set(used)):
        problem = (
            f"{given.title} shares no label with {other.title}: it has {examples(strange)}, "
            f"and the other has {examples(sorted(known))}; --alias gives them one name"
        )
        if other.role != "source":
            raise InputError(problem)
        warnings.append(problem)
    elif other.role != "source":
        warnings.append(f"{given.title} has labels that {other.title} lacks: {examples(strange)}")
