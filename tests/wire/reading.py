"""One record through a source's settings, as the service reads it."""

import json
from functools import lru_cache

import numpy as np

from streamfuse.bus.memory import Stored
from streamfuse.service.deserializer import deserializers
from streamfuse.service.settings.schema import Settings
from tests.service.deployment import merged


@lru_cache
def _deserializer(source, more):
    settings = {
        "kafka": {"bootstrap_servers": "memory:0"},
        "sources": {"a": {"topic": "a", **json.loads(source)}},
        "output": {"topic": "fused"},
        "alignment": {"fps": 30},
    }
    return deserializers(Settings.model_validate(merged(settings, json.loads(more))), 1)["a"]


def read(value, key=None, headers=(), settings=None, **source):
    value = value if isinstance(value, bytes) else json.dumps(value).encode()
    entry = Stored(0, 1_700_000_000_000, key, value, headers)
    parsed, route = _deserializer(json.dumps(source), json.dumps(settings or {})).open(entry)
    record = route.read(parsed, entry)
    record.stream = route.stream
    return record


def rows(record):
    """Each box's four numbers, score and label."""
    boxes = np.frombuffer(record.boxes, "f4").reshape(-1, 4).astype(float).round(2).tolist()
    scores = np.frombuffer(record.scores, "f4").astype(float).round(4).tolist()
    labels = [record.names.labels[at] for at in np.frombuffer(record.labels, "u2")]
    return [(*box, score, label) for box, score, label in zip(boxes, scores, labels, strict=True)]
