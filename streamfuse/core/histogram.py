"""Durations, counted in buckets."""

from bisect import bisect_left

BOUNDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0)
# Only frames whose id this divides are timed. It is a prime that no usual stride is a multiple of.
SAMPLED = 7


class Histogram:
    """`counts` has one for each of BOUNDS, in seconds, and then one for anything longer."""

    __slots__ = ("counts", "total")

    def __init__(self) -> None:
        self.counts, self.total = [0] * (len(BOUNDS) + 1), 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.total += seconds
