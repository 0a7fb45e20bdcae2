"""Variants of a declared type's pydantic schema, each without some of what validation does. Imports pydantic."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from pydantic_core import core_schema

from durable_execution.serialization import records
from durable_execution.serialization.hidden import Undrawn
from durable_execution.serialization.purity import is_pure

Node = dict[str, Any]

_RECORDS = ("model", "dataclass")
_FUNCTIONS = ("function-before", "function-after", "function-wrap", "function-plain")
_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "max_digits", "decimal_places")
_JUDGEMENTS = (*_BOUNDS, "pattern", "now_op", "validate_default", "strip_whitespace", "to_lower", "to_upper")
# pydantic's functions that check a bound which the schema has no key for.
_BOUND_CHECKS = ("greater_than", "less_than", *(f"{bound}_validator" for bound in _BOUNDS))
# pydantic's modules whose functions only call one of the user's.
_GO_BETWEENS = ("pydantic._internal._decorators_v1", "pydantic._internal._known_annotated_metadata")
# These call keys required that AWS leaves out of its replies.
_AWS_STUBS = ("mypy_boto3_", "types_boto3_", "types_aiobotocore_")


class ReadsTheWorld(Exception):
    """Raised by the probe where validation would draw a default, or call something that is not known to be pure."""


def rewrite(node: Any, change: Callable[[Node], Any]) -> Any:
    """A copy in which `change` has replaced each node, the inner ones first."""
    if type(node) is list or type(node) is tuple:
        return type(node)(rewrite(item, change) for item in node)
    if type(node) is not dict:
        return node
    if not isinstance(node.get("type"), str):  # a table of fields or of choices
        return {key: rewrite(item, change) for key, item in node.items()}
    kept = ("default", "metadata", "expected", "members", "serialization", "function", "config")
    return change({key: item if key in kept else rewrite(item, change) for key, item in node.items()})


class Traits:
    """What a schema holds, at any depth."""

    def __init__(self, schema: Node) -> None:
        nodes: list[Node] = []
        rewrite(schema, lambda node: nodes.append(node) or node)  # type: ignore[func-returns-value]
        self.sets = any(node["type"] in ("set", "frozenset") for node in nodes)
        self.records = any(node["type"] in _RECORDS for node in nodes)
        self.stubs = any(map(_is_aws_stub, nodes))
        self.generic_union = any(node["type"] == "union" for node in nodes) and any(
            node["type"] == "model" and records.generic_origin(node["cls"]) is not node["cls"] for node in nodes
        )
        self.hooks = any(_is_hook(node) or "now_op" in node or _has_initialiser(node) for node in nodes)
        self.factories = any("default_factory" in node for node in nodes)
        self.fields = {"root", "data"}  # a root model's, and that of a validator's `info`
        for node in nodes:
            if node["type"] == "model-fields":
                self.fields.update(node["fields"])
            elif node["type"] == "dataclass-field":
                self.fields.add(node["name"])


def for_rebuilding(schema: Node, *, converters: bool) -> Any:
    """Converts JSON to the type, and judges nothing. Its context is a list, which gets each record that is built.

    `converters` keeps the functions that an annotation brings, which a class with no stored form may be made by.
    """

    def change(node: Node) -> Any:
        if _is_hook(node) and not (converters and _may_convert(node)):
            return _in_place_of(node, node.get("schema") or core_schema.any_schema())
        if node["type"] in _RECORDS:
            config = node.get("config", {})
            kept = {key: item for key, item in config.items() if not key.startswith(("str_", "validate_default"))}
            return _without_initialiser(node | {"config": kept})
        if node["type"] in ("model-field", "dataclass-field") and (factory := node["schema"].get("default_factory")):
            undrawn = Undrawn(factory, node["schema"].get("default_factory_takes_data", False))
            if undrawn.takes_data or not is_pure(factory):
                return node | {"schema": _with_factory(node["schema"], lambda: undrawn)}
        return _without_judgements(node)

    return rewrite(schema, change)


def for_checking(schema: Node, *, judging: bool) -> Any:
    """Checks a Python value. A record has been validated as it was made, so only its class is looked at."""

    def change(node: Node) -> Any:
        if node["type"] in _RECORDS:
            return _in_place_of(node, core_schema.is_instance_schema(records.generic_origin(node["cls"])))
        if _is_aws_stub(node):
            return _in_place_of(node, core_schema.dict_schema())
        if _is_hook(node) and (not judging or _is_model_validator(node)):
            return _in_place_of(node, node.get("schema") or core_schema.any_schema())
        return node if judging else _without_judgements(node)

    return rewrite(schema, change)


def for_probing(schema: Node, fields: set[str]) -> Any:
    """Validates as usual, up to the first thing that could go another way next time. Its context is a list."""

    def stop(*_: Any) -> NoReturn:
        raise ReadsTheWorld

    def change(node: Node) -> Any:
        if (
            "now_op" in node
            or (_is_hook(node) and not is_pure(node["function"]["function"], fields))
            or (_has_initialiser(node) and not _initialises_purely(node, fields))
        ):
            return _in_place_of(node, core_schema.no_info_plain_validator_function(stop))
        if "default_factory" in node and not is_pure(node["default_factory"], fields):
            return _with_factory(node, stop)
        return _without_initialiser(node) if node["type"] in _RECORDS else node

    return rewrite(schema, change)


def _in_place_of(node: Node, other: Any) -> Any:
    """Other nodes may refer to this one by name."""
    return core_schema.chain_schema([other], ref=node["ref"]) if "ref" in node else other


def _with_factory(node: Node, factory: Callable[[], Any]) -> Node:
    return node | {"default_factory": factory, "default_factory_takes_data": False}


def _without_judgements(node: Node) -> Node:
    return {key: item for key, item in node.items() if key not in _JUDGEMENTS}


def _is_aws_stub(node: Node) -> bool:
    name: str = getattr(node.get("cls"), "__module__", None) or node.get("ref", "")
    return node["type"] == "typed-dict" and name.startswith(_AWS_STUBS)


def _is_hook(node: Node) -> bool:
    """Whether it calls a validator, as opposed to one of pydantic's own conversions."""
    if node["type"] not in _FUNCTIONS:
        return False
    function = node["function"]["function"]
    while isinstance(function, partial):
        function = function.func
    module, name = getattr(function, "__module__", None) or "", getattr(function, "__qualname__", "")
    package = module.partition(".")[0]
    if package == "pydantic":
        return module in _GO_BETWEENS or name.startswith(("PathType.", *_BOUND_CHECKS))
    return package != "durable_execution" and not (isinstance(function, type) and package in sys.stdlib_module_names)


