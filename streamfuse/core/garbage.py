"""How often Python looks for cycles of garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# New objects between two looks. Records and details are many and hold no cycles, so the default
# rate only scans them in vain.
GC_THRESHOLD = 50_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Also leaves out all objects that exist by now."""
    usual = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
        gc.unfreeze()
