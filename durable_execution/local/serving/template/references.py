"""Evaluates CloudFormation's intrinsic functions on demand, so that what is never asked for cannot fail."""

from __future__ import annotations

import base64
import re
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from durable_execution.local.names import ACCOUNT, REGION
from durable_execution.local.serving.functions import PUBLISHED_VERSION, unqualified_arn

FUNCTION_TYPES = ("AWS::Serverless::Function", "AWS::Lambda::Function")
ALIAS_TYPE = "AWS::Lambda::Alias"

_WORK = 10_000_000  # in characters produced; references can multiply a small template without bound
_WORK_PER_VALUE = 40
_PSEUDO_PARAMETERS: dict[str, Any] = {
    "AWS::AccountId": ACCOUNT,
    "AWS::NoValue": None,
    "AWS::NotificationARNs": [],
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
    "AWS::StackId": f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/local/00000000-0000-0000-0000-000000000000",
    "AWS::StackName": "local",
    "AWS::URLSuffix": "amazonaws.com",
}
_MADE_BY_SAM = re.compile(r"Serverless(RestApi|HttpApi|DeploymentApplication)\w*|\w+(Role|Url|Stage|DeploymentGroup)")

T = TypeVar("T")
show = reprlib.Repr()
show.maxstring, show.maxlevel = 80, 2


class Fault(Exception):
    """A cause and its fix. The reader adds the file and the place."""


