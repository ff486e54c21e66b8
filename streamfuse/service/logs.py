"""Structured logs on stderr: JSON lines, or text on a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime

from streamfuse.service.settings.schema import Log

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "taskName"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(head | fields, default=str)
        pairs = (f"{name}={json.dumps(value, default=str)}" for name, value in fields.items())
        return " ".join([*head.values(), *pairs])


def configure_logs(log: Log) -> None:
    handler = logging.StreamHandler()
    as_json = log.format == "json" or (log.format == "auto" and not sys.stderr.isatty())
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("streamfuse").setLevel(log.level.upper())
    # aiokafka logs every retry, and its debug level prints logins. Failures that last reach us.
    chatter = logging.WARNING if log.level == "debug" else logging.CRITICAL
    for name in "aiokafka", "asyncio":
        logging.getLogger(name).setLevel(chatter)
