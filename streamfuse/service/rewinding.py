"""Sets a stopped deployment to start again from a given moment."""

from streamfuse.errors import InputError
from streamfuse.kafka.reading import Moment
from streamfuse.service import restoring
from streamfuse.service.bus import Bus
from streamfuse.service.checkpoints import Store
from streamfuse.service.layout import Layout
from streamfuse.service.settings import Settings


async def rewind(settings: Settings, bus: Bus, moment: Moment) -> int:
    """Returns the epoch that streams go on in: a new one, so consumers discard nothing."""
    shards = await bus.join()
    layout = Layout.of(settings, await bus.partition_counts())
    if len(shards) < layout.shards:
        raise InputError(f"replicas of {settings.kafka.group!r} are running; stop them all first")
    store = Store(bus, settings.kafka.state_topic)
    checkpoints = await store.load(shards)
    published = await restoring.published_since(bus, layout, checkpoints)
    epochs = [checkpoint.state.next_epoch() for checkpoint in checkpoints.values()]
    epoch = max([*epochs, *(epoch + 1 for epoch, _ in published.values())], default=0)
    await store.save(await restoring.fresh_checkpoints(bus, layout, shards, moment, epoch))
    await bus.flush()
    return epoch
