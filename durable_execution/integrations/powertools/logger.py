"""Makes a Powertools Logger behave as `ctx.logger` and `step.logger` do."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from aws_lambda_powertools import Logger

from ...plugins import Plugin
from ...runtime import current_kernel, current_log_fields

_BUFFERING = "_add_log_record_to_buffer"
_ANNOTATED = "_durable_annotated"


class LoggerPlugin(Plugin):
    """Mutes `logger` and its children in workflow code that replays, and adds the execution's fields to each line."""

    def __init__(self, logger: Logger) -> None:
        if not isinstance(logger, Logger):
            raise TypeError(f"LoggerPlugin takes an aws_lambda_powertools.Logger, not {logger!r}.")
        # The handler sees children's lines too. append_keys() would mix up the fields of concurrent steps.
        logger.registered_handler.addFilter(_annotate)
        if hasattr(logger, _BUFFERING):
            vars(logger).setdefault(_BUFFERING, partial(_buffer, getattr(logger, _BUFFERING)))


def _annotate(record: logging.LogRecord) -> bool:
    if vars(record).pop(_ANNOTATED, False):
        return True
    vars(record).update(current_log_fields())
    return not _is_muted()


def _buffer(keep: Callable[..., None], *, extra: Mapping[str, object] | None = None, **line: Any) -> None:
    """A buffered line reaches the handler later, from other code, so it is judged now."""
    if not _is_muted():
        if "stacklevel" in line:
            line["stacklevel"] += 1
        keep(extra={**(extra or {}), **current_log_fields(), _ANNOTATED: True}, **line)


def _is_muted() -> bool:
    return (kernel := current_kernel()) is not None and kernel.is_muted()
