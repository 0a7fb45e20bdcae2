"""The script in a worker process: imports one handler and calls it for each request, as Lambda's runtime does.

It imports nothing of this package, so that it starts fast and runs any SDK.
A message is a line of JSON, followed by as many bytes as its "size" says.
"""

import contextlib
import decimal
import fcntl
import importlib
import json
import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, BinaryIO

RESPONSE_BYTES = 6_291_556  # Lambda's own figure: 6 MB and 100 bytes


class RuntimeFault(Exception):
    """An error type and a message for a failure of the runtime, outside the handler."""


class LambdaContext:
    def __init__(self, request: dict[str, Any]) -> None:
        self.aws_request_id = request["request_id"]
        self.invoked_function_arn = request["function_arn"]
        self.function_version = request["version"]
        self.tenant_id = request["tenant_id"]
        self.function_name = os.environ.get("AWS_LAMBDA_FUNCTION_NAME")
        self.memory_limit_in_mb = os.environ.get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE")  # text on Lambda too
        self.log_group_name = os.environ.get("AWS_LAMBDA_LOG_GROUP_NAME")
        self.log_stream_name = os.environ.get("AWS_LAMBDA_LOG_STREAM_NAME")
        self.client_context = None
        self.identity = CognitoIdentity()
        self._deadline: float = request["deadline"]

    def get_remaining_time_in_millis(self) -> int:
        return max(0, int((self._deadline - time.time()) * 1000))

    def log(self, message: object) -> None:
        sys.stdout.write(str(message))


class CognitoIdentity:
    cognito_identity_id = None
    cognito_identity_pool_id = None


class JsonFormatter(logging.Formatter):
    _BUILT_IN = frozenset([*vars(logging.makeLogRecord({})), "aws_request_id", "asctime"])

    def format(self, record: logging.LogRecord) -> str:
        line = {name: value for name, value in vars(record).items() if name not in self._BUILT_IN}
        line["timestamp"] = self.formatTime(record, "%Y-%m-%dT%H:%M:%SZ")
        line["level"] = record.levelname
        line["message"] = record.msg if isinstance(record.msg, dict) and not record.args else record.getMessage()
        line["logger"] = record.name
        line["requestId"] = vars(record)["aws_request_id"]
        if record.exc_info and (error := record.exc_info[1]) is not None:
            line["errorType"], line["errorMessage"] = type(error).__name__, str(error)
            line["stackTrace"] = traceback.format_tb(error.__traceback__)
        return json.dumps(line, default=str, ensure_ascii=False)


class LogHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """Lambda puts a handler on the root logger, so `logging.basicConfig()` does nothing there."""

    request_id = ""

    def __init__(self) -> None:
        super().__init__(sys.stdout)
        layout = "[%(levelname)s]\t%(asctime)s.%(msecs)03dZ\t%(aws_request_id)s\t%(message)s"
        self.formatter = logging.Formatter(layout, "%Y-%m-%dT%H:%M:%S")
        if os.environ.get("AWS_LAMBDA_LOG_FORMAT") == "JSON":
            self.formatter = JsonFormatter()
        self.formatter.converter = time.gmtime

    def emit(self, record: logging.LogRecord) -> None:
        record.aws_request_id = self.request_id
        super().emit(record)


class MergedPackages:
    """Lambda unzips all layers into one folder, so several can each hold part of a package."""

    def __init__(self, folders: list[str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        places = [os.path.join(folder, *name.split(".")) for folder in self._folders]
        if len(parts := [place for place in places if os.path.isdir(place)]) < 2:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None or os.path.dirname(spec.origin) not in parts:
            return None
        spec.submodule_search_locations = parts
        return spec


def extend_path(folders: list[str], fallbacks: list[str]) -> None:
    sys.path[:] = [*folders, *sys.path, *fallbacks]
    for is_site in (True, False):  # python/ and its site-packages stay two folders
        if len(merged := [each for each in folders if each.endswith("/site-packages") == is_site]) > 1:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), MergedPackages(merged))


def die_with_server(lifeline: int) -> None:
    """Ends this process and its children once the server's end of `lifeline` closes."""

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    # SIGIO ends even a handler that never releases the GIL, but only Linux makes it fatal: hence the thread.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    threading.Thread(target=watch, name="lifeline", daemon=True).start()


def load(handler: str) -> Callable[[Any, LambdaContext], Any]:
    module_name, _, attribute = handler.rpartition(".")
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise RuntimeFault("Runtime.ImportModuleError", f"Unable to import module '{module_name}': {error}") from None
    except SyntaxError as error:
        raise RuntimeFault("Runtime.UserCodeSyntaxError", f"Syntax error in module '{module_name}': {error}") from None
    if not hasattr(module, attribute):
        raise RuntimeFault("Runtime.HandlerNotFound", f"Handler '{attribute}' missing on module '{module_name}'")
    return getattr(module, attribute)  # type: ignore[no-any-return]


