"""A stream's labels: how each is spelt, and which sources have earned a say on it.

A label is a row of 32-bit words: a header, and then some columns for each source.
"""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32
from streamfuse.fusion.spaces import SPELLING_BYTES
from streamfuse.jit.kernel import step

# Past so many, the label that has been absent longest is forgotten.
MOST_LABELS = 256
# The header: a checksum, the frame in which it was last met, in how many fused sources have
# had it (up to a limit), and three columns for `synonyms`.
KEY, MET, AGE, TWIN, VOTES, CHANCES, SPELLING = range(7)
HEADER = SPELLING + SPELLING_BYTES // 4
# A source's columns. The first two sum, frame by frame, the squared confidence of a surest box:
FOUND = 0  # its own
OFFERED = 1  # another source's
MATCHES = 2  # counts its boxes that another source had too
OFFSET = 3  # and on: for each number of a box its offset, then its spread; see `conventions`

# The share of what was offered at which a source's silence begins to count, and counts fully.
EARNING = 0.05, 0.2
MEMORY = 500.0
# After so many matches a source has shown that it knows the label. One other's word is then not
# enough to take that away, or a poster of a person would come to life on a quiet night.
SHOWN = 8.0


class Vocabulary(NamedTuple):
    """The same memory, as whole numbers and as floats."""

    words: I32
    numbers: F32


def width(sources: int, numbers: int) -> int:
    """Of a row, for boxes of so many numbers."""
    return HEADER + sources * (OFFSET + 2 * numbers)


@step
def first_column(source: int, numbers: int) -> int:
    return HEADER + source * (OFFSET + 2 * numbers)


@step
def look_for(words: I32, count: int, key: int) -> int:
    """The label's row, or -1."""
    for row in range(count):
        if words[row, KEY] == key:
            return row
    return -1


@step
def add(words: I32, count: int, key: int, spelling: I32) -> int:
    """Give a label a blank row, and return that."""
    row = count
    if count >= MOST_LABELS:
        row = 0
        for other in range(count):
            row = other if words[other, MET] < words[row, MET] else row
    for column in range(words.shape[1]):
        words[row, column] = 0
    words[row, KEY] = key
    for at in range(len(spelling)):
        words[row, SPELLING + at] = spelling[at]
    return row


@step
def meet(words: I32, row: int, frame: int, spelling: I32, kept: I32) -> bool:
    """Note that a label is in use, and copy how it is `kept`. Returns whether that differs."""
    words[row, MET], differs = frame & 0x7FFFFFFF, False
    for at in range(len(spelling)):
        kept[at] = words[row, SPELLING + at]
        differs |= kept[at] != spelling[at]
    return differs


def spelling_of(row: I32) -> str:
    return row[SPELLING:HEADER].tobytes().rstrip(b"\0").decode(errors="ignore")


@step
def enter(own: F32, source: int, surest: F64, say: F64) -> None:
    """Enter one frame in a source's columns. `surest` has each source's mass in that frame."""
    first = second = 0.0
    for other in range(len(surest)):
        mass = say[other] * surest[other] if other != source else 0.0
        first, second = max(first, mass), max(second, min(first, mass))
    offered = second if own[MATCHES] >= SHOWN else first
    kept = 1 - max(offered, surest[source]) / MEMORY
    own[FOUND] = kept * np.float64(own[FOUND]) + surest[source]
    own[OFFERED] = kept * np.float64(own[OFFERED]) + offered


@step
def earning(found: float, offered: float) -> float:
    """How far a source's silence about a label counts."""
    share = found / (offered + 1e-12)
    return min(max((share - EARNING[0]) / (EARNING[1] - EARNING[0]), 0.0), 1.0)
