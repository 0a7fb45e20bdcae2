"""Makes a `Function` of each resource in a template that can run locally."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from durable_execution.local.serving.functions import (
    DEFAULT_MEMORY_MB,
    DEFAULT_RETENTION_DAYS,
    MAX_EXECUTION_TIMEOUT,
    MAX_TIMEOUT,
    ConfigError,
    Function,
)
from durable_execution.local.serving.template.document import read_document
from durable_execution.local.serving.template.references import (
    ALIAS_TYPE,
    FUNCTION_TYPES,
    Fault,
    References,
    section,
    show,
)

_NESTED_TYPES = ("AWS::Serverless::Application", "AWS::CloudFormation::Stack")
_LOG_LEVELS = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"]
_PROPERTIES = ("AutoPublishAlias", "CodeUri", "DurableConfig", "Environment", "FunctionName", "MemorySize", "Timeout")


class _LeftOut(Exception):
    """Why a sound resource cannot run locally."""


def load_template(
    path: str | Path,
    parameters: Mapping[str, str] | None = None,
    *,
    on_skip: Callable[[str, str], None] = lambda logical_id, reason: None,
) -> dict[str, Function]:
    """The template's Python functions by name. `on_skip` is told the logical id of each one left out, and why."""
    return _Reader(Path(path), parameters or {}).functions(on_skip)


