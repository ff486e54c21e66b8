"""A join on Quix Streams, called as `peers.py` is. It pins other packages, so it has its own venv.

Open frames are in a plain dict, which is quicker than its state store and survives no crash.
"""

import sys
import time
import uuid

import msgpack
from quixstreams import Application

_, servers, frames, output, *inputs = sys.argv[1:]
app = Application(
    servers, consumer_group=uuid.uuid4().hex, auto_offset_reset="earliest", loglevel=None
)
waiting, done, began = {}, 0, None


def join(value):
    global done, began
    began = began or time.process_time()
    message = msgpack.unpackb(value)
    name = message["stream"], message["frame"]
    parts = waiting.setdefault(name, [])
    parts.append(message)
    if len(parts) < len(inputs):
        return []
    del waiting[name]
    if (done := done + 1) == int(frames):
        print(done / (time.process_time() - began))
        app.stop()
    columns = "boxes", "scores", "labels"
    return [msgpack.packb(message | {c: b"".join([part[c] for part in parts]) for c in columns})]


first, *others = (app.dataframe(app.topic(name, value_deserializer="bytes")) for name in inputs)
for other in others:
    first = first.concat(other)
first.apply(join, expand=True).to_topic(app.topic(output, value_serializer="bytes"))
app.run()
