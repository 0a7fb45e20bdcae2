"""The package's shape: which way imports point, and what an import loads."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import durable_execution

PACKAGE = Path(durable_execution.__file__).parent
ROWS = [
    {"cli", "testing"},
    {"local", "client", "integrations"},
    {"__init__", "handler", "context", "warm_up", "middleware"},
    {"operations"},
    {"runtime"},
    {"protocol"},
    {"batch", "cancellation", "cpython", "durations", "errors", "retry", "serialization", "plugins", "terminal"},
]
DEPTH = {part: depth for depth, row in enumerate(ROWS) for part in row}


def imported_names(path):
    """Including imports inside functions and those for type checkers only."""
    package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def depth_of(name):
    return DEPTH.get([*name.split("."), "__init__"][1], DEPTH["__init__"])


def test_imports_point_down():
    imports = [
        (path.relative_to(PACKAGE), name)
        for path in PACKAGE.rglob("*.py")
        for name in imported_names(path)
        if name.partition(".")[0] == "durable_execution"
    ]

    assert (Path("handler.py"), "durable_execution.context.DurableContext") in imports
    assert [(path, name) for path, name in imports if depth_of(name) < DEPTH[path.parts[0].removesuffix(".py")]] == []


def test_defining_a_handler_loads_no_heavy_library_and_no_tooling():
    script = (
        "import sys, durable_execution\n"
        "@durable_execution.durable_execution\n"
        "async def handler(event: dict, ctx) -> str: ...\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=PACKAGE.parent, text=True).split()
    ours = [name for name in loaded if name.startswith("durable_execution.")]

    assert "durable_execution.handler" in ours
    assert [name for name in ours if depth_of(name) < DEPTH["handler"]] == []
    assert {"pydantic", "pydantic_core", "boto3", "botocore", "urllib3", "durable_execution.plugins"}.isdisjoint(loaded)


def test_the_package_is_marked_as_typed():
    assert (PACKAGE / "py.typed").is_file()
