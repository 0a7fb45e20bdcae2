"""Makes a `Function` of each resource in a template that can run locally."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from durable_execution.local.serving.functions import (
    DEFAULT_MEMORY_MB,
    DEFAULT_RETENTION_DAYS,
    MAX_EXECUTION_TIMEOUT,
    MAX_TIMEOUT,
    ConfigError,
    Function,
)
from durable_execution.local.serving.template.code import find_code
from durable_execution.local.serving.template.faults import TemplateFault, Unusable, section, show
from durable_execution.local.serving.template.permissions import TemplatePermissions
from durable_execution.local.serving.template.references import ALIAS_TYPE, FUNCTION_TYPES, STACK_TYPES
from durable_execution.local.serving.template.resources import Resource
from durable_execution.local.serving.template.tree import Tree
from durable_execution.local.serving.template.unpacking import Unpacker

_LOG_LEVELS = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"]


def load_template(
    path: str | Path,
    parameters: Mapping[str, str] | None = None,
    *,
    on_skip: Callable[[str, str], None] = lambda name, reason: None,
    on_note: Callable[[str], None] = lambda note: None,
) -> dict[str, Function]:
    """The Python functions of a template and its nested stacks, or of every stack in a `cdk.out` folder, by name.

    `on_skip` is told the name of each function or stack that is left out, and why. `on_note` is told what else will
    differ from a deployment, such as a layer that is not local.
    """
    notes: list[str] = []
    reader = _Reader(Tree(Path(path), parameters or {}, notes.append))
    for name, reason in reader.left_out:
        on_skip(name, reason)
    if not reader.functions:
        reasons = "".join(f" {name} is left out: {reason}." for name, reason in reader.left_out[:3])
        raise ConfigError(f"{path}: has no Python function that can run here.{reasons or ' Add one.'}")
    for warning, names in reader.warnings.items():
        notes.append(f"{', '.join(names[:3])}{f' and {len(names) - 3} more' if names[3:] else ''}: {warning}")
    for note in dict.fromkeys(notes):
        on_note(note)
    return reader.functions


class _Reader:
    def __init__(self, tree: Tree) -> None:
        self.functions: dict[str, Function] = {}
        self.left_out = [(name, str(reason).removesuffix(".")) for name, reason in tree.unread]
        self.warnings: dict[str, list[str]] = {}
        """The functions that each applies to, as one in Globals would otherwise be repeated for them all."""
        self._unpacker = Unpacker()
        self._aliases: dict[str, list[str]] = {}
        resources = [Resource(stack, logical_id) for stack in tree.stacks for logical_id in stack.resources]
        # Aliases go first, since one may be declared after its function or in another stack.
        for resource in sorted(resources, key=lambda resource: resource.kind != ALIAS_TYPE):
            try:
                with resource.at():
                    self._read(resource)
            except Unusable as reason:
                self.left_out.append((_name(resource), str(reason).removesuffix(".")))

    def _read(self, resource: Resource) -> None:
        if resource.logical_id.startswith("Fn::"):
            raise Unusable("loops and transforms are not expanded")
        if resource.kind is None:
            raise TemplateFault("has no Type. Add one, or check the indentation.")
        if resource.kind in STACK_TYPES and isinstance(reason := resource.stack.nested(resource.logical_id), Unusable):
            raise reason
        if resource.kind == ALIAS_TYPE and resource.is_created():
            resource.require_usable()
            target = resource.stack.references.target(resource.logical_id)
            self._aliases.setdefault(target, []).extend(_alias(resource, "Name"))
        if resource.kind in FUNCTION_TYPES:
            function = self._function(resource)
            self.functions[function.name] = function

    def _function(self, resource: Resource) -> Function:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,255}", resource.logical_id):
            raise TemplateFault("is not a valid logical id. Use letters and digits.")
        resource.require_usable()
        resource.check_layout()
        warnings: list[str] = []
        code = find_code(resource, self._unpacker, warnings.append)
        name = resource.stack.references.function_name(resource.logical_id)
        if name in self.functions:
            raise TemplateFault(f"another function is also named {name}, and gets its calls. Rename one.")
        execution_timeout, retention_days = _durability(resource)
        function = Function(
            name=name,
            handler=code.handler,
            code_dir=code.folder,
            environment=code.environment | _environment(resource) | _logging(resource),
            timeout=resource.number("Timeout", 1, MAX_TIMEOUT) or 3,
            memory_mb=resource.number("MemorySize", 128, 32_768) or DEFAULT_MEMORY_MB,
            execution_timeout=execution_timeout,
            retention_days=retention_days,
            aliases=tuple(dict.fromkeys([*_alias(resource, "AutoPublishAlias"), *self._aliases.get(name, [])])),
            import_path=tuple(code.import_path),
            fallback_path=tuple(code.fallback_path),
            permissions=TemplatePermissions(resource),
        )
        for warning in warnings:
            self.warnings.setdefault(warning, []).append(name)
        return function


def _name(resource: Resource) -> str:
    """What a caller would invoke, as far as that can be told."""
    if resource.kind not in FUNCTION_TYPES:
        return resource.label
    try:
        with resource.at():
            return resource.stack.references.function_name(resource.logical_id)
    except Unusable:
        return resource.stack.default_name(resource.logical_id)


def _alias(resource: Resource, key: str) -> list[str]:
    alias = resource.text(key)
    if alias and (alias.isdigit() or not re.fullmatch(r"[A-Za-z0-9_-]{1,128}", alias)):
        raise TemplateFault(
            f"{show.repr(alias)} cannot name an alias. Use letters, digits, - and _, but not only digits."
        )
    return [alias] if alias else []


def _durability(function: Resource) -> tuple[int | None, int]:
    if function.value("DurableConfig") is None:
        return None, DEFAULT_RETENTION_DAYS
    if not (timeout := function.number("DurableConfig.ExecutionTimeout", 1, MAX_EXECUTION_TIMEOUT)):
        raise TemplateFault("DurableConfig has no ExecutionTimeout. Add one, in seconds.")
    return timeout, function.number("DurableConfig.RetentionPeriodInDays", 1, 90) or DEFAULT_RETENTION_DAYS


def _environment(function: Resource) -> dict[str, str]:
    variables = function.value("Environment.Variables")
    if (given := function.value("Environment")) and "Variables" not in given:
        raise TemplateFault("Environment has no Variables. Put the names and values under that key.")
    environment = {}
    for name, value in section({"Environment.Variables": variables}, "Environment.Variables").items():
        with function.at("Environment.Variables", name):
            if value is None:
                raise TemplateFault('has no value. Write "" for an empty one.')
            if (text := function.stack.references.optional_text(value)) is None:
                continue
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise TemplateFault("cannot name a variable. Use letters, digits and _.")
            if re.search(r"[\0\ud800-\udfff]", text):
                raise TemplateFault("holds a NUL or half a surrogate pair. Remove it.")
            environment[name] = str(text)
    return environment


def _logging(function: Resource) -> dict[str, str]:
    """Lambda hands LoggingConfig to the runtime in these variables."""
    if function.one_of("LoggingConfig.LogFormat", ["Text", "JSON"]) != "JSON":
        return {}
    level = function.one_of("LoggingConfig.ApplicationLogLevel", _LOG_LEVELS)
    return {"AWS_LAMBDA_LOG_FORMAT": "JSON", "AWS_LAMBDA_LOG_LEVEL": level or "INFO"}
