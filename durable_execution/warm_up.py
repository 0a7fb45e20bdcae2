"""Does during Lambda's initialisation what the first invocation would otherwise wait for."""

import contextlib
import importlib
import os
import sys

from . import cpython
from .serialization import declared_type
from .serialization.shapes import json_check


def warm_up(workflow: object, *, connects: bool) -> None:
    """Calls no service and leaves no socket open, so a snapshot of the process is safe to restore.

    Nothing here may fail the import of the handler. An invocation meets the same error, and reports it.
    """
    if "AWS_LAMBDA_FUNCTION_NAME" not in os.environ:
        return
    with contextlib.suppress(Exception):
        # No codec is made yet, as a type may refer to a class that the module defines further down.
        declared = declared_type(workflow, 0), declared_type(workflow, "return")
        if "pydantic" in sys.modules or None in map(json_check, declared):
            importlib.import_module("durable_execution.serialization.adapters")
        importlib.import_module("concurrent.futures.thread")
        if cpython.running_loop() is None:
            cpython.check()
        if connects:
            from .protocol.http import prepare_default_transport

            prepare_default_transport()
