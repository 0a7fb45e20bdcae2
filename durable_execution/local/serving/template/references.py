"""Evaluates CloudFormation's intrinsic functions on demand, so that what is never asked for cannot fail."""

import base64
import re
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar
from uuid import UUID

from durable_execution.local.names import ACCOUNT, REGION
from durable_execution.local.serving.functions import PUBLISHED_VERSION, unqualified_arn
from durable_execution.local.serving.template import generated
from durable_execution.local.serving.template.faults import TemplateFault, Undeployable, section, show

FUNCTION_TYPES = ("AWS::Serverless::Function", "AWS::Lambda::Function")
ALIAS_TYPE = "AWS::Lambda::Alias"
LAYER_TYPES = ("AWS::Serverless::LayerVersion", "AWS::Lambda::LayerVersion")
STACK_TYPES = ("AWS::Serverless::Application", "AWS::CloudFormation::Stack")

_WORK_PER_VALUE = 40
_PSEUDO_PARAMETERS: dict[str, Any] = {
    "AWS::AccountId": ACCOUNT,
    "AWS::NoValue": None,
    "AWS::NotificationARNs": [],
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
    "AWS::URLSuffix": "amazonaws.com",
}

T = TypeVar("T")


class Absent(str):
    """A logical id, standing for any attribute of a resource that does not exist locally, or for any part of one."""

    __slots__ = ()


class Surroundings(Protocol):
    """What references need to know that is not in their own file."""

    name: str

    def default_name(self, logical_id: str) -> str:
        """The name of a function that has no FunctionName."""

    def layer_arn(self, logical_id: str) -> str:
        """The value of a reference to a layer."""

    def passed(self, parameter: str) -> str | None:
        """What the parent stack gives for a parameter."""

    def how_to_pass(self, parameter: str) -> str:
        """The start of a sentence that tells the user how to give it a value."""

    def imported(self, name: str) -> str:
        """What another stack exports."""

    def output(self, logical_id: str, name: str) -> str:
        """An output of a nested stack."""