def unmarshal(event: bytes) -> Any:
    try:
        return json.loads(event or b"{}")
    except Exception as error:
        raise RuntimeFault("Runtime.UnmarshalError", f"Unable to unmarshal input: {error}") from None


def marshal(result: Any) -> bytes:
    try:
        payload = result if isinstance(result, bytes) else json.dumps(result, default=decimal_as_number).encode()
    except Exception as error:
        raise RuntimeFault("Runtime.MarshalError", f"Unable to marshal response: {error}") from None
    if len(payload) > RESPONSE_BYTES:
        message = f"Response payload size exceeded maximum allowed payload size ({RESPONSE_BYTES} bytes)."
        raise RuntimeFault("Function.ResponseSizeTooLarge", message)
    return payload


def decimal_as_number(value: object) -> int | float:
    if not isinstance(value, decimal.Decimal):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)


def report(error: Exception) -> bytes:
    """Logs the error, and gives it as an ErrorObject in JSON."""
    if isinstance(error, RuntimeFault):
        (kind, message), stack = error.args, []
    else:
        kind, message = type(error).__name__, str(error)
        frames = traceback.extract_tb(error.__traceback__)
        stack = traceback.format_list([frame for frame in frames if frame.filename != __file__])
    text = f"[ERROR] {kind}: {message}\n" + ("Traceback (most recent call last):\n" + "".join(stack) if stack else "")
    with contextlib.suppress(OSError, ValueError):  # the handler may have closed the stream
        sys.stderr.write(text)
    message = message.encode(errors="backslashreplace").decode()  # a lone surrogate could not be stored
    return json.dumps({"ErrorType": kind, "ErrorMessage": message, "StackTrace": stack}).encode()


def loaded_sources(folders: list[str]) -> list[str]:
    """The function's own files: those under its folders, except for a virtual environment there."""
    # Plain attribute access would make a lazy module load itself.
    modules = [module for module in list(sys.modules.values()) if issubclass(type(module), type(sys))]
    paths = [object.__getattribute__(module, "__dict__").get("__file__") for module in modules]
    prefixes = [os.path.join(folder, "") for folder in folders]
    return [
        path
        for path in paths
        if isinstance(path, str)
        and any(path.startswith(prefix) and "site-packages" not in path[len(prefix) :] for prefix in prefixes)
    ]


def send(channel: BinaryIO, body: bytes, **header: Any) -> None:
    # The server reads the log up to here before it hands on the outcome.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # the handler may have closed or replaced it
            stream.flush()
    channel.write(json.dumps({**header, "size": len(body)}).encode() + b"\n" + body)
    channel.flush()


def main(handler_name: str, channel: int, lifeline: int, import_path: list[str], fallback_path: list[str]) -> None:
    del sys.argv[1:]
    os.set_inheritable(channel, False)
    os.set_inheritable(lifeline, False)
    die_with_server(lifeline)
    logging.getLogger().addHandler(log := LogHandler())
    level = os.environ.get("AWS_LAMBDA_LOG_LEVEL", "").upper().replace("TRACE", "DEBUG")
    logging.getLogger().setLevel(logging.getLevelNamesMapping().get(level, logging.WARNING))
    extend_path(import_path, fallback_path)
    sys.path.insert(0, code_dir := os.getcwd())
    with open(channel, "rb", closefd=False) as requests, open(channel, "wb", closefd=False) as replies:
        try:
            handler = load(handler_name)
        except Exception as error:
            send(replies, report(error), failed=True, sources=[])
            return
        send(replies, b"", failed=False, sources=[])
        own_header = os.environ.get("_X_AMZN_TRACE_ID")
        while line := requests.readline():
            request = json.loads(line)
            event = requests.read(request["size"])
            log.request_id = request["request_id"]
            os.environ["AWS_LAMBDA_FUNCTION_VERSION"] = request["version"]
            try:
                os.environ.pop("_X_AMZN_TRACE_ID", None)
                if header := request["trace_header"] or own_header:
                    os.environ["_X_AMZN_TRACE_ID"] = header
                body, failed = marshal(handler(unmarshal(event), LambdaContext(request))), False
            except Exception as error:
                body, failed = report(error), True
            send(replies, body, failed=failed, sources=loaded_sources([code_dir, *import_path, *fallback_path]))


if __name__ == "__main__":
    # os._exit, because a normal exit would wait for the handler's threads.
    try:
        divide = sys.argv.index("--", 4)
        main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:divide], sys.argv[divide + 1 :])
    except SystemExit as request_to_exit:
        if isinstance(status := request_to_exit.code or 0, int):
            os._exit(status & 0xFF)
        print(status, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
