"""What must hold for any bytes. `python -m tests.wire.fuzz` searches for more with atheris."""

import contextlib
import sys
import tracemalloc
from pathlib import Path


def check(value):
    """It is refused with a reason, or fuses into a valid frame, in little memory either way."""
    import numpy as np

    from streamfuse import read_fused
    from streamfuse.wire.decoding import BadRecord
    from tests.wire.examples import decode, fuse

    record = None
    check_foreign(value)
    tracemalloc.start()
    with contextlib.suppress(BadRecord):
        read_fused(value)
    with contextlib.suppress(BadRecord):
        record = decode(value)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000 + 500 * len(value)
    if record:
        count = len(record.labels) // 2
        assert [*map(len, (record.boxes, record.scores, record.labels))] == [
            size * count for size in (16, 4, 2)
        ]
        for form in "msgpack", "json":
            found = read_fused(fuse({"a": value, "b": value}, form)).detections
            assert np.isfinite(found.boxes).all()
            assert ((found.scores >= 0) & (found.scores <= 1)).all()
            assert (found.members < count).all()


def check_foreign(value):
    """As each format, it is refused with a reason, or gives columns of one length."""
    from streamfuse.wire.decoding import BadRecord
    from streamfuse.wire.formats import FORMATS
    from tests.wire.reading import read

    for name in FORMATS:
        with contextlib.suppress(BadRecord):
            record = read(value, b"cam", [("frame", b"1")], format=name)
            assert len(record.boxes) == 4 * len(record.scores) == 8 * len(record.labels)


def main():
    import logging

    import atheris

    with atheris.instrument_imports(include=["streamfuse.wire", "streamfuse.labels"]):
        import streamfuse.wire.formats  # noqa: F401
    from tests.wire.examples import examples
    from tests.wire.senders import SENDERS

    for name, send in SENDERS.items():
        Path(sys.argv[1], name).write_bytes(send("cam", 1, [[1, 2, 3, 4]], [0.5], ["x"]))

    logging.disable()
    examples()  # Compiles the kernels, which the time limit on one input should not count.
    atheris.Setup(sys.argv, atheris.instrument_func(check))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
