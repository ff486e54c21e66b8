"""Checks the claim of `copartitioned: true`: each stream keeps to one partition number."""

from itertools import combinations
from zlib import crc32

from streamfuse.bus.kafka.producer import java_hash
from streamfuse.core.records import Record
from streamfuse.wire.decoding import BadRecord

REMEMBERED = 100_000
ADVICE = "so `kafka.copartitioned` must be false, or the producers must partition alike"


class Copartitioning:
    def __init__(self, shards: int) -> None:
        self._shards = shards
        self._seen: dict[str, tuple[int, set[str]]] = {}
        # By source: the well-known hashes that explain where every one of its keys has gone.
        self._hashes: dict[str, set[str]] = {}
        self._unkeyed: set[str] = set()

    def check(self, source: str, key: bytes | None, record: Record) -> None:
        if len(self._seen) > REMEMBERED:
            self._seen.clear()
        home, sources = self._seen.get(record.stream) or (record.shard, set())
        if home != record.shard:
            where = f"stream {record.stream!r} is also on partition {home}"
            raise BadRecord("misplaced", f"{where}, {ADVICE}")
        if source in sources:
            return
        self._seen[record.stream] = home, sources | {source}
        if key is None:
            self._unkeyed.add(source)
        else:
            places = {"murmur2": java_hash(key), "CRC32": crc32(key)}
            fitting = {name for name, value in places.items() if value % self._shards == home}
            self._hashes[source] = self._hashes.get(source, fitting) & fitting

    def doubts(self) -> dict[str, str]:
        """By source. A stream's other partition may be another replica's, so keys must tell.

        They are no proof, since a producer may choose its partitions itself.
        """
        found = dict.fromkeys(self._unkeyed if self._shards > 1 else (), "sends no key")
        for (one, its), (other, theirs) in combinations(sorted(self._hashes.items()), 2):
            if its and theirs and not its & theirs:
                found[other] = f"hashes its keys with {min(theirs)}, and {one!r} with {min(its)}"
        return found
