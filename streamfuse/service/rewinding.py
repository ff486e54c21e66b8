"""Sets a stopped deployment to start again from a given moment."""

from streamfuse.bus.kafka.consumer import StartOffset
from streamfuse.bus.protocol import Bus
from streamfuse.core.errors import InputError
from streamfuse.service import recovery
from streamfuse.service.checkpoints import Store
from streamfuse.service.layout import Layout
from streamfuse.service.settings.schema import Settings


async def rewind(settings: Settings, bus: Bus, moment: StartOffset) -> int:
    """Returns the epoch that streams go on in: a new one, so consumers discard nothing."""
    shards = await bus.join()
    layout = Layout.found(settings, bus.topics())
    if len(shards) < layout.shards:
        raise InputError(f"replicas of {settings.kafka.group!r} are running; stop them all first")
    store = Store(bus, settings.kafka.state_topic)
    checkpoints = await store.load(shards)
    floor = await recovery.epoch_above_output(bus, await bus.offsets(layout.outputs, "latest"))
    epoch = max([floor, *(checkpoint.state.next_epoch() for checkpoint in checkpoints.values())])
    await store.save(await recovery.fresh_checkpoints(bus, layout, shards, moment, epoch))
    await bus.flush()
    return epoch
