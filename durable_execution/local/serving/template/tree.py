"""All the stacks that are served together, and what they share."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from durable_execution.local.serving.functions import ConfigError
from durable_execution.local.serving.template.assets import cdk_templates
from durable_execution.local.serving.template.document import read_document
from durable_execution.local.serving.template.faults import Unusable
from durable_execution.local.serving.template.references import FUNCTION_TYPES, STACK_TYPES
from durable_execution.local.serving.template.resources import Resource
from durable_execution.local.serving.template.stacks import Stack

MAX_STACKS = 200
MAX_WORK = 10_000_000
"""In characters produced. References can multiply a small template without bound."""


class Tree:
    def __init__(self, path: Path, parameters: Mapping[str, str], note: Callable[[str], None]) -> None:
        self.note = note
        self.layers: dict[str, Resource] = {}
        """By the ARN that a reference gave, as an ARN is all that passes from one stack to another."""
        self._path = path
        self._documents: dict[Path, Any] = {}
        self._stacks = 0
        self._work = 0
        self.unread: list[tuple[str, Unusable]] = []
        """The top-level stacks of a CDK app that could not be read."""
        if templates := cdk_templates(path):
            self._roots = self._open_all(templates, self.unread)
        else:
            self._roots = [Stack(self, path)]
        unknown = {name for name in parameters if not any(root.references.declares(name) for root in self._roots)}
        for root in self._roots:
            with root.at():
                own = (name for name in parameters if name in unknown or root.references.declares(name))
                root.references.override({name: parameters[name] for name in own})

    def read(self, path: Path) -> Any:
        self._stacks += 1
        if self._stacks > MAX_STACKS:
            raise Unusable(f"{self._path}: has more than {MAX_STACKS} stacks. Serve one of the nested templates.")
        if (key := path.resolve()) not in self._documents:
            try:
                self._documents[key] = read_document(path)
            except ConfigError as error:
                raise Unusable(str(error)) from None
        return self._documents[key]

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise ConfigError(f"{self._path}: its values expand to more than 10 MB. Nest fewer references.")

    @cached_property
    def stacks(self) -> list[Stack]:
        """Those that could be read, outer ones first."""
        return _with_nested(self._roots)

    @cached_property
    def exports(self) -> dict[str, tuple[Stack, Any]]:
        """Each value, unevaluated. The other stacks of a CDK app count too, as they often hold its layers."""
        others = [path for path in cdk_templates(self._path.parent) if path.name != self._path.name]
        return {
            name: (stack, value)
            for stack in [*self._open_all(others, []), *self.stacks]
            for name, value in stack.exported()
        }

    def _open_all(self, templates: list[Path], unread: list[tuple[str, Unusable]]) -> list[Stack]:
        stacks = []
        for path in templates:
            name = path.name.removesuffix(".template.json")
            try:
                stacks.append(Stack(self, path, prefix=f"{name}-"))
            except Unusable as reason:
                unread.append((name, reason))
        return stacks

    @cached_property
    def wanted_names(self) -> Counter[str]:
        """How many functions would have each name, as far as that is plain without evaluating anything."""
        names: Counter[str] = Counter()
        for stack in self.stacks:
            for function in stack.of_type(FUNCTION_TYPES):
                properties = stack.resources[function.logical_id].get("Properties")
                name = properties.get("FunctionName") if isinstance(properties, dict) else None
                names[name if isinstance(name, str) else function.logical_id] += 1
        return names


def _with_nested(roots: list[Stack]) -> list[Stack]:
    stacks = list(roots)
    for stack in stacks:
        nested = (stack.nested(resource.logical_id) for resource in stack.of_type(STACK_TYPES))
        stacks.extend(each for each in nested if isinstance(each, Stack))
    return stacks
