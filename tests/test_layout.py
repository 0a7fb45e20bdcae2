"""The package's shape: which way imports point, and what an import loads."""

import ast
import asyncio
import contextlib
import graphlib
import re
import subprocess
import sys
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import pytest

import durable_execution
from durable_execution import runtime

PACKAGE = Path(durable_execution.__file__).parent
ROWS = [
    {"cli", "testing"},
    {"local", "client", "integrations"},
    {"__init__", "handler", "context", "warm_up", "middleware"},
    {"operations"},
    {"runtime"},
    {"chains"},
    {"protocol"},
    {"batch", "cancellation", "cpython", "durations", "errors", "retry", "serialization", "plugins", "terminal"}
    | {"http_refusals"},
]
DEPTH = {part: depth for depth, row in enumerate(ROWS) for part in row}


@cache
def tree_of(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def imported_names(path):
    """Including imports inside functions and those for type checkers only."""
    package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
    for node in ast.walk(tree_of(path)):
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


RUNTIME = PACKAGE / "runtime"
OUTSIDE = [path for path in PACKAGE.rglob("*.py") if not path.is_relative_to(RUNTIME)]
RUNTIME_LAYERS = [
    *("stages", "loop", "machine", "termination", "diagnosis", "journal", "log", "failure_log", "order", "claims"),
    *(
        "core",
        "tree",
        "work",
        "observers",
        "kernel",
        "operation",
        "crew",
        "links",
        "shield",
        "host",
        "aio",
        "suspension",
    ),
    *("invocation", "__init__"),
]


def runtime_imports():
    """For each file of the runtime, the others that it imports."""
    files = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in RUNTIME.rglob("*.py")}
    files["durable_execution.runtime"] = RUNTIME / "__init__.py"
    return {
        path: {
            found for name in imported_names(path) if (found := files.get(name) or files.get(name.rpartition(".")[0]))
        }
        for path in files.values()
    }


def test_imports_inside_the_runtime_form_no_circle():
    imports = runtime_imports()

    assert RUNTIME / "observers.py" in imports[RUNTIME / "kernel.py"]  # an import for type checkers only
    graphlib.TopologicalSorter(imports).prepare()
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter({**imports, RUNTIME / "stages.py": {RUNTIME / "invocation.py"}}).prepare()


def test_each_layer_of_the_runtime_imports_only_those_below_it():
    def layer(path):
        return RUNTIME_LAYERS.index(path.relative_to(RUNTIME).parts[0].removesuffix(".py"))

    imports = runtime_imports()

    assert [(path, other) for path in imports for other in imports[path] if layer(other) > layer(path)] == []


def test_code_outside_the_runtime_imports_only_the_kernel_interface():
    prefix = "durable_execution.runtime"
    used = {name for path in OUTSIDE for name in imported_names(path) if f"{name}.".startswith(f"{prefix}.")}

    assert used == {f"{prefix}.{name}" for name in runtime.__all__}


def attributes_in(path):
    return [node for node in ast.walk(tree_of(path)) if isinstance(node, ast.Attribute)]


def test_code_outside_the_runtime_does_not_reach_through_the_kernel():
    parts = {"core", "hooks", "bodies", "transfers", "observers", "make_link", "checkpointer"}
    users = [path for path in OUTSIDE if any(".runtime." in name for name in imported_names(path))]

    assert PACKAGE / "operations" / "step.py" in users
    assert [(path, node.attr) for path in users for node in attributes_in(path) if node.attr in parts] == []


def private_uses(path):
    """What a file uses of the interpreter's and asyncio's private parts."""
    with contextlib.closing(asyncio.SelectorEventLoop()) as loop:
        owners = (loop, asyncio.Task, asyncio.TimerHandle)
        private = {name for owner in owners for name in dir(owner) if name.startswith("_") and name[1] != "_"}
    attributes, text = attributes_in(path), path.read_text(encoding="utf-8")
    own = {"_args"} | {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}  # a Branch has _args too
    found = {node.attr for node in attributes if node.attr in private - own and f"def {node.attr}(" not in text}
    found |= {use for node in attributes if (use := ast.unparse(node)).startswith(("sys._", "asyncio._"))}
    found |= {name for name in imported_names(path) if name.startswith(("ctypes", "sys._", "asyncio._"))}
    if path.relative_to(PACKAGE).parts[0] not in ("testing", "cli"):  # those read frames only to word a warning
        found |= {node.attr for node in attributes if node.attr in ("f_back", "f_code", "f_locals", "f_globals")}
    return {use for use in found if not use.startswith("sys.__")}


def test_only_one_module_uses_private_parts_of_the_interpreter():
    uses = {path.relative_to(PACKAGE): private_uses(path) for path in PACKAGE.rglob("*.py")}

    assert {"ctypes", "f_locals", "_must_cancel", "_scheduled"} <= uses.pop(Path("cpython.py"))
    assert {path: found for path, found in uses.items() if found} == {}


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


def test_the_architecture_page_names_only_files_and_methods_that_exist():
    page = (PACKAGE.parent / "docs" / "architecture.md").read_text(encoding="utf-8")
    trees = [tree_of(path) for path in PACKAGE.rglob("*.py")]
    classes = [node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    methods = {f"{each.name}.{getattr(part, 'name', '')}" for each in classes for part in each.body}
    files, named = re.findall(r"`([\w./]+\.py)`", page), set(re.findall(r"`([A-Z]\w+\.\w+)`", page))
    folders = (PACKAGE.parent, PACKAGE, RUNTIME, PACKAGE / "protocol", *(PACKAGE / "operations").glob("**/"))

    assert "Operation.advance" in named
    assert named - methods == set()
    assert [file for file in files if not any((folder / file).is_file() for folder in folders)] == []
