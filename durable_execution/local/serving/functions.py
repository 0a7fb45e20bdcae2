"""What the server knows of a function."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from durable_execution.local.names import ACCOUNT, REGION
from durable_execution.terminal import safe_text

MAX_TIMEOUT = 900
MAX_EXECUTION_TIMEOUT = 31_622_400
DEFAULT_MEMORY_MB = 128
DEFAULT_RETENTION_DAYS = 14
PUBLISHED_VERSION = "1"
"""The one version that every alias points at."""


class ConfigError(Exception):
    """A fault in a template or a handler's name, told in one line."""

    def __init__(self, message: str) -> None:
        # Messages quote the user's files, which may hold line breaks and terminal escapes.
        super().__init__(safe_text(message))


class Permissions(Protocol):
    """What the function could do once it is deployed. Each answer is True unless it is plainly not."""

    def allows_recursion(self) -> bool: ...

    def allows(self, action: str, target: str, suffix: str) -> bool:
        """`target` names a function. `suffix` follows its unqualified ARN, up to an execution's name."""


@dataclass(frozen=True)
class Function:
    name: str
    handler: str
    """`package.module.attribute`, imported from `code_dir`."""
    code_dir: Path
    environment: dict[str, str] = field(default_factory=dict)
    timeout: float = MAX_TIMEOUT
    memory_mb: int = DEFAULT_MEMORY_MB
    execution_timeout: int | None = None
    """None if the function is not durable."""
    retention_days: int = DEFAULT_RETENTION_DAYS
    aliases: tuple[str, ...] = ()
    import_path: tuple[Path, ...] = ()
    """The folders that follow `code_dir` on `sys.path`, such as those of layers."""
    fallback_path: tuple[Path, ...] = ()
    """The folders that follow the server's own packages."""
    permissions: Permissions | None = field(default=None, compare=False, repr=False)
    """None if it is not from a template."""


def has_module(folder: Path, module: str) -> bool:
    path = folder.joinpath(*module.split("."))
    return any(os.path.isfile(f"{path}{ending}") for ending in (".py", ".pyc", "/__init__.py"))


def unqualified_arn(name: str) -> str:
    return f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{name}"


def function_from_spec(spec: str, cwd: str | Path) -> Function:
    """A durable function for `package.module:attribute`, named `module`. Imports nothing."""
    parts = re.fullmatch(r"(?P<module>[\w-]+(?:[./][\w-]+)*?)(?:\.py)?:(?P<attribute>\w+)", spec.removeprefix("./"))
    if parts is None:
        raise ConfigError(f"{spec!r} does not name a handler. Write module:attribute, such as app:handler.")
    module = parts["module"].replace("/", ".")
    return Function(
        name=re.sub(r"[^A-Za-z0-9_-]", "_", module.rpartition(".")[2])[:64],
        handler=f"{module}.{parts['attribute']}",
        code_dir=Path(cwd).resolve(),
        execution_timeout=MAX_TIMEOUT,  # the most that Lambda allows a synchronous Invoke
    )