def is_intrinsic(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and all(key == "Ref" or key.startswith("Fn::") for key in value)


def section(parent: dict[str, Any], key: str) -> dict[str, Any]:
    value = parent.get(key)
    if value is not None and not isinstance(value, dict):
        raise Fault(f"{key} must be a mapping, not {show.repr(value)}. Check its indentation.")
    return value or {}


class References:
    def __init__(self, template: dict[str, Any], overrides: Mapping[str, str]) -> None:
        self._parameters = section(template, "Parameters")
        self._mappings = section(template, "Mappings")
        self._conditions = section(template, "Conditions")
        self._resources = section(template, "Resources")
        self._globals = section(section(template, "Globals"), "Function")
        self._overrides = overrides
        self._known: dict[str, Any] = {}
        self._underway: list[str] = []
        self._work = 0
        for name, value in overrides.items():
            if name not in self._parameters:
                raise Fault(f"there is no parameter {show.repr(name)}. Use one of {show.repr(list(self._parameters))}.")
            declared = section(self._parameters, name)
            allowed = declared.get("AllowedValues")
            if isinstance(allowed, list) and not _is_list(declared) and value not in map(_scalar, allowed):
                raise Fault(f"the parameter {name} cannot be {show.repr(value)}. Use one of {show.repr(allowed)}.")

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
                raise Fault(f"{show.repr(name)} cannot name a function. Use up to 64 letters, digits, - and _.")
            return name or logical_id

        return self._once(f"the name of {logical_id}", find)

    def target(self, logical_id: str) -> str:
        """The name of the function that an alias or a version belongs to."""
        given = self._once(f"the function of {logical_id}", lambda: self.text(self.setting(logical_id, "FunctionName")))
        return given.split("function:", 1)[-1].partition(":")[0]

    def condition(self, name: Any) -> bool:
        if not isinstance(name, str) or name not in self._conditions:
            raise Fault(f"there is no condition {show.repr(name)}. Declare it under Conditions.")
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
        raise Fault(f"expected text, but found {show.repr(result)}. Write one value, or quote it.")

    def text(self, value: Any) -> str:
        if (result := self.optional_text(value)) is None:
            raise Fault("a value is missing. Add it.")
        return result

    def _list(self, value: Any) -> list[Any]:
        result = self.choose(value)
        if not isinstance(result, list):
            raise Fault(f"expected a list, but found {show.repr(result)}. Write [first, second].")
        return result

    def _evaluate(self, value: Any) -> Any:
        result = _scalar(self._call(value) if is_intrinsic(value) else value)
        self._spend(_WORK_PER_VALUE + (len(result) if isinstance(result, str | list) else 0))
        return result

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _WORK:
            raise Fault("the template's values expand to more than 10 MB. Nest fewer references.")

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
                return self.text(text).split(separator)
            case {"Fn::Select": [index, items]}:
                position, choices = self.text(index), self._list(items)
                if not re.fullmatch("[0-9]{1,9}", position) or int(position) >= len(choices):
                    raise Fault(f"Fn::Select has no item {show.repr(position)} in {show.repr(choices)}. Count from 0.")
                return self._evaluate(choices[int(position)])
            case {"Fn::FindInMap": [name, first, second]}:
                return self._find_in_map([name, first, second], None)
            case {"Fn::FindInMap": [name, first, second, {"DefaultValue": default}]}:
                return self._find_in_map([name, first, second], default)
            case {"Fn::If": [_, _, _]}:
                return self.choose(call)
            case {"Fn::Base64": text}:
                return base64.b64encode(self.text(text).encode(errors="replace")).decode()
            case {"Fn::ImportValue": name}:  # like any other resource that does not exist locally
                return self.text(name)
        raise Fault(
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
            raise Fault(f"Mappings has no entry {show.repr(keys)}. Add it, or correct the keys.")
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
            raise Fault(f"{show.repr(test)} is not a condition. Use Equals, Not, And, Or or Condition.")
        return bool(literal == "true")

    def _reference(self, name: str) -> Any:
        """`Name` as in Ref, or `Name.Attribute` as in GetAtt."""
        if name in _PSEUDO_PARAMETERS:
            return _PSEUDO_PARAMETERS[name]
        if name in self._parameters:
            return self._parameter(name)
        logical_id, _, attribute = name.partition(".")
        if logical_id not in self._resources:
            if _MADE_BY_SAM.fullmatch(logical_id):
                return logical_id
            raise Fault(f"{show.repr(name)} is neither a parameter nor a resource. Correct the name, or declare it.")
        kind = section(self._resources, logical_id).get("Type")
        if kind in FUNCTION_TYPES:
            return self._function_attribute(logical_id, attribute)
        if kind == ALIAS_TYPE:
            alias = self._once(f"the name of {logical_id}", lambda: self.text(self.setting(logical_id, "Name")))
            return f"{unqualified_arn(self.target(logical_id))}:{alias}"
        if kind == "AWS::Lambda::Version":
            arn = f"{unqualified_arn(self.target(logical_id))}:{PUBLISHED_VERSION}"
            return PUBLISHED_VERSION if attribute == "Version" else arn
        return logical_id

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
                given = self.setting(logical_id, "AutoPublishAlias")
                if alias := self._once(f"the alias of {logical_id}", lambda: self.optional_text(given)):
                    return f"{unqualified_arn(name)}:{alias}"
                raise Fault(f"{logical_id} has no alias. Give it an AutoPublishAlias.")
        raise Fault(f"{logical_id} has no attribute {show.repr(attribute)}. Use Arn, Alias or Version.")

    def _parameter(self, name: str) -> Any:
        declared = section(self._parameters, name)
        value = _scalar(self._overrides.get(name, declared.get("Default")))
        if not isinstance(value, str):
            raise Fault(f"the parameter {name} has no value. Give it a Default that is text, or pass a value for it.")
        return [item.strip() for item in value.split(",")] if _is_list(declared) else value

    def _once(self, what: str, find: Callable[[], T]) -> T:
        if what in self._underway:
            cycle = " needs ".join([*self._underway[self._underway.index(what) :], what])
            raise Fault(f"{cycle}. Break the cycle.")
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
    """SAM's rule for Globals: mappings merge, and anything else is replaced. No list that it would join is read."""
    if not all(isinstance(value, dict) and not is_intrinsic(value) for value in (inherited, own)):
        return own
    return inherited | {key: _merge(inherited.get(key), value) for key, value in own.items()}
