"""The log lines of failed attempts and failed executions."""

import logging
import re

from ..protocol.records import ErrorObject
from ..serialization import decode_error
from .journal.entry import Entry
from .log import ExecutionLogger, Log
from .termination import TerminationManager


def log_failed_attempt(
    log: Log, operation: Entry, attempt: int, error: ErrorObject, retry_seconds: float | None, *, undoes: bool
) -> None:
    """It is a warning, as the workflow may yet deal with it. For an undo step that is given up, it is an error."""
    if not log.machine.observed:
        return
    logger = log.logger(operation, attempt)
    what = f"Attempt {attempt} of the {operation} failed with {error.get('ErrorType')}"
    if retry_seconds is not None:
        message = f"{what}. It is retried in {retry_seconds} s."
        _log(logger, logging.WARNING, message, error, willRetry=True, retryDelaySeconds=retry_seconds)
    elif undoes:
        _log(logger, logging.ERROR, f"An undo step failed. {what}. It is not retried.", error, willRetry=False)
    else:
        _log(logger, logging.WARNING, f"{what}. It is not retried.", error, willRetry=False)


def log_failed_execution(log: Log, termination: TerminationManager) -> None:
    """Call once the reply is final. No invocation follows a FAILED reply, so no replay repeats the line."""
    reply = termination.reply
    if isinstance(reply, BaseException) or reply is termination.cancelled_reply:
        return
    if reply.get("Status") == "FAILED" and log.machine.observed:
        error = reply["Error"]
        _log(log.logger(), logging.ERROR, f"The execution failed with {error.get('ErrorType')}.", error)


def is_failure_line(record: logging.LogRecord) -> bool:
    return record.pathname == _log.__code__.co_filename


def _log(logger: ExecutionLogger, level: int, message: str, error: ErrorObject, **fields: object) -> None:
    # This logs the stored error and not the live one, as that is bounded in size and holds no HTTP credentials.
    if logger.isEnabledFor(level):
        logger.log(level, "%s", message, exc_info=_with_type(decode_error(_printable(error))), extra=fields)


def _printable(error: ErrorObject) -> ErrorObject:
    """Spells out the lone surrogates in the record's JSON, as a UTF-8 stream would refuse the whole line."""
    if not (data := error.get("ErrorData")):
        return error
    return {**error, "ErrorData": re.sub(r"\\\\|\\(?=ud[89a-f])", lambda _: r"\\", data)}


def _with_type(error: Exception) -> tuple[type[Exception], Exception, None]:
    """`logging` ignores an `exc_info` that is false, as an exception with a `__len__` can be."""
    return type(error), error, None
