"""Checks that memory stays flat over a 20-minute soak, and bounded on a backlog of a million.

`python -m benchmarks.memory [soak] [backlog]` runs only some.
"""

import sys
import time

from benchmarks import workload
from benchmarks.speed.backlog import drain
from tests.service.scraping import metric

MINUTES, CAMERAS, FPS, LIFETIME = 20, 100, 10, 30
# Streams are forgotten after ten minutes, so memory has its full size from then on.
SETTLED, DRIFT = 12, 0.02


def backlog() -> bool:
    with workload.broker() as broker, workload.deployment(broker) as site:
        workload.fill(site, 100, 10_000)
        rate, peak = drain(site, 1_000_000).values()
    print(f"1,000,000 waiting frames: all whole, {rate:,.0f} a CPU-second, peak {peak:.0f} MB")
    return peak < 500


def soak() -> bool:
    with workload.broker() as broker, workload.deployment(broker) as site:
        replica, sender, resident = site.start(), workload.producer(site), []
        site.until(replica.ready, 180)
        began = time.monotonic()
        for tick in range(MINUTES * 60 * FPS):
            time.sleep(max(began + tick / FPS - time.monotonic(), 0))
            for slot in range(CAMERAS):
                generation, frame = divmod(tick + slot * LIFETIME * FPS // CAMERAS, LIFETIME * FPS)
                camera = generation * CAMERAS + slot
                # One camera in ten lacks a source, so frames also time out.
                for source in workload.SOURCES[slot % 10 == 0 :]:
                    value = workload.value(source, camera, frame)
                    sender.produce(site.topic(source), value, f"cam-{camera}")
            sender.poll(0)
            if (tick + 1) % (60 * FPS) == 0:
                resident.append(workload.megabytes(replica.process.pid, "VmRSS"))
                streams = f"{metric(replica, 'streams'):.0f} streams"
                print(f"minute {len(resident):2}: {resident[-1]:.1f} MB, {streams}", flush=True)
        sender.flush(30)
        time.sleep(2)
        published, sent = metric(replica, "frames_total"), MINUTES * 60 * FPS * CAMERAS
    growth = max(resident[SETTLED:]) / resident[SETTLED - 1] - 1
    print(f"{published:,.0f} of {sent:,} frames; growth after minute {SETTLED}: {growth:.1%}")
    return growth < DRIFT and published == sent


if __name__ == "__main__":
    parts = {"backlog": backlog, "soak": soak}
    results = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(results))
