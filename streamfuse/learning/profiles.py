"""What some streams have learned of their sources, in the terms that users read."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F32, F64, I64, Bools
from streamfuse.core.labels import as_id
from streamfuse.core.state import Streams
from streamfuse.fusion.scales import SCALES, learned_scale
from streamfuse.learning import ground, steadiness, strangers
from streamfuse.learning.synonyms import twins
from streamfuse.learning.vocabulary import (
    EARNING,
    FOUND,
    HEADER,
    MATCHES,
    OFFERED,
    OFFSET,
    Vocabulary,
    spelling_of,
)
from streamfuse.learning.workspace import SEEN
from streamfuse.shapes.catalog import envelopes, shape_of, units

_SCALE_NAMES = np.array(sorted(SCALES, key=SCALES.__getitem__), object)


class Synonym(NamedTuple):
    """A suspicion that the `source` says `label` where the others say `meant`."""

    source: str
    label: str
    meant: str


class Profiles:
    """Arrays by stream and source, each worked out when first read. NaN is not yet known."""

    def __init__(self, sources: Sequence[str], streams: Streams, slots: I64) -> None:
        self._sources, self._size = sources, (len(slots), len(sources))
        names = "grounds", "edges", "squashed", "scores"
        self._grounds, self._edges, self._squashed, self._scores = (
            streams[n][slots] for n in names
        )
        self._records, self.frames = streams["records"][slots], streams["clock"][slots, SEEN]
        self._words, self._counts = streams.gather("vocabulary", slots.tolist())
        self._stream = np.repeat(np.arange(len(slots)), self._counts)

    @cached_property
    def labels(self) -> NDArray[Any]:
        """A sorted tuple of the labels that it has shown that it reports."""
        found = np.empty(self._size, object)
        found.fill(())
        for name, row in sorted((spelling_of(words), row) for row, words in enumerate(self._words)):
            for source in np.flatnonzero(self._reports[row]):
                found[self._stream[row], source] += (name,)
        return found

    @cached_property
    def label_count(self) -> F64:
        return self._summed(self._reports)

    @cached_property
    def own_label_count(self) -> F64:
        """Of the labels that it alone reports."""
        return self._summed(self._reports & (self._reports.sum(axis=1, keepdims=True) == 1))

    @cached_property
    def region(self) -> F64:
        """As x1, y1, x2, y2: the box around the centres of what it has lately found."""
        return self._bounds(ground.LEFT, ground.TOP, ground.RIGHT, ground.BOTTOM) * (-1, -1, 1, 1)

    @cached_property
    def sizes(self) -> F64:
        """The least and the greatest size of those objects, as the root of a box's area."""
        return self._bounds(ground.SMALLEST, ground.LARGEST) * (-1, 1)

    @cached_property
    def box_scale(self) -> F64:
        """The width and the height of its boxes over the right ones, after a model's correction."""
        return 1 / (self._corrected[..., 2:] - self._corrected[..., :2])

    @cached_property
    def box_shift(self) -> F64:
        """How far right and down its boxes lie of the right ones, as shares of their sides."""
        return (1 - self._corrected[..., 2:] - self._corrected[..., :2]) / 2

    @cached_property
    def edge_error(self) -> F64:
        """The usual error of an edge, as a share of the box's side."""
        known = self._edges[..., steadiness.COUNTS, steadiness.APART] >= steadiness.PRIOR_BOXES
        apart, by_two, jitter = self._edges.mean(axis=-1).transpose(2, 0, 1)[: steadiness.COUNTS]
        threes = self._edges[..., steadiness.COUNTS, steadiness.VARIANCE]
        return np.where(known, np.sqrt(steadiness.variance(apart, by_two, jitter, threes)), np.nan)

    @cached_property
    def scores(self) -> NDArray[Any]:
        """The scale that `auto` has chosen: `unit`, `percent` or `unbounded`."""
        scales: I64 = learned_scale(self._squashed, self._scores.transpose(2, 0, 1))
        return _SCALE_NAMES[scales]

    @cached_property
    def synonyms(self) -> list[list[Synonym]]:
        """By stream alone. A name is preferred to a bare id, and then the label of more sources."""
        found: list[list[Synonym]] = [[] for _ in self._counts]
        labels = Vocabulary(self._words, self._words.view(np.float32))
        for pair in twins(labels, self._stream):
            names = {row: spelling_of(self._words[row]) for row in pair}
            rank = {r: (as_id(n) is None, self._reports[r].sum(), n) for r, n in names.items()}
            lesser, usual = sorted(pair, key=rank.__getitem__)
            found[self._stream[usual]] += [
                Synonym(self._sources[source], names[lesser], names[usual])
                for source in np.flatnonzero(self._reports[lesser] > self._reports[usual]).tolist()
            ]
        return found

    @cached_property
    def _corrected(self) -> F64:
        """What becomes of a box whose envelope reaches from 0 to 1."""
        offsets = self._offsets[..., : self._edges.shape[-1]]
        example = np.array(shape_of(offsets))
        before, after = envelopes(example), envelopes(example - offsets * units(example))
        return np.asarray((after - before[0]) / (before[2] - before[0]))

    @cached_property
    def _offsets(self) -> F64:
        """The mean over the labels of what is corrected."""
        matches, offsets = self._columns[..., MATCHES, None], self._columns[..., OFFSET:]
        meeting = strangers.meeting(self._records.transpose(2, 0, 1))[..., None]
        with np.errstate(invalid="ignore"):
            return np.asarray(meeting * self._summed(matches * offsets) / self._summed(matches))

    @cached_property
    def _columns(self) -> F32:
        """By label, source and column."""
        size = len(self._words), len(self._sources), OFFSET + 2 * self._edges.shape[-1]
        return self._words.view(np.float32)[:, HEADER:].reshape(size)

    @cached_property
    def _reports(self) -> Bools:
        """By label and source."""
        return self._columns[..., FOUND] > EARNING[0] * np.maximum(self._columns[..., OFFERED], 1)

    def _summed(self, by_label: NDArray[Any]) -> F64:
        sums = np.zeros((self._size[0], *by_label.shape[1:]))
        np.add.at(sums, self._stream, by_label)
        return sums

    def _bounds(self, *bounds: int) -> F64:
        known = self._grounds[..., [ground.BASIS]] != ground.NOTHING
        return np.where(known, self._grounds[..., bounds], np.nan)
