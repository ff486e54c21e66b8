"""A join on Quix Streams, called as `peers.py` is. It pins other packages, so it has its own venv.

Open frames are in its state store for the kind `stored`. Otherwise they are in a plain dict, which
is quicker and survives no crash.
"""

import sys
import tempfile
import time
import uuid

import msgpack
from quixstreams import Application

kind, servers, frames, output, *inputs = sys.argv[1:]
folder = tempfile.TemporaryDirectory()
options = {"auto_offset_reset": "earliest", "loglevel": None, "state_dir": folder.name}
app = Application(servers, consumer_group=uuid.uuid4().hex, **options)
waiting, done, began = {}, 0, None


def in_dict(message):
    name = message["stream"], message["frame"]
    parts = waiting.setdefault(name, [])
    parts.append(message)
    return waiting.pop(name) if len(parts) == len(inputs) else None


def in_store(message, state):
    name = message["frame"]
    parts = [*msgpack.unpackb(state.get_bytes(name) or msgpack.packb([])), message]
    if len(parts) == len(inputs):
        state.delete(name)
        return parts
    state.set_bytes(name, msgpack.packb(parts))
    return None


def join(value, state=None):
    global done, began
    began = began or time.process_time()
    message = msgpack.unpackb(value)
    if not (parts := in_dict(message) if state is None else in_store(message, state)):
        return []
    if (done := done + 1) == int(frames):
        print(done / (time.process_time() - began))
        app.stop()
    columns = "boxes", "scores", "labels"
    return [msgpack.packb(message | {c: b"".join([part[c] for part in parts]) for c in columns})]


first, *others = (app.dataframe(app.topic(name, value_deserializer="bytes")) for name in inputs)
for other in others:
    first = first.concat(other)
joined = first.apply(join, expand=True, stateful=kind == "stored")
joined.to_topic(app.topic(output, value_serializer="bytes"))
app.run()