def _may_convert(node: Node) -> bool:
    function = node["function"]["function"]
    owner = getattr(function, "__self__", None)
    is_field_validator = isinstance(owner, type) and hasattr(owner, "__pydantic_decorators__")
    is_pydantics = (getattr(function, "__module__", None) or "").startswith("pydantic.")
    return not (is_field_validator or is_pydantics or _is_model_validator(node))


def _is_model_validator(node: Node) -> bool:
    inner = node
    while "cls" not in inner and ("schema" in inner or inner["type"] == "chain"):
        inner = inner.get("schema") or inner["steps"][0]
    cls = inner.get("cls")
    cls = getattr(cls, "stands_for", cls) if isinstance(cls, type) and issubclass(cls, _Shell) else cls
    if (decorators := getattr(cls, "__pydantic_decorators__", None)) is None:
        return False
    function = node["function"]["function"]
    function = getattr(function, "__func__", function)
    return any(getattr(each.func, "__func__", each.func) is function for each in decorators.model_validators.values())


def _has_initialiser(node: Node) -> bool:
    return node["type"] in _RECORDS and bool(node.get("post_init") or node.get("custom_init"))


def _initialises_purely(node: Node, fields: set[str]) -> bool:
    cls = node["cls"]
    if node["type"] == "dataclass":
        return is_pure(cls.__post_init__, fields)
    private = cls.__private_attributes__
    if node.get("custom_init") or not all(is_pure(each.default_factory or list) for each in private.values()):
        return False
    hook = inspect.unwrap(cls.model_post_init)
    return str(hook.__module__).startswith("pydantic.") or is_pure(hook, fields.union(private))


class _Shell:
    """Filled by pydantic in place of the user's class, for which it would use that class's own validator."""

    __slots__ = ("__dict__", "__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__")


def _without_initialiser(node: Node) -> Any:
    cls, is_model = node["cls"], node["type"] == "model"

    def build(shell: Any, info: Any) -> Any:
        if is_model:
            extra = getattr(shell, "__pydantic_extra__", None)
            value = records.bare_model(cls, vars(shell), shell.__pydantic_fields_set__, extra)
        else:
            value = object.__new__(cls)
            for name, item in vars(shell).items():
                object.__setattr__(value, name, item)
        info.context.append(value)
        return value

    dropped = ("ref", "post_init", "custom_init", "generic_origin", "slots")
    inner = {key: item for key, item in node.items() if key not in dropped}
    inner["cls"] = type(cls.__name__, (_Shell,), {"stands_for": cls})
    return core_schema.with_info_after_validator_function(build, inner, ref=node.get("ref"))
