"""What can be wrong with a source, and how that is put to a user."""

from enum import IntEnum


class Alarm(IntEnum):
    """What is wrong with a source. Each but DISPUTED takes its weight."""

    NONE = 0
    DISPUTED = 1
    ASTRAY = 2
    STALE = 3
    MISLABELLED = 4
    FLAT = 5
    BLIND = 6


NONE, DISPUTED, ASTRAY, STALE, MISLABELLED, FLAT, BLIND = map(int, Alarm)
# A near-copy has no alarm, but it gives up weight too.
COPY = len(Alarm)

MEANINGS = {
    DISPUTED: "it agrees with no other source, and there is no third to say which is wrong",
    ASTRAY: "the other sources agree, and its boxes are elsewhere, or it has none",
    STALE: "its boxes do not move when the objects do",
    MISLABELLED: "its boxes are in the right places, but under other labels",
    FLAT: "all its scores are the same",
    BLIND: "it finds nothing, while another source follows moving objects where it used to see",
    COPY: "it repeats another source's boxes, so the two count as one",
}
