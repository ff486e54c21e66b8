"""A simulated scene and detectors, streamed through the real service on an in-memory log."""