def is_intrinsic(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and all(key == "Ref" or key.startswith("Fn::") for key in value)


class References:
    def __init__(self, template: dict[str, Any], stack: Surroundings, spend: Callable[[int], None]) -> None:
        self._parameters = section(template, "Parameters")
        self._mappings = section(template, "Mappings")
        self._conditions = section(template, "Conditions")
        self._resources = section(template, "Resources")
        self._globals = section(section(template, "Globals"), "Function")
        self._stack = stack
        self._spend = spend
        self._overrides: Mapping[str, str] = {}
        self._known: dict[str, Any] = {}
        self._underway: list[str] = []

    def declares(self, parameter: str) -> bool:
        return parameter in self._parameters

    def override(self, overrides: Mapping[str, str]) -> None:
        self._overrides = overrides
        for name, value in overrides.items():
            if name not in self._parameters:
                raise TemplateFault(
                    f"there is no parameter {show.repr(name)}. Use one of {show.repr(list(self._parameters))}."
                )
            declared = section(self._parameters, name)
            allowed = declared.get("AllowedValues")
            if isinstance(allowed, list) and not _is_list(declared) and value not in map(_scalar, allowed):
                raise TemplateFault(
                    f"the parameter {name} cannot be {show.repr(value)}. Use one of {show.repr(allowed)}."
                )

    def setting(self, logical_id: str, key: str) -> Any:
        """A resource's property, merged with Globals but not evaluated."""
        resource = self._resources[logical_id]
        properties = section(resource, "Properties")
        inherited = self._globals.get(key) if resource["Type"] == "AWS::Serverless::Function" else None
        return _merge(inherited, properties[key]) if key in properties else inherited

    def function_name(self, logical_id: str) -> str:
        def find() -> str:
            name = self.optional_text(self.setting(logical_id, "FunctionName"))
            if name is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
                raise TemplateFault(f"{show.repr(name)} cannot name a function. Use up to 64 letters, digits, - and _.")
            return name or self._stack.default_name(logical_id)

        return self._once(f"the name of {logical_id}", find)

    def target(self, logical_id: str) -> str:
        """The name of the function that an alias or a version belongs to."""
        given = self._once(f"the function of {logical_id}", lambda: self.text(self.setting(logical_id, "FunctionName")))
        return given.split("function:", 1)[-1].partition(":")[0]

    def condition(self, name: Any) -> bool:
        if not isinstance(name, str) or name not in self._conditions:
            raise TemplateFault(f"there is no condition {show.repr(name)}. Declare it under Conditions.")
        return self._once(f"the condition {name}", lambda: self._test(self._conditions[name]))

    def choose(self, value: Any) -> Any:
        """Settles an outer Fn::If, and leaves the entries of a mapping unevaluated."""
        match value:
            case {"Fn::If": [condition, if_true, if_false]} if len(value) == 1:
                return self.choose(if_true if self.condition(condition) else if_false)
        return self._evaluate(value) if is_intrinsic(value) else value

    def optional_text(self, value: Any) -> str | None:
        result = self._evaluate(value)
        if result is None or isinstance(result, str):
            return result
        raise TemplateFault(f"expected text, but found {show.repr(result)}. Write one value, or quote it.")

    def text(self, value: Any) -> str:
        if (result := self.optional_text(value)) is None:
            raise TemplateFault("a value is missing. Add it.")
        return result

    def _list(self, value: Any) -> list[Any]:
        result = self.choose(value)
        if isinstance(result, Absent):
            return [result]
        if not isinstance(result, list):
            raise TemplateFault(f"expected a list, but found {show.repr(result)}. Write [first, second].")
        return result

    def _evaluate(self, value: Any) -> Any:
        result = _scalar(self._call(value) if is_intrinsic(value) else value)
        self._spend(_WORK_PER_VALUE + (len(result) if isinstance(result, str | list) else 0))
        return result

    def _call(self, call: dict[str, Any]) -> Any:
        match call:
            case {"Ref": str(name)} | {"Fn::GetAtt": str(name)}:
                return self._reference(name)
            case {"Fn::GetAtt": [resource, *attributes]} if attributes:
                return self._reference(".".join(map(self.text, [resource, *attributes])))
            case {"Fn::Sub": str(pattern)}:
                return self._substitute(pattern, {})
            case {"Fn::Sub": [pattern, dict(variables)]}:
                return self._substitute(self.text(pattern), variables)
            case {"Fn::Join": [str(separator), items]}:
                parts = [part for part in map(self.optional_text, self._list(items)) if part is not None]
                self._spend(len(separator) * len(parts))
                return separator.join(parts)
            case {"Fn::Split": [str(separator), text]} if separator:
                whole = self.text(text)
                return [whole] if isinstance(whole, Absent) else whole.split(separator)
            case {"Fn::Select": [index, items]}:
                position, choices = self.text(index), self._list(items)
                if len(choices) == 1 and isinstance(choices[0], Absent):
                    return choices[0]
                if not re.fullmatch("[0-9]{1,9}", position) or int(position) >= len(choices):
                    raise TemplateFault(
                        f"Fn::Select has no item {show.repr(position)} in {show.repr(choices)}. Count from 0."
                    )
                return self._evaluate(choices[int(position)])
            case {"Fn::FindInMap": [name, first, second]}:
                return self._find_in_map([name, first, second], None)
            case {"Fn::FindInMap": [name, first, second, {"DefaultValue": default}]}:
                return self._find_in_map([name, first, second], default)
            case {"Fn::If": [_, _, _]}:
                return self.choose(call)
            case {"Fn::Base64": text}:
                return base64.b64encode(self.text(text).encode(errors="replace")).decode()
            case {"Fn::ImportValue": name}:
                export = self.text(name)
                return self._once(f"the import {export}", lambda: self._stack.imported(export))
            case {"Fn::GetAZs": region}:
                return [f"{self.optional_text(region) or REGION}{zone}" for zone in "abcdef"]
            case {"Fn::Length": items}:
                return str(len(self._list(items)))
        raise TemplateFault(
            f"cannot evaluate {show.repr(call)}. "
            "Check its name and arguments, or use Ref, GetAtt, Sub, Join, Select, Split, FindInMap or If."
        )

    def _substitute(self, pattern: str, variables: dict[str, Any]) -> str:
        def replacement(found: re.Match[str]) -> str:
            name = found[1].strip()
            if name.startswith("!"):
                return "${" + found[1].replace("!", "", 1) + "}"
            return self.text(variables.get(name, {"Ref": name}))

        self._spend(len(pattern))
        return re.sub(r"\$\{([^${}]*)\}", replacement, pattern)

    def _find_in_map(self, path: list[Any], default: Any) -> Any:
        keys = [self.text(key) for key in path]
        found: Any = self._mappings
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        if found is None and default is None:
            raise TemplateFault(f"Mappings has no entry {show.repr(keys)}. Add it, or correct the keys.")
        return self._evaluate(default if found is None else found)

    def _test(self, test: Any) -> bool:
        self._spend(_WORK_PER_VALUE)
        match test:
            case {"Fn::Equals": [left, right]}:
                return bool(self._evaluate(left) == self._evaluate(right))
            case {"Fn::Not": [inner]}:
                return not self._test(inner)
            case {"Fn::And": [*tests]}:
                return all(map(self._test, tests))
            case {"Fn::Or": [*tests]}:
                return any(map(self._test, tests))
            case {"Condition": name}:
                return self.condition(name)
        if (literal := self._evaluate(test)) not in ("true", "false"):
            raise TemplateFault(f"{show.repr(test)} is not a condition. Use Equals, Not, And, Or or Condition.")
        return bool(literal == "true")

    def _reference(self, name: str) -> Any:
        """`Name` as in Ref, or `Name.Attribute` as in GetAtt."""
        if name in _PSEUDO_PARAMETERS:
            return _PSEUDO_PARAMETERS[name]
        if name == "AWS::StackName":
            return self._stack.name
        if name == "AWS::StackId":
            return f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/{self._stack.name}/{UUID(int=0)}"
        if name in self._parameters:
            return self._parameter(name)
        logical_id, _, attribute = name.partition(".")
        if logical_id not in self._resources:
            return self._made_by_sam(logical_id, attribute)
        kind = section(self._resources, logical_id).get("Type")
        if kind in LAYER_TYPES:
            return self._stack.layer_arn(logical_id)
        if kind in STACK_TYPES and attribute.startswith("Outputs."):
            return self._once(name, lambda: self._stack.output(logical_id, attribute.removeprefix("Outputs.")))
        if kind in FUNCTION_TYPES:
            return self._function_attribute(logical_id, attribute)
        if kind == ALIAS_TYPE:
            alias = self._once(f"the name of {logical_id}", lambda: self.text(self.setting(logical_id, "Name")))
            return f"{unqualified_arn(self.target(logical_id))}:{alias}"
        if kind == "AWS::Lambda::Version":
            arn = f"{unqualified_arn(self.target(logical_id))}:{PUBLISHED_VERSION}"
            return PUBLISHED_VERSION if attribute == "Version" else arn
        return Absent(logical_id)

    def _made_by_sam(self, logical_id: str, attribute: str) -> str:
        for owner, kind, suffix in generated.owners(logical_id, self._resources):
            if kind in LAYER_TYPES and generated.is_layer_version(suffix):
                return self._stack.layer_arn(owner)
            if kind in FUNCTION_TYPES and generated.is_version(suffix):
                return self._function_attribute(owner, "Version.Version" if attribute == "Version" else "Version")
            if kind in FUNCTION_TYPES and suffix.startswith("Alias"):
                alias = self._published_alias(owner)
                if alias and suffix == generated.alias_suffix(alias):
                    return self._function_attribute(owner, "Alias")
        if generated.is_other(logical_id, self._resources):
            return Absent(logical_id)
        raise TemplateFault(
            f"{show.repr(logical_id)} is neither a parameter nor a resource. Correct the name, or declare it."
        )

    def _published_alias(self, logical_id: str) -> str | None:
        given = self.setting(logical_id, "AutoPublishAlias")
        return self._once(f"the alias of {logical_id}", lambda: self.optional_text(given))

    def _function_attribute(self, logical_id: str, attribute: str) -> str:
        name = self.function_name(logical_id)
        match attribute:
            case "":
                return name
            case "Arn":
                return unqualified_arn(name)
            case "Version" | "Version.FunctionArn":
                return f"{unqualified_arn(name)}:{PUBLISHED_VERSION}"
            case "Version.Version":
                return PUBLISHED_VERSION
            case "Alias" | "Alias.AliasArn":
                if alias := self._published_alias(logical_id):
                    return f"{unqualified_arn(name)}:{alias}"
                raise TemplateFault(f"{logical_id} has no alias. Give it an AutoPublishAlias.")
            case "DestinationQueue" | "DestinationTopic":
                return Absent(logical_id + attribute)
        raise TemplateFault(f"{logical_id} has no attribute {show.repr(attribute)}. Use Arn, Alias or Version.")

    def _parameter(self, name: str) -> Any:
        declared = section(self._parameters, name)
        passed = self._once(f"the parameter {name}", lambda: self._stack.passed(name))
        value = _scalar(self._overrides.get(name, declared.get("Default")) if passed is None else passed)
        if not isinstance(value, str):
            raise TemplateFault(
                f"the parameter {name} has no value. {self._stack.how_to_pass(name)}, or add a Default."
            )
        if isinstance(value, Absent) or not _is_list(declared):
            return value
        return [item.strip() for item in value.split(",")]

    def _once(self, what: str, find: Callable[[], T]) -> T:
        if what in self._underway:
            cycle = " needs ".join([*self._underway[self._underway.index(what) :], what])
            raise Undeployable(f"{cycle}. Break the cycle.")
        if what not in self._known:
            self._underway.append(what)
            try:
                self._known[what] = find()
            finally:
                self._underway.pop()
        result: T = self._known[what]
        return result


def _is_list(parameter: dict[str, Any]) -> bool:
    kind = parameter.get("Type")
    return isinstance(kind, str) and "List" in kind


def _scalar(value: Any) -> Any:
    """JSON's true and false, as text."""
    return str(value).lower() if isinstance(value, bool) else value


def _merge(inherited: Any, own: Any) -> Any:
    """SAM's rule for Globals: mappings merge, lists are joined, and anything else is replaced."""
    if isinstance(inherited, list) and isinstance(own, list):
        return inherited + own
    if not all(isinstance(value, dict) and not is_intrinsic(value) for value in (inherited, own)):
        return own
    return inherited | {key: _merge(inherited.get(key), value) for key, value in own.items()}
