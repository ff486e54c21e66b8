"""What a run has to say of its sources: alarms, and how each shadow did."""

from collections.abc import Collection, Iterator

import numpy as np

from streamfuse.consensus.alarms import Alarm
from streamfuse.consensus.health import Health


def describe(health: Health, shadows: Collection[str]) -> Iterator[str]:
    for source, name in enumerate(health.sources):
        agreement, alarms = health.agreement[:, source], health.alarms[:, source]
        if name in shadows and not np.isnan(agreement).all():
            yield (
                f"Shadow {name!r}: at the end, the closest other source backed "
                f"{np.nanmean(agreement):.0%} of its confidence."
            )
        for alarm in np.unique(alarms[alarms != Alarm.NONE]).tolist():
            yield (
                f"Source {name!r} ends with the alarm {Alarm(alarm).name.lower()!r} on "
                f"{np.count_nonzero(alarms == alarm)} of {len(alarms)} streams (docs/weights.md)."
            )
