"""Which records make a frame, and when it closes. No I/O, and no clock but the caller's."""
