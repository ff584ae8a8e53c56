"""Logs of the long-running commands, on stderr. Fields are passed as `extra`."""

import json
import logging
import sys
from typing import Any

from moorage.api.text import printable
from moorage.live.clock import micro_timestamp

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, Any] = {name: value for name, value in vars(record).items() if name not in _BUILT_IN}
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            head = {"ts": record.created, "level": record.levelname.lower(), "msg": record.getMessage()}
            return json.dumps(head | fields | ({"trace": trace} if trace else {}), default=str)
        pairs = "".join(f" {name}={json.dumps(value, default=str)}" for name, value in fields.items())
        line = f"{micro_timestamp(record.created)} {record.levelname:7} {record.getMessage()}{pairs}"
        return printable(f"{line}\n{trace}".rstrip())


def start_logging(*, as_json: bool = False, verbosity: int = 0) -> None:
    """From verbosity 2, as in kube-scheduler, each decision is logged. Libraries only ever log their warnings."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("moorage").setLevel(logging.DEBUG if verbosity >= 2 else logging.INFO)
