import numpy as np
from pycocotools import mask as coco

from streamfuse.core.details import Mask


def block(x1, y1, x2, y2, size=(100, 200)):
    bitmap = np.zeros(size, bool)
    bitmap[y1:y2, x1:x2] = True
    return bitmap


def noise(rng, size=None):
    return rng.random(size or rng.integers(1, 20, 2)) < rng.uniform(-0.1, 1.1)


def official(bitmap):
    """As pycocotools encodes it."""
    return Mask(bitmap.shape, coco.encode(np.asfortranarray(bitmap, np.uint8))["counts"].decode())
