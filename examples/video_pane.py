"""For video.py: draws tracks on a frame, and counts those that stand in a zone."""

from collections import defaultdict, deque

import cv2
import numpy as np

WHITE, BLACK = (255, 255, 255), (0, 0, 0)
TRAIL_FRAMES = 30


class Pane:
    """`zone` is x1, y1, x2 and y2 as shares of the image. `counts` has each frame's count."""

    def __init__(self, title, zone):
        self.title, self.zone, self.counts = title, zone, []
        self.trails = defaultdict(lambda: deque(maxlen=TRAIL_FRAMES))

    def draw(self, image, found):
        image, inside = image.copy(), 0
        height, width = image.shape[:2]
        left, top, right, bottom = (np.array(self.zone) * (width, height, width, height)).astype(
            int
        )
        cv2.rectangle(image, (left, top), (right, bottom), WHITE, 1)
        # The boxes that have an id are the tracker's output, and need no threshold.
        tracked = found.track_ids >= 0
        columns = found.track_ids, found.boxes.astype(int), found.carried
        for id, (x1, y1, x2, y2), carried in zip(*(c[tracked] for c in columns), strict=True):
            colour, x = colour_of(id), (x1 + x2) // 2
            self.trails[id].append((x, y2))
            inside += left <= x <= right and top <= y2 <= bottom
            # A thin box rests on the slow detector's last word: nothing saw it in this frame.
            cv2.rectangle(image, (x1, y1), (x2, y2), colour, 1 if carried else 2)
            cv2.polylines(image, [np.array(self.trails[id])], False, colour, 1, cv2.LINE_AA)
            write(image, str(id), (x1, y1 - 4), colour)
        self.counts.append(inside)
        cv2.rectangle(image, (0, 0), (width, 48), BLACK, cv2.FILLED)
        write(image, self.title, (8, 19), WHITE)
        write(image, f"in the zone: {inside}", (8, 40), WHITE)
        return image


def colour_of(id):
    hue = np.uint8([[[id * 67 % 180, 220, 255]]])
    return cv2.cvtColor(hue, cv2.COLOR_HSV2BGR)[0, 0].tolist()


def write(image, text, place, colour):
    cv2.putText(image, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, 1, cv2.LINE_AA)
