"""Numbers the labels of a batch, whose sources each have their own list of names."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, count, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import I32, I64
from streamfuse.core.batch import Batch, Lists
from streamfuse.core.cache import Cache
from streamfuse.core.inputs import narrowed
from streamfuse.core.labels import Names, all_ids, folded, label_array
from streamfuse.fusion.groups import Lookup
from streamfuse.fusion.label_table import LabelTable
from streamfuse.fusion.plan import Plan

# Narrowing a batch of no boxes takes as long as laying out so many labels.
NARROWING_COST = 256
# A stream remembers so many bytes of a label's spelling.
SPELLING_BYTES = 48


@dataclass(frozen=True)
class LabelSpace:
    """The labels of one batch, numbered in the order of their names, and what goes by label.

    Names that are the same once `folded` are one label, spelt as in the model if it is there.
    """

    names: tuple[str, ...]
    lookup: Lookup
    places: I64  # in the plan's `labels`
    calibration: I32  # the curve of the fused score
    to_model: I32  # the position in the plan's `model_labels`, or -1
    keys: I32  # a checksum, which is the same in every batch
    spellings: I32  # the start of each of `names`, then of each in the lookup's lists, as words

    @cached_property
    def array(self) -> NDArray[Any]:
        return label_array(self.names)

    @cached_property
    def short_keys(self) -> I32:
        return short_keys(self.keys)

    @cached_property
    def from_model(self) -> I32:
        """The inverse of `to_model`."""
        [modelled] = (self.to_model >= 0).nonzero()
        inverse = np.full(self.to_model.max(initial=-1) + 1, -1, np.int32)
        inverse[self.to_model[modelled]] = modelled
        return inverse


class LabelSpaces:
    """Label lists seldom change, so nearly every batch finds its space kept here.

    `carried` are the labels that a fused box may have though no source of its batch lists them.
    """

    def __init__(self, plan: Plan, carried: Sequence[str]) -> None:
        self._table, self._carried = LabelTable(plan), carried
        self._model_labels = {folded(label): label for label in plan.model_labels}
        self._aliases = [
            {folded(label): meant for label, meant in aliases.items()} | aliases
            for aliases in plan.aliases.values()
        ]
        self._aliased: list[dict[str, list[str]]] = [{} for _ in plan.sources]
        for aliased, aliases in zip(self._aliased, self._aliases, strict=True):
            for label, meant in aliases.items():
                aliased.setdefault(folded(meant), []).append(folded(label))
        self._spaces: Cache[Lists, LabelSpace] = Cache()
        self._spent: Cache[int, int] = Cache()
        self._numeric: Cache[tuple[int, Names], bool] = Cache()

    def whole(self, lists: Lists) -> LabelSpace:
        """The space of all the labels that these lists have."""
        if (space := self._spaces.get(lists)) is None:
            space = self._lay_out(lists, self._carried)
            # Three small numbers by source and label, and at most as much again by label.
            size = sum(names.size for _, names in lists) + 32 * space.lookup.curve.size
            size += space.spellings.nbytes
            self._spaces.put(lists, space, size)
        return space

    def narrow(self, batch: Batch, tracked: Iterable[int]) -> tuple[Batch, LabelSpace]:
        """The batch and its space, without the labels that no box has if those would cost much.

        The whole space is laid out, and kept, once narrowing for the same lists has cost as much.
        Either gives the same boxes. `tracked` are the model's labels that may be carried.
        """
        if space := self._spaces.get(lists := batch.lists):
            return batch, space
        spent = self._spent.pop(key := hash(lists), 0) + len(batch.labels) + NARROWING_COST
        listed = sum(len(names.labels) for _, names in lists) + len(self._carried)
        if spent >= listed:
            return batch, self.whole(lists)
        self._spent.put(key, spent)
        labels, used = narrowed(batch)
        each = map(self._meant, (source for source, _ in lists), used)
        meant = set(map(folded, chain.from_iterable(each)))
        short = []
        for (source, names), own in zip(lists, used, strict=True):
            if names.declared:
                # It must still tell which of the others' labels its source knows, and not be empty.
                aliased = self._aliased[source]
                spelt = meant.union(*map(aliased.__getitem__, aliased.keys() & meant))
                own += names.among(spelt).difference(own) or names.labels[:1]
            short.append((source, Names(tuple(own), names.declared)))
        carried = [self._carried[label] for label in tracked] if self._carried else []
        batch = replace(batch, labels=labels, lists=tuple(short))
        return batch, self._lay_out(batch.lists, carried)

    def label_array(self, lists: Lists, space: LabelSpace) -> NDArray[Any]:
        """A space's labels as users get them. Their type goes by the lists before narrowing."""
        if space.array.dtype == object or space is self._spaces.get(lists):
            return space.array
        for pair in lists:
            if (numeric := self._numeric.get(pair)) is None:
                numeric = all_ids(self._meant(pair[0], pair[1].labels))
                self._numeric.put(pair, numeric, pair[1].size)
            if not numeric:
                return np.array(space.names, object)
        return space.array if all_ids(self._carried) else np.array(space.names, object)

    def _meant(self, source: int, labels: Sequence[str]) -> Sequence[str]:
        aliases = self._aliases[source]
        if not aliases:
            return labels
        return [aliases.get(label) or aliases.get(folded(label), label) for label in labels]

    def _lay_out(self, lists: Lists, carried: Iterable[str]) -> LabelSpace:
        meant = [self._meant(source, names.labels) for source, names in lists]
        key_of = {label: folded(label) for label in sorted(set(carried).union(*meant))}
        spelt = {key: label for label, key in key_of.items()}
        keys, table = sorted(spelt), self._table
        names = tuple(map(self._model_labels.get, keys, map(spelt.__getitem__, keys)))
        number = dict(zip(keys, count())).__getitem__
        numbered = [list(map(number, map(key_of.__getitem__, labels))) for labels in meant]
        places = np.fromiter(map(table.places.get, keys, repeat(-1)), np.int64, len(keys))
        lookup = Lookup(
            np.array([0, *accumulate(map(len, numbered))], np.int64),
            np.fromiter(chain.from_iterable(numbered), np.int32),
            np.fromiter(chain.from_iterable(map(sorted, numbered)), np.int32),
            np.array([names.declared for _, names in lists], np.bool_),
            table.curve.take(places, axis=1),
            table.modelled.take(places, axis=1),
            table.scale,
            table.left_out,
            table.gate.take(places, axis=1),
        )
        listed = (self._model_labels.get(key_of[label], label) for label in chain(*meant))
        texts = np.array([*map(_encoded, chain(names, listed))], f"S{SPELLING_BYTES}")
        return LabelSpace(
            names,
            lookup,
            places,
            table.calibration[places],
            table.to_model[places],
            checksums(keys),
            texts.view(np.int32).reshape(len(texts), SPELLING_BYTES // 4),
        )


def _encoded(label: str) -> bytes:
    return label.encode(errors="replace")


def checksums(labels: Sequence[str]) -> I32:
    """Of labels that are `folded`."""
    return np.fromiter(map(zlib.crc32, map(_encoded, labels)), np.uint32, len(labels)).view(
        np.int32
    )


def short_keys(keys: I32) -> I32:
    """As many bits of each as a float32 holds."""
    return keys & (1 << 24) - 1
