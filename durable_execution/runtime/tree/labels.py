"""The labels under which a scope counts its tasks and timers apart. They go into ids, so they are a stored format."""

import asyncio
from types import FrameType
from typing import Any

from ...cpython import ASYNCIO_FOLDER, OUR_FOLDER, inside_anyio_wrapper, package_of


def package_label(caller: FrameType | None, handlers_package: str) -> str:
    """The caller's top-level package. The handler's own is "", as it can be loaded under more than one name."""
    if caller is None:  # the task runs only asyncio's own code, for whoever started it
        return getattr(asyncio.current_task(), "package", "")
    package = package_of(caller)
    return "" if package == handlers_package else package


def task_label(coroutine: Any, package: str) -> str:
    """The coroutine's qualified name. Where that may change with a release, or says too little, a fixed one."""
    coroutine = inside_anyio_wrapper(coroutine)
    name: str = getattr(coroutine, "__qualname__", None) or type(coroutine).__qualname__
    code = getattr(coroutine, "cr_code", None) or getattr(coroutine, "gi_code", None)
    if code is None:  # such as a generator's next step
        return f"{name}@{package}"
    if code.co_filename.startswith(OUR_FOLDER):
        return f"durable@{package}"
    if code.co_filename.startswith(ASYNCIO_FOLDER):
        is_public = not any(part.startswith(("_", "<")) for part in name.split("."))
        return f"asyncio{f'.{name}' * is_public}@{package}"
    return name
