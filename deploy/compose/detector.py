"""One simulated detector on four cameras. SIGUSR1 halves its coordinates, or mends them again."""

import argparse
import signal
import time

import numpy as np

from streamfuse import Detections, Publisher
from streamfuse.tools.demo.scene import DETECTORS, HEIGHT, LABELS, WIDTH, simulate

CAMERAS, LENGTH, FPS = 4, 1500, 15


class Detector:
    def __init__(self, name: str) -> None:
        frames, tables, _ = simulate(CAMERAS, LENGTH, seed=2)
        self.streams, self._table, self.broken = frames.streams, tables[name], False
        self._starts = np.searchsorted(self._table.frames, np.arange(len(frames) + 1))

    def detect(self, camera: int, frame: int) -> Detections:
        # The scene plays forwards and then backwards, so that nothing jumps.
        at = camera * LENGTH + abs(frame % (2 * LENGTH - 2) - LENGTH + 1)
        rows, table = slice(*self._starts[at : at + 2]), self._table
        boxes = table.boxes[rows] / (2 if self.broken else 1)
        return Detections(boxes, table.scores[rows], table.labels[rows], LABELS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers")
    parser.add_argument("name", choices=DETECTORS)
    parser.add_argument("topic")
    given = parser.parse_args()
    detector = Detector(given.name)
    signal.signal(signal.SIGUSR1, lambda *_: setattr(detector, "broken", not detector.broken))
    # The first process of a container ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: parser.exit())
    with Publisher(given.servers, given.topic) as publisher:
        frame = 0
        while True:
            # Ids come from the clock, so that detectors agree whenever each was started.
            frame = max(frame + 1, int(time.time() * FPS))
            time.sleep(max(frame / FPS - time.time(), 0))
            for camera, stream in enumerate(detector.streams):
                found = detector.detect(camera, frame)
                publisher.publish(stream, frame, found, width=WIDTH, height=HEIGHT)


if __name__ == "__main__":
    main()
