"""JSON log lines that carry the execution's fields and are not repeated on replay."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import MutableMapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ..serialization.http_secrets import Redactor
from ..serialization.repeats import bounded_str
from .scope import current_scope

if TYPE_CHECKING:
    from .invocation import Invocation
    from .operation import Operation

_RECORD_ATTRIBUTES = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}
_LAMBDA_LEVELS = {"TRACE": "DEBUG", "DEBUG": "DEBUG", "WARN": "WARNING", "ERROR": "ERROR", "FATAL": "CRITICAL"}
_FILTER_NAMES = ((50, "FATAL"), (40, "ERROR"), (30, "WARN"), (20, "INFO"), (10, "DEBUG"))


class _JsonLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stdout.write(self.format(record) + "\n")
            sys.stdout.flush()  # a crash must not take the last lines with it
        except Exception:
            self.handleError(record)

    def format(self, record: logging.LogRecord) -> str:
        timestamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line: dict[str, Any] = {
            "timestamp": timestamp.replace("+00:00", "Z"),
            "level": _level_name(record),
            "message": record.getMessage(),
        }
        if record.exc_info and (error := record.exc_info[1]) is not None:
            clean = Redactor(error).text
            line["errorType"] = type(error).__name__
            line["errorMessage"] = clean(bounded_str(error))
            line["stackTrace"] = clean(logging.Formatter().formatException(record.exc_info)).splitlines()
        if record.stack_info:
            line["stackInfo"] = record.stack_info.splitlines()
        for key, value in vars(record).items():
            if key not in _RECORD_ATTRIBUTES:
                line.setdefault(key, _loggable(value))
        return json.dumps(line, default=str)


def _level_name(record: logging.LogRecord) -> str:
    """Lambda's filter takes a name that it does not know for INFO, and so would drop a WARNING at the level WARN."""
    if os.environ.get("AWS_LAMBDA_LOG_FORMAT") != "JSON" and not os.environ.get("AWS_LAMBDA_LOG_LEVEL"):
        return record.levelname
    return next((name for level, name in _FILTER_NAMES if record.levelno >= level), "TRACE")


def _loggable(value: object) -> object:
    try:
        json.dumps(value, default=str, allow_nan=False)
    except (TypeError, ValueError, RecursionError):  # odd keys, NaN or a cycle must not cost the whole line
        return repr(value)
    return value


def _base_logger() -> logging.Logger:
    logger = logging.getLogger("durable_execution")
    if not logger.handlers:  # else the user has chosen where the lines go
        logger.addHandler(_JsonLines())
        logger.propagate = False  # Lambda's root handler would print each line again
    if logger.level == logging.NOTSET:
        logger.setLevel(_LAMBDA_LEVELS.get(os.environ.get("AWS_LAMBDA_LOG_LEVEL", ""), "INFO"))
    return logger


class ExecutionLogger(logging.LoggerAdapter[logging.Logger]):
    def __init__(
        self,
        invocation: Invocation,
        operation: Operation | None = None,
        attempt: int | None = None,
        *,
        muted_on_replay: bool = False,
    ) -> None:
        fields = {
            "executionArn": invocation.history.arn,
            "requestId": getattr(invocation.lambda_context, "aws_request_id", None),
            "operationId": operation and operation.id,
            "operationName": operation and operation.name,
            "parentId": operation and operation.frame.owner and operation.frame.owner.id,
            "attempt": attempt,
        }
        self._fields = {key: value for key, value in fields.items() if value is not None}
        super().__init__(_base_logger(), self._fields)
        self._invocation = invocation
        self._muted_on_replay = muted_on_replay and not invocation.options.log_replays

    def isEnabledFor(self, level: int) -> bool:
        if self._muted_on_replay and current_scope() is not None:
            # Teardown runs `finally` blocks that will run again, for real, in a later invocation.
            invocation = self._invocation
            if invocation.scheduler.replaying or invocation.termination.reason is not None:
                return False
        return super().isEnabledFor(level)

    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[Any, MutableMapping[str, Any]]:
        # logging refuses an extra key, such as "name", that a record has already.
        extra = {f"{key}_" if key in _RECORD_ATTRIBUTES else key: value for key, value in _extra(kwargs)}
        kwargs["extra"] = {**extra, **self._fields}
        return msg, kwargs


def _extra(kwargs: MutableMapping[str, Any]) -> list[tuple[str, Any]]:
    return [(str(key), value) for key, value in (kwargs.get("extra") or {}).items()]
