"""Describes the public surface as text: `python -m tests.compatibility.surface` prints it."""

import argparse
import ast
import dataclasses
import enum
import importlib
import inspect
import re
import sys
from functools import cache
from importlib.util import find_spec

from durable_execution.cli.main import _parser
from durable_execution.testing import pytest_plugin

MODULES = [
    f"durable_execution{suffix}"
    for suffix in (
        *("", ".plugins", ".client", ".testing"),
        *(".integrations.dynamodb", ".integrations.opentelemetry", ".integrations.powertools", ".integrations.s3"),
    )
]
NEEDS_A_LIBRARY = {
    "durable_execution.integrations.pydantic_ai": "pydantic_ai",
    "durable_execution.integrations.openai_agents": "agents",
    "durable_execution.integrations.langgraph": "langgraph",
    "durable_execution.integrations.strands": "strands",
}
"""Left out where the library is absent, as in `make floors`."""
ABSENT = [name for name, library in NEEDS_A_LIBRARY.items() if find_spec(library) is None]
MODULES += [name for name in NEEDS_A_LIBRARY if name not in ABSENT]
HANDED_OUT = {
    *("Callback", "CancellationToken", "DurableContext", "Saga", "StepContext"),
    *("Continuation", "Inbox", "Message"),
    *("CallbackInfo", "ExecutionInfo", "RecordedError", "RecordedOperation"),
    *("CloudCallback", "CloudExecution", "Cost", "Execution", "Mock", "OpenCallback"),
    *("Divergence", "ExplorationReport", "Finding", "ReplayReport"),
}
"""Only the SDK makes these, so their constructors are not promised."""
PROTOCOLS = {"__aenter__", "__aexit__", "__enter__", "__exit__", "__await__", "__bool__", "__call__", "__iter__"}


def surface():
    public = {name: importlib.import_module(name) for name in MODULES}
    exported = [getattr(module, name) for module in public.values() for name in module.__all__]
    lines = []
    for title, module in public.items():
        lines += ["", f"# {title}"]
        for name in sorted(module.__all__):
            value = getattr(module, name)
            lines += _class(value, exported) if inspect.isclass(value) else [_member(name, value)]
    lines += ["", "# pytest fixtures"]
    lines += sorted(name for name, value in vars(pytest_plugin).items() if "Fixture" in type(value).__name__)
    lines += ["", "# commands", *_command(_parser([]))]
    return "\n".join(lines[1:]) + "\n"


def _ours(value):
    return value.__module__.partition(".")[0] == "durable_execution"


def _class(cls, exported):
    bases = [base for base in cls.__mro__[1:-1] if base in exported or base.__module__ == "builtins"]
    yield f"class {cls.__name__}" + (f"({', '.join(base.__name__ for base in bases)})" if bases else "")
    if issubclass(cls, enum.Enum):
        yield from (f"    {name} = {member.value!r}" for name, member in cls.__members__.items())
        return
    members = {}
    for owner in filter(_ours, reversed(cls.__mro__)):
        members |= dict.fromkeys(_attributes(owner)) | vars(owner)
    if cls.__module__.startswith("durable_execution.integrations.pydantic_ai"):  # the rest is for that library to call
        members = {"__init__": members["__init__"]}
    constructed = cls.__name__ not in HANDED_OUT and not getattr(cls, "_is_protocol", False)
    for name, value in sorted(members.items()):
        if name[0] != "_" or name in PROTOCOLS or (name == "__init__" and constructed):
            is_field = dataclasses.is_dataclass(cls) and name in cls.__dataclass_fields__
            yield f"    {_member(name, None if is_field else value)}"


@cache
def _classes_in(module):
    return {node.name: node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.ClassDef)}


def _attributes(cls):
    """Those that only instances have."""
    definition = _classes_in(sys.modules[cls.__module__])[cls.__name__]
    yield from (node.target.id for node in definition.body if isinstance(node, ast.AnnAssign))
    for node in ast.walk(definition):
        match node:
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name


def _member(name, value):
    function = getattr(value, "__func__", value)
    if not inspect.isfunction(function):
        return name
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default if parameter.default is parameter.empty else _Default(parameter.default)
        if options := re.fullmatch(r"Unpack\[(\w+)\]", str(parameter.annotation)):
            keys = sorted(function.__globals__[options[1]].__optional_keys__)
            parameters += [inspect.Parameter(key, parameter.KEYWORD_ONLY, default=_Default(...)) for key in keys]
        else:
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    prefix = "" if function is value else f"{type(value).__name__} "
    return f"{prefix}{'async ' * inspect.iscoroutinefunction(function)}def {name}{inspect.Signature(parameters)}"


@dataclasses.dataclass
class _Default:
    value: object

    def __repr__(self):
        name = getattr(self.value, "__name__", None) or repr(self.value)
        return "..." if self.value is ... or name[0] == "_" else name


def _command(parser):
    yield parser.prog
    lines, commands = [], {}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            commands = action.choices
            continue
        facts = {
            "nargs": action.nargs,
            "choices": action.choices and list(action.choices),
            "default": None if action.default == argparse.SUPPRESS else action.default,
            "required": (action.option_strings and action.required) or None,
            "repeatable": isinstance(action, argparse._AppendAction) or None,
        }
        shown = [f"{key}={value!r}" for key, value in facts.items() if value is not None]
        lines.append(" ".join(["   ", *(action.option_strings or [f"<{action.metavar or action.dest}>"]), *shown]))
    yield from sorted(lines, key=lambda line: line if line.lstrip()[0] == "-" else "")  # positionals keep their order
    for name in sorted(commands):
        yield from _command(commands[name])


if __name__ == "__main__":
    sys.stdout.write(surface())
