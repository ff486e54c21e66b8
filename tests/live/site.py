"""A replica on the in-memory log, with cameras that show a row of moving objects."""

import contextlib
import http.client
import json

import msgpack

from streamfuse.service.http import serve_http
from streamfuse.service.live.viewing import Viewing
from streamfuse.service.metrics import registry
from tests.service.in_memory import InMemory

OBJECTS = 6
ASTRAY = {"boxes": [[50 * at, 600, 50 * at + 40, 700] for at in range(OBJECTS)]}
SILENT = None
FROZEN = "has boxes that do not move with the objects"


def boxes_at(frame, scale=1):
    lefts = [200 * at + frame % 100 for at in range(OBJECTS)]
    return [[scale * side for side in (left, 100, left + 120, 300)] for left in lefts]


class Site(InMemory):
    """`faults` goes by source and stream: the fields that differ, or SILENT."""

    def __init__(self, folder, names, **settings):
        self.numbers = {name: number for number, name in enumerate(names)}
        super().__init__(folder, partitions=dict.fromkeys(names, 1), **settings)
        self.replica = self.started()
        self.status = self.replica.worker.status
        self.frame, self.faults, self._stack = 0, {}, contextlib.ExitStack()

    def topic(self, name):
        return super().topic(self.numbers.get(name, name))

    def film(self, count, streams=("cam",), scale=1, **fields):
        """So many frames, at 20 a second."""
        for frame in range(self.frame, self.frame + count):
            for source, number in self.numbers.items():
                stride = self.parsed.sources[source].stride
                scores = [0.5 + (frame + at * (number + 1)) % 7 / 20 for at in range(OBJECTS)]
                seen = {
                    "boxes": boxes_at(frame, scale),
                    "scores": scores,
                    "labels": ["x"] * OBJECTS,
                }
                for stream in streams if not frame % stride else ():
                    if (fault := self.faults.get((source, stream), {})) is not SILENT:
                        message = {"stream": stream, "frame": frame, **seen, **fields, **fault}
                        self.send_value(source, stream, msgpack.packb(message))
            self.tick(0.05)
            self.replica.advance()
        self.frame += count

    def view(self):
        """Look without HTTP, on the log's clock."""
        viewing = Viewing(self.status, lambda: self.log.time)
        self.status.sampler = viewing.sampler
        return viewing

    def serve(self):
        collectors = registry(self.status, self.parsed)
        self.port = self._stack.enter_context(serve_http(self.parsed.http, self.status, collectors))
        return f"http://127.0.0.1:{self.port}/"

    def get(self, path, headers=None, method="GET"):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            response.text = response.read().decode()
        return response

    def json(self, path):
        return json.loads(self.get(path).text)

    def stop_serving(self):
        self._stack.close()

    def close(self):
        self.stop_serving()
        super().close()
