"""JSON log lines that carry the execution's fields and are not repeated on replay."""

import json
import logging
import os
import sys
from collections.abc import Callable, MutableMapping
from datetime import UTC, datetime
from typing import Any

from ..cpython import Place
from ..errors import DeterminismWarning
from ..serialization.http_secrets import Redactor
from ..serialization.repeats import bounded_str
from .journal.entry import Entry
from .machine import Machine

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
    def __init__(self, fields: dict[str, object], is_muted: Callable[[], bool] | None) -> None:
        super().__init__(_base_logger(), fields)
        self._fields, self._is_muted = fields, is_muted

    def isEnabledFor(self, level: int) -> bool:
        return not (self._is_muted is not None and self._is_muted()) and super().isEnabledFor(level)

    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[Any, MutableMapping[str, Any]]:
        given = [(str(key), value) for key, value in (kwargs.get("extra") or {}).items()]
        # logging refuses an extra key, such as "name", that a record has already.
        extra = {f"{key}_" if key in _RECORD_ATTRIBUTES else key: value for key, value in given}
        kwargs["extra"] = {**extra, **self._fields}
        return msg, kwargs


class Log:
    """Makes one invocation's loggers, and writes the runtime's own lines."""

    def __init__(self, machine: Machine, arn: str, request_id: str | None) -> None:
        self.machine, self._arn, self._request_id = machine, arn, request_id
        self._said: set[object] = set()
        self._ignored_cancellations = 0

    def fields(self, operation: Entry | None = None, attempt: int | None = None) -> dict[str, object]:
        fields = {
            "executionArn": self._arn,
            "requestId": self._request_id,
            "operationId": operation and operation.id,
            "operationName": operation and operation.name,
            "parentId": operation and operation.context.owner and operation.context.owner.id,
            "item": operation and operation.item,
            "attempt": attempt,
        }
        return {key: value for key, value in fields.items() if value is not None}

    def logger(
        self, operation: Entry | None = None, attempt: int | None = None, *, is_muted: Callable[[], bool] | None = None
    ) -> ExecutionLogger:
        return ExecutionLogger(self.fields(operation, attempt), is_muted)

    def warning(self, message: str, *args: object, **options: Any) -> None:
        self.logger().warning(message, *args, stacklevel=2, **options)

    def once(self, message: str, place: Place) -> bool:
        """Logs a warning about a line of code, unless this invocation has already. Returns whether it did."""
        if is_new := (place, message) not in self._said:
            self._said.add((place, message))
            self.warning("%s:%d: %s", *place, message)
        return is_new

    def warn(self, message: str, place: Place) -> None:
        """Like `once`, and gives a `DeterminismWarning` too."""
        if self.once(message, place):
            file, line = place
            self.machine.warn(DeterminismWarning(f"{file}:{line}: {message}", file=file, line=line))

    def warn_not_durable(self, what: str) -> None:
        if what not in self._said:
            self._said.add(what)
            self.warning("Workflow code uses %s, which is not durable and runs on every replay. Use a step.", what)

    def note_ignored_cancellation(self, operation: Entry) -> None:
        self._ignored_cancellations += 1
        operation.ignored_cancellation = True
        self.logger(operation).info(
            "Cancellation ignored: the %s returned after its token fired, and its result stands.",
            operation,
            extra={"cancellationsIgnored": self._ignored_cancellations},
        )