class _Reader:
    def __init__(self, path: Path, parameters: Mapping[str, str]) -> None:
        self._path = path
        template = read_document(path)
        with self._at():
            if not isinstance(template, dict) or not section(template, "Resources"):
                raise Fault("has no Resources. Give the path of a SAM template.")
            self._resources: dict[str, Any] = template["Resources"]
            self._references = References(template, parameters)
        with self._at("Globals"):
            _check_nesting(section(template, "Globals"), _PROPERTIES, "Function")
            _check_properties(section(section(template, "Globals"), "Function"))

    def functions(self, on_skip: Callable[[str, str], None]) -> dict[str, Function]:
        functions: dict[str, Function] = {}
        left_out = []
        aliases = self._declared_aliases()
        for logical_id in self._resources:
            try:
                with self._at(logical_id):
                    if function := self._function(logical_id, aliases):
                        if function.name in functions:
                            raise Fault(f"another function is also named {function.name}. Rename one.")
                        functions[function.name] = function
            except _LeftOut as reason:
                left_out.append(f" {logical_id} is left out: {reason}.")
                on_skip(logical_id, str(reason))
        if not functions:
            raise ConfigError(f"{self._path}: has no Python function with local code. Add one.{''.join(left_out[:3])}")
        return functions

    @contextmanager
    def _at(self, *place: str) -> Iterator[None]:
        where = f"{self._path}: {'.'.join(place)[:200]}" if place else self._path
        try:
            yield
        except Fault as fault:
            raise ConfigError(f"{where}: {fault}") from None
        except RecursionError:
            raise ConfigError(f"{where}: references are nested too deeply or form a cycle. Simplify them.") from None

    def _is_created(self, resource: dict[str, Any]) -> bool:
        return "Condition" not in resource or self._references.condition(resource["Condition"])

    def _declared_aliases(self) -> dict[str, list[str]]:
        aliases: dict[str, list[str]] = {}
        for logical_id, resource in self._resources.items():
            with self._at(logical_id):
                if isinstance(resource, dict) and resource.get("Type") == ALIAS_TYPE and self._is_created(resource):
                    names = self._alias(logical_id, "Name")
                    aliases.setdefault(self._references.target(logical_id), []).extend(names)
        return aliases

    def _function(self, logical_id: str, aliases: dict[str, list[str]]) -> Function | None:
        if logical_id.startswith("Fn::"):
            raise _LeftOut("loops and transforms are not expanded")
        resource = section(self._resources, logical_id)
        if not isinstance(kind := resource.get("Type"), str):
            raise Fault("has no Type. Add one, or check the indentation.")
        if kind in _NESTED_TYPES:
            raise _LeftOut("nested stacks are not read")
        if kind not in FUNCTION_TYPES:
            return None
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,255}", logical_id):
            raise Fault("is not a valid logical id. Use letters and digits.")
        if not self._is_created(resource):
            raise _LeftOut(f"its condition {resource['Condition']} is false")
        _check_nesting(resource, _PROPERTIES, "Properties")
        _check_properties(section(resource, "Properties"))
        self._require_python(logical_id)
        code_dir = self._code_dir(logical_id, "CodeUri" if kind == "AWS::Serverless::Function" else "Code")
        name = self._references.function_name(logical_id)
        execution_timeout, retention_days = self._durability(logical_id)
        return Function(
            name=name,
            handler=self._handler(logical_id),
            code_dir=code_dir,
            environment=self._environment(logical_id) | self._logging(logical_id),
            timeout=self._number(logical_id, "Timeout", 1, MAX_TIMEOUT) or 3,
            memory_mb=self._number(logical_id, "MemorySize", 128, 32_768) or DEFAULT_MEMORY_MB,
            execution_timeout=execution_timeout,
            retention_days=retention_days,
            aliases=tuple(dict.fromkeys([*self._alias(logical_id, "AutoPublishAlias"), *aliases.get(name, [])])),
        )

    def _require_python(self, logical_id: str) -> None:
        if self._text(logical_id, "PackageType") == "Image":
            raise _LeftOut("it is a container image")
        if not (runtime := self._text(logical_id, "Runtime")):
            raise Fault("has no Runtime. Add one, such as python3.13.")
        if not runtime.startswith("python"):
            raise _LeftOut(f"its runtime is {show.repr(runtime)}, not Python")

    def _code_dir(self, logical_id: str, key: str) -> Path:
        with self._at(logical_id, key):
            given = self._references.choose(self._references.setting(logical_id, key))
            inline = self._references.setting(logical_id, "InlineCode") is not None
            folder = None if inline or isinstance(given, dict) else self._references.optional_text(given) or "."
            if folder is None or folder.startswith("s3://"):
                raise _LeftOut("its code is inline or in S3, not in a local folder")
            path = self._path.parent / folder
            if os.path.isfile(path):
                raise _LeftOut("its code is an archive, not a folder")
            if not os.path.isdir(path):
                raise Fault(f"there is no folder {show.repr(folder)}. Give a path relative to the template.")
            return path.resolve()

    def _handler(self, logical_id: str) -> str:
        given = self._text(logical_id, "Handler") or ""
        handler = given.removeprefix("./").replace("/", ".")
        if not re.fullmatch(r"([\w-]+\.)+\w+", handler):
            raise Fault(f"Handler is {show.repr(given)}. Write module.attribute, such as app.handler.")
        return handler

    def _alias(self, logical_id: str, key: str) -> list[str]:
        alias = self._text(logical_id, key)
        if alias and (alias.isdigit() or not re.fullmatch(r"[A-Za-z0-9_-]{1,128}", alias)):
            raise Fault(f"{show.repr(alias)} cannot name an alias. Use letters, digits, - and _, but not only digits.")
        return [alias] if alias else []

    def _durability(self, logical_id: str) -> tuple[int | None, int]:
        if self._value(logical_id, "DurableConfig") is None:
            return None, DEFAULT_RETENTION_DAYS
        if not (timeout := self._number(logical_id, "DurableConfig.ExecutionTimeout", 1, MAX_EXECUTION_TIMEOUT)):
            raise Fault("DurableConfig has no ExecutionTimeout. Add one, in seconds.")
        return timeout, self._number(logical_id, "DurableConfig.RetentionPeriodInDays", 1, 90) or DEFAULT_RETENTION_DAYS

    def _environment(self, logical_id: str) -> dict[str, str]:
        variables = self._value(logical_id, "Environment.Variables")
        if (given := self._value(logical_id, "Environment")) and "Variables" not in given:
            raise Fault("Environment has no Variables. Put the names and values under that key.")
        environment = {}
        for name, value in section({"Environment.Variables": variables}, "Environment.Variables").items():
            with self._at(logical_id, "Environment.Variables", name):
                if value is None:
                    raise Fault('has no value. Write "" for an empty one.')
                if (text := self._references.optional_text(value)) is None:
                    continue
                if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                    raise Fault("cannot name a variable. Use letters, digits and _.")
                if re.search(r"[\0\ud800-\udfff]", text):
                    raise Fault("holds a NUL or half a surrogate pair. Remove it.")
                environment[name] = text
        return environment

    def _logging(self, logical_id: str) -> dict[str, str]:
        """Lambda hands LoggingConfig to the runtime in these variables."""
        if self._one_of(logical_id, "LoggingConfig.LogFormat", ["Text", "JSON"]) != "JSON":
            return {}
        level = self._one_of(logical_id, "LoggingConfig.ApplicationLogLevel", _LOG_LEVELS)
        return {"AWS_LAMBDA_LOG_FORMAT": "JSON", "AWS_LAMBDA_LOG_LEVEL": level or "INFO"}

    def _one_of(self, logical_id: str, path: str, choices: list[str]) -> str | None:
        if (text := self._text(logical_id, path)) not in (None, *choices):
            raise Fault(f"{path} is {show.repr(text)}. Write one of {', '.join(choices)}.")
        return text

    def _value(self, logical_id: str, path: str) -> Any:
        """The value at a dotted path of properties, with its neighbours left unevaluated."""
        outer, _, inner = path.partition(".")
        with self._at(logical_id, path):
            value = self._references.choose(self._references.setting(logical_id, outer))
            return self._references.choose(section({outer: value}, outer).get(inner)) if inner else value

    def _text(self, logical_id: str, path: str) -> str | None:
        with self._at(logical_id, path):
            return self._references.optional_text(self._value(logical_id, path))

    def _number(self, logical_id: str, path: str, least: int, most: int) -> int | None:
        if (text := self._text(logical_id, path)) is None:
            return None
        # No leading zero: YAML would make 030 octal.
        whole = re.fullmatch(r"([1-9][0-9_]{0,11})(?:\.0+)?", text.strip())
        if not whole or not least <= (number := int(whole[1].replace("_", ""))) <= most:
            raise Fault(f"{path} is {show.repr(text)}. Write a whole number from {least} to {most}.")
        return number


def _check_nesting(mapping: dict[str, Any], keys: Iterable[str], parent: str) -> None:
    """A setting that is indented too little would otherwise be ignored in silence."""
    for key in keys:
        if key in mapping:
            raise Fault(f"{key} is in the wrong place. Indent it under {parent}.")


def _check_properties(properties: dict[str, Any]) -> None:
    _check_nesting(properties, ["ExecutionTimeout", "RetentionPeriodInDays"], "DurableConfig")
    _check_nesting(properties, ["Variables"], "Environment")
    spellings = {key.lower(): key for key in _PROPERTIES}
    for key in properties:
        if (right := spellings.get(key.lower(), key)) != key:
            raise Fault(f"{key} is not a property. Write {right}.")
        if key in _PROPERTIES and properties[key] is None:
            raise Fault(f"{key} has no value. Give it one, or remove it.")
