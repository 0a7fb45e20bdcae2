"""One template, with its links to the stacks around it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from durable_execution.local.names import ACCOUNT, REGION
from durable_execution.local.serving.template.assets import Assets
from durable_execution.local.serving.template.faults import TemplateFault, Undeployable, Unusable, section, show
from durable_execution.local.serving.template.references import Absent, References
from durable_execution.local.serving.template.resources import Resource, check_globals

if TYPE_CHECKING:
    from durable_execution.local.serving.template.tree import Tree


class Stack:
    def __init__(self, tree: Tree, path: Path, parent: Resource | None = None, prefix: str = "") -> None:
        self.tree = tree
        self.path = path
        self.assets = Assets(path.parent)
        self._parent = parent
        self._prefix = prefix
        self._files: list[Path] = [*(parent.stack._files if parent else []), path.resolve()]
        self._nested: dict[str, Stack | Unusable] = {}
        self.name = "local" + (f"-{_shorten(self._prefix[:-1], 24)}" if prefix else "")
        template = tree.read(path)
        with self.at():
            if not isinstance(template, dict) or not section(template, "Resources"):
                raise TemplateFault("has no Resources. Give the path of a SAM template.")
            self._template: dict[str, Any] = template
            self.resources: dict[str, Any] = template["Resources"]
            self.references = References(template, self, tree.spend)
        with self.at("Globals"):
            check_globals(section(template, "Globals"))

    @contextmanager
    def at(self, *place: str) -> Iterator[None]:
        where = f"{self.path}: {'.'.join(place)[:200]}" if place else self.path
        try:
            yield
        except TemplateFault as fault:
            raise Unusable(f"{where}: {fault}") from None
        except RecursionError:
            raise Unusable(f"{where}: references are nested too deeply or form a cycle. Simplify them.") from None

    def of_type(self, types: tuple[str, ...]) -> list[Resource]:
        return [resource for resource in (Resource(self, key) for key in self.resources) if resource.kind in types]

    def label(self, logical_id: str) -> str:
        """Tells a resource from those of other stacks."""
        return self._prefix + logical_id

    def nested(self, logical_id: str) -> Stack | Unusable:
        """The stack of a resource, or why there is none."""
        if logical_id not in self._nested:
            self._nested[logical_id] = Unusable("its location depends on the stack itself")
            try:
                self._nested[logical_id] = self._open(Resource(self, logical_id))
            except Unusable as reason:
                self._nested[logical_id] = reason
        return self._nested[logical_id]

    def default_name(self, logical_id: str) -> str:
        if not self._prefix or self.tree.wanted_names[logical_id] <= 1:
            return logical_id
        return _shorten(self.label(logical_id), 64)

    def layer_arn(self, logical_id: str) -> str:
        arn = f"arn:aws:lambda:{REGION}:{ACCOUNT}:layer:{self.label(logical_id)}:1"
        self.tree.layers[arn] = Resource(self, logical_id)
        return arn

    def passed(self, parameter: str) -> str | None:
        if self._parent is None:
            return None
        outer = self._parent.stack.references
        value = outer.choose(_passed_by(self._parent).get(parameter))
        return ",".join(map(outer.text, value)) if isinstance(value, list) else outer.optional_text(value)

    def how_to_pass(self, parameter: str) -> str:
        if self._parent is None:
            return f"Give --parameter {parameter}=VALUE"
        return f"Set it in the Parameters of {self._parent.label}"

    def exported(self) -> Iterator[tuple[str, Any]]:
        outputs = self._template.get("Outputs")
        for output in outputs.values() if isinstance(outputs, dict) else ():
            match output:
                case {"Export": {"Name": name}, "Value": value}:
                    with suppress(TemplateFault):  # nobody may want this one
                        if "Condition" not in output or self.references.condition(output["Condition"]):
                            yield self.references.text(name), value

    def imported(self, name: str) -> str:
        if name in self.tree.exports:
            stack, written = self.tree.exports[name]
            try:
                if not isinstance(value := stack.references.text(written), Absent):
                    return value
            except TemplateFault as fault:
                self.tree.note(f"The export {name} is given as its name: {fault}")
        return Absent(name)

    def output(self, logical_id: str, name: str) -> str:
        if not isinstance(stack := self.nested(logical_id), Stack):
            return Absent(logical_id)
        outputs = section(stack._template, "Outputs")
        if name not in outputs:
            raise Undeployable(f"{logical_id} has no output {show.repr(name)}. Use one of {show.repr(list(outputs))}.")
        try:
            return stack.references.text(section(outputs, name).get("Value"))
        except Undeployable:
            raise
        except TemplateFault as fault:
            # A stack of networks or tables often needs values that only a deployment has.
            self.tree.note(f"The output {name} of {self.label(logical_id)} is given as '{logical_id}': {fault}")
            return Absent(logical_id)

    def _open(self, resource: Resource) -> Stack:
        resource.require_usable()
        key = "Location" if resource.kind == "AWS::Serverless::Application" else "TemplateURL"
        if (path := resource.local_path(key)) is None:
            raise Unusable(f"its template is not a local file. Set {key} to the path of a copy.")
        with resource.at():
            if path.resolve() in self._files:
                raise TemplateFault(f"{path.name} is nested in itself. Break the cycle.")
            stack = Stack(self.tree, path, resource, f"{resource.label}-")
            for name in sorted(_passed_by(resource).keys() - section(stack._template, "Parameters").keys()):
                self.tree.note(f"{resource.label} is passed {name}, which {path} does not declare. Check the name.")
        return stack


def _passed_by(resource: Resource) -> dict[str, Any]:
    references = resource.stack.references
    given = references.choose(references.setting(resource.logical_id, "Parameters"))
    return section({"Parameters": given}, "Parameters")


def _shorten(name: str, length: int) -> str:
    if len(name) <= length:
        return name
    return f"{name[: length - 9]}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
