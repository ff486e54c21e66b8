"""Refuses a replica whose consumer group is another deployment's."""

from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple, Self

from streamfuse.bus.topology import Topology
from streamfuse.core.errors import BusError, RefusedError

# For this long after its last checkpoint, a deployment may only be restarting.
RESTARTING_MS = 30_000


class Wiring(NamedTuple):
    """A replica's topics. It shows them to the group as its client id, `GROUP/OUTPUT/IN,IN`."""

    output: str
    inputs: tuple[str, ...]

    @classmethod
    def of(cls, topology: Topology) -> Self:
        return cls(topology.output, tuple(sorted(topology.inputs)))

    def __str__(self) -> str:
        return f"{', '.join(self.inputs)} into {self.output}"

    def client_id(self, group: str) -> str:
        return f"{group}/{self.output}/{','.join(self.inputs)}"

    def overlaps(self, other: Self) -> bool:
        """A rolling change keeps the output or some input. Another deployment keeps neither."""
        return self.output == other.output or not {*self.inputs}.isdisjoint(other.inputs)


# Who wrote the group's last checkpoint, and how many milliseconds ago.
LastUse = tuple[Wiring, int] | None


async def check_group(
    topology: Topology,
    client_ids: Collection[str],
    last_use: Callable[[], Awaitable[LastUse]],
    newcomer: bool,
) -> None:
    ours, group = Wiring.of(topology), topology.group
    names = [name.split("/") for name in client_ids]
    members = [Wiring(name[1], tuple(name[2].split(","))) for name in names if len(name) == 3]
    if not members and (names or newcomer) and (use := await last_use()):
        last, age_ms = use
        if names:  # Replicas that do not show their topics are known by their checkpoints.
            members = [last]
        elif not ours.overlaps(last) and abs(age_ms) < RESTARTING_MS:
            raise BusError(
                f"kafka.group: {group!r} was in use a moment ago by another deployment, which "
                f"fuses {last}. This one takes the group over unless that returns"
            )
    # Where both have got in, all agree on which stays.
    first = min(members, default=ours)
    if members and not any(ours.overlaps(each) for each in members if each.overlaps(first)):
        raise RefusedError(
            f"kafka.group: {group!r} is in use by another deployment, which fuses {first}. Give "
            "this one a kafka.group of its own, or stop the other if this is to replace it"
        )
