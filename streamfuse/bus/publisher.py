"""A detector's way onto the bus."""

import asyncio
import atexit
import contextlib
import multiprocessing.util
import operator
import os
import queue
import threading
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Self

from streamfuse.bus.kafka.producer import Sender
from streamfuse.bus.protocol import Outgoing
from streamfuse.core.detections import Detections
from streamfuse.core.errors import BusError, InputError
from streamfuse.core.inputs import SourceDetections
from streamfuse.wire.messages import MAX_FRAME, MAX_TEXT, pack_fields, with_fields, write_message

QUEUED_FRAMES = 10_000


class Publisher:
    """Sends one source's frames to its topic, from a background thread. Safe to share.

    Short broker failures are retried. After a longer one, the next call raises BusError, the
    frames not yet acknowledged are lost, and the call after that connects anew. After a
    `fork`, the child makes a connection of its own, and the parent sends what it had queued.

    Args:
        bootstrap_servers: such as "localhost:9092".
        topic: the source's topic.
        version: the detector's own version, sent with each frame.
        headers, fields: sent with each frame, as Kafka headers or in the message. On a topic that
            detectors share, one of them says whose the frame is: `headers={"detector": "yolo"}`.
        tls, sasl: as `kafka.tls` and `kafka.sasl` in the service's settings.
        **kafka: options of `aiokafka.AIOKafkaProducer`, such as `max_request_size`.
    """

    def __init__(
        self,
        bootstrap_servers: str | Sequence[str],
        topic: str,
        *,
        version: str | None = None,
        headers: Mapping[str, str] | None = None,
        fields: Mapping[str, Any] | None = None,
        tls: Mapping[str, Any] | bool = False,
        sasl: Mapping[str, Any] | None = None,
        **kafka: Any,
    ) -> None:
        self._headers = _encoded(headers or {})
        self._fields = pack_fields(fields or {})
        self._access = {"bootstrap_servers": bootstrap_servers, **kafka}
        self._topic, self._version, self._login = topic, version, (tls, sasl)
        self._lock = threading.Lock()
        self._line: _Line | None = self._connect()
        self._closed = False
        self._inherited: list[_Line | None] = []
        atexit.register(self.close)
        _publishers.add(self)

    def publish(
        self,
        stream: str,
        frame: int | str,
        detections: Detections,
        *,
        time_ns: int | None = None,
        width: int | None = None,
        height: int | None = None,
        fields: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Queue a frame, and wait only if the queue is full. Send empty frames too.

        `fields` and `headers` are this frame's own, such as its image's URI and a `traceparent`.
        """
        if not (isinstance(stream, str) and 0 < len(stream) <= MAX_TEXT):
            raise InputError(f"stream is {stream!r}; give a name of 1 to {MAX_TEXT} characters")
        if not isinstance(detections, Detections):
            raise InputError(f"expected Detections, not {type(detections).__name__}")
        if detections.shape == "floor":
            raise InputError("positions on a floor cannot be sent; send each camera's boxes")
        report = SourceDetections.of(detections)
        report.version = self._version
        report.time_ns = None if time_ns is None else _whole("time_ns", time_ns)
        report.width = None if width is None else _whole("width", width)
        report.height = None if height is None else _whole("height", height)
        named = isinstance(frame, str) and 0 < len(frame) <= MAX_TEXT
        value = write_message(stream, frame if named else _whole("frame", frame), report)
        if self._fields or fields:
            own = {"fields": pack_fields(fields, ())} if fields else {}
            value = with_fields(value, self._fields | own)
        sent = self._headers | _encoded(headers) if headers else self._headers
        self._hand_over((stream.encode(), value, [*sent.items()]))

    def flush(self) -> None:
        """Wait until the broker has every frame published so far."""
        self._hand_over(None)

    def close(self) -> None:
        """Flush and disconnect. Also happens when the program exits."""
        atexit.unregister(self.close)
        with self._lock:
            line, self._line, self._closed = self._line, None, True
        if line:
            line.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> "_Line":
        line = _Line(_login(*self._login) | self._access, self._topic)
        if multiprocessing.parent_process():
            # Such a process ends without calling what `atexit` has.
            multiprocessing.util.Finalize(None, self.close, exitpriority=0)
        return line

    def _after_fork(self) -> None:
        """Only the forking thread lives on, so nothing serves the line or releases the lock."""
        # Collecting the line would take its sockets out of the parent's event loop too.
        self._inherited.append(self._line)
        self._lock, self._line = threading.Lock(), None

    def _hand_over(self, record: Outgoing | None) -> None:
        with self._lock:
            if self._closed:
                raise InputError("the publisher is closed")
            line = self._line = self._line or self._connect()
            try:
                line.put(record) if record else line.flush()
            except BusError:
                self._line = None
                raise


_publishers = weakref.WeakSet[Publisher]()


def _after_fork() -> None:
    for publisher in _publishers:
        publisher._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _login(tls: Mapping[str, Any] | bool, sasl: Mapping[str, Any] | None) -> dict[str, Any]:
    if tls is False and sasl is None:
        return {}
    # Loaded here, since most detectors would wait for pydantic in vain.
    from streamfuse.bus.login import login
    from streamfuse.bus.settings import Sasl, Tls

    return login(tls if isinstance(tls, bool) else Tls.of(tls), Sasl.of(sasl) if sasl else None)


def _encoded(headers: Mapping[str, str]) -> dict[str, bytes]:
    if not all(isinstance(text, str) for pair in headers.items() for text in pair):
        raise InputError("headers must have text for both their names and their values")
    return {name: value.encode() for name, value in headers.items()}


def _whole(name: str, value: Any) -> int:
    with contextlib.suppress(TypeError):
        if 0 <= (number := operator.index(value)) <= MAX_FRAME:
            return number
    raise InputError(f"{name} is {value!r}; give a whole number, 0 or more")


class _Line:
    """One connection, with its thread. It ends at its first failure, which callers then get."""

    def __init__(self, access: dict[str, Any], topic: str) -> None:
        self._queue: queue.Queue[Outgoing | Future[None]] = queue.Queue(QUEUED_FRAMES)
        self._ended: Future[None] = Future()
        self._loop, self._wake = asyncio.new_event_loop(), asyncio.Event()
        self._closing = False
        threading.Thread(target=self._run, args=(access, topic), daemon=True).start()
        self.flush()

    def put(self, item: Outgoing | Future[None]) -> None:
        while not self._ended.done():
            with contextlib.suppress(queue.Full):
                self._queue.put(item, timeout=0.1)
                with contextlib.suppress(RuntimeError):  # The loop has just closed.
                    self._loop.call_soon_threadsafe(self._wake.set)
                return
        self._ended.result()

    def flush(self) -> None:
        self.put(flushed := Future[None]())
        for done in wait([flushed, self._ended], return_when=FIRST_COMPLETED).done:
            done.result()

    def close(self) -> None:
        self.flush()
        self._closing = True
        self.put(Future[None]())
        self._ended.result()

    def _run(self, access: dict[str, Any], topic: str) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._send(access, topic))
            self._ended.set_result(None)
        except Exception as error:
            self._ended.set_exception(error)

    async def _send(self, access: dict[str, Any], topic: str) -> None:
        async with contextlib.aclosing(await Sender.start(access)) as sender:
            while not self._closing:
                await self._wake.wait()
                self._wake.clear()
                items = [self._queue.get_nowait() for _ in range(self._queue.qsize())]
                if records := [item for item in items if isinstance(item, tuple)]:
                    await sender.send(topic, records)
                for item in items:
                    if isinstance(item, Future):
                        await sender.flush()
                        item.set_result(None)
