"""The typed encoding: JSON values stay as they are, and any other becomes {"$t": tag, "v": content}."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable
from enum import Enum, Flag
from math import isfinite
from typing import TYPE_CHECKING, Any

from durable_execution.serialization import hidden, records, scalars
from durable_execution.serialization.classes import find_class, remember
from durable_execution.serialization.error_capture import Capture
from durable_execution.serialization.error_rebuild import rebuild
from durable_execution.serialization.faults import MAX_DEPTH, ValueFault, clip, safe_repr, safe_str, too_deep, v1_fault
from durable_execution.serialization.json_text import TAG, dump, has_surrogate, parse
from durable_execution.serialization.masking import SECRET_FIX, is_secret

if TYPE_CHECKING:
    from durable_execution.serialization.adapters import Adapter

MARK = '"$t":'
"""Text without this holds no tag."""

# Python can be set to refuse decimal integers of more than 640 digits.
_PLAIN_INT_BITS = 2048
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, type] = {"dict": dict, "ordereddict": OrderedDict, "counter": Counter}
_MAPPING_TAGS = {cls: name for name, cls in _MAPPINGS.items()}
_FACTORIES = {cls.__name__: cls for cls in (list, set, dict, int, float, str)}


def write(value: Any) -> str:
    return dump(tag(value, 0, None))


def read(text: str) -> Any:
    tree = parse(text)
    return untag(tree, 0) if MARK in text else tree


def tag(value: Any, depth: int, capture: Capture | None) -> Any:
    """Gives a tree of JSON values. `capture` is set while inside an exception."""
    cls = type(value)
    if cls is str:
        if has_surrogate(value) and len(pieces := scalars.split_surrogate_pairs(value)) > 1:
            return {TAG: "str", "v": pieces}
        return value
    if cls is int:
        return value if value.bit_length() <= _PLAIN_INT_BITS else {TAG: "int", "v": hex(value)}
    if value is None or cls is bool:
        return value
    if cls is float:
        return value if isfinite(value) else {TAG: "float", "v": repr(value)}
    if scalar := scalars.WRITERS.get((cls.__module__, cls.__qualname__)):
        return {TAG: scalar[0], "v": scalar[1](value)}
    if depth >= MAX_DEPTH:
        raise too_deep()
    if cls is dict:
        return _tag_dict(value, depth + 1, capture)
    if cls is list:
        return _tag_items(value, depth + 1, capture)
    return _tag_object(value, depth + 1, capture)


def _tag_object(value: Any, depth: int, capture: Capture | None) -> Any:
    cls = type(value)
    if cls is tuple:
        return {TAG: "tuple", "v": _tag_items(value, depth, capture)}
    if cls is set or cls is frozenset:
        return {TAG: cls.__name__, "v": sorted(_tag_items(value, depth, capture), key=dump)}
    if cls in _MAPPING_TAGS:
        return {TAG: _MAPPING_TAGS[cls], "v": _tag_pairs(value, depth, capture)}
    if cls is defaultdict and value.default_factory in _FACTORIES.values():
        return {TAG: "defaultdict", "c": value.default_factory.__name__, "v": _tag_pairs(value, depth, capture)}
    if isinstance(value, Flag):
        return {TAG: "flag", "c": remember(cls), "v": value.value}
    if isinstance(value, Enum):
        return {TAG: "enum", "c": remember(cls), "v": value._name_}
    if isinstance(value, BaseException):
        return {TAG: "error", "v": (capture or Capture(tag)).record(value, depth)}
    if records.is_namedtuple(cls):
        state = dict(zip(cls._fields, value, strict=True))
        return {TAG: "namedtuple", "c": remember(cls), "v": _tag_fields(state, depth, capture)}
    if records.is_model(cls):
        return _tag_model(value, depth, capture)
    if records.is_dataclass(cls):
        return _tag_dataclass(value, depth, capture)
    if (builtin := scalars.from_numpy(value)) is not value:
        return tag(builtin, depth, capture)
    raise unstorable(cls)


def unstorable(cls: type) -> ValueFault:
    if records.is_v1_model(cls):
        return v1_fault(cls)
    fix = "Use JSON values, a dataclass or a pydantic model, declare a type that pydantic knows, or pass serializer=."
    if is_secret(cls):
        fix = SECRET_FIX
    elif hasattr(cls, "__await__"):
        fix = "Await it first."
    elif hasattr(cls, "__next__"):
        fix = "Collect it into a list first."
    elif base := next((base for base in (str, int, float, bytes, dict, list, tuple, set) if base in cls.__mro__), None):
        fix = f"Convert it to a plain {base.__name__}, or pass serializer=."
    return ValueFault(f"{cls.__qualname__} has no stored form", fix)


def _tag_items(items: Iterable[Any], depth: int, capture: Capture | None) -> list[Any]:
    tree = []
    try:
        for item in items:
            tree.append(tag(item, depth, capture))
    except ValueFault as fault:
        fault.at_item(len(tree))
        raise
    return tree


def _tag_dict(mapping: dict[Any, Any], depth: int, capture: Capture | None) -> dict[str, Any]:
    for key in mapping:
        if type(key) is not str or key == TAG or has_surrogate(key):
            return {TAG: "dict", "v": _tag_pairs(mapping, depth, capture)}
    tree = {}
    try:
        for key, item in mapping.items():
            tree[key] = tag(item, depth, capture)
    except ValueFault as fault:
        fault.at_item(key)
        raise
    return tree


def _tag_pairs(mapping: dict[Any, Any], depth: int, capture: Capture | None) -> list[Any]:
    tree = []
    try:
        for key, item in mapping.items():
            tree.append([tag(key, depth, capture), tag(item, depth, capture)])
    except ValueFault as fault:
        fault.at_item(key)
        raise
    return tree


def _tag_fields(state: dict[str, Any], depth: int, capture: Capture | None) -> dict[str, Any]:
    tree = {}
    try:
        for name, item in state.items():
            tree[name] = tag(item, depth, capture)
    except ValueFault as fault:
        fault.at_field(name)
        raise
    return tree


def _tag_dataclass(value: Any, depth: int, capture: Capture | None) -> dict[str, Any]:
    state = records.dataclass_state(value)
    node: dict[str, Any] = {TAG: "dataclass", "c": remember(type(value))}
    with hidden.writing(value):
        if not hasattr(value, "__post_init__"):  # nothing could set up again what has no stored form
            return node | {"v": _tag_fields(state, depth, capture)}
        kept, lost = hidden.split(value, lambda item: tag(item, depth, capture))
        fields = {name: item for name, item in state.items() if name not in kept and name not in lost}
        node["v"] = _tag_fields(fields, depth, capture) | kept
    return node | {"lost": lost} if lost else node


def _tag_model(model: Any, depth: int, capture: Capture | None) -> dict[str, Any]:
    cls, state = type(model), records.model_state(model)
    node: dict[str, Any] = {TAG: "model", "c": remember(cls)}
    try:
        with hidden.writing(model) as is_referred_to:
            node["v"] = _tag_fields(state, depth, capture)
            if unset := sorted(state.keys() - model.model_fields_set):
                node["unset"] = unset
            kept, lost = hidden.split(model, lambda item: tag(item, depth, capture))
            # Only its model_post_init can give its parts their references to it, and reading "model" runs that.
            if cls.__pydantic_post_init__ and is_referred_to():
                return node
    except ValueFault as fault:
        # Only the model knows how to write such fields as a URL or a path.
        if fault.is_too_deep or (form := _adapter(cls).model_form(model)) is None:
            raise
        return {TAG: form[TAG], "c": node["c"]} | form
    if kept or lost or cls.__pydantic_post_init__:
        node[TAG] = "modelstate"
    return node | {key: part for key, part in (("hidden", kept), ("lost", lost)) if part}


def _adapter(cls: type) -> Adapter:
    from durable_execution.serialization.adapters import model_adapter

    return model_adapter(cls)


def untag(node: Any, depth: int) -> Any:
    cls = type(node)
    if cls is not list and cls is not dict:
        return node
    # Not the writer's bound, which scalar tags and an exception's own record go a little past.
    if depth > MAX_DEPTH + 8:
        raise ValueFault("it is nested too deeply")
    if cls is list:
        return [untag(item, depth + 1) for item in node]
    if TAG not in node:
        return {key: untag(item, depth + 1) for key, item in node.items()}
    try:
        return _untag_object(node, depth + 1)
    except ValueFault:
        raise
    except Exception as error:
        problem = f"{type(error).__name__}: {clip(safe_str(error), 200)}"
        raise ValueFault(f"a value tagged {clip(safe_repr(node[TAG]), 40)} is malformed ({problem})") from error


def _untag_object(node: dict[str, Any], depth: int) -> Any:
    kind, content = node[TAG], node["v"]
    if scalar := scalars.READERS.get(kind):
        return scalar[1](_expect(scalar[0], content))
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind]([untag(item, depth) for item in _expect(list, content)])
    if kind in _MAPPINGS:
        return _MAPPINGS[kind](_untag_pairs(content, depth))
    match kind:
        case "value" | "fact" | "undeclared":
            return untag(content, depth)
        case "typed":  # the rest of it is for a reader that has the declared type
            return content
        case "defaultdict":
            return defaultdict(_FACTORIES[node["c"]], _untag_pairs(content, depth))
        case "enum":
            return _class(node, Enum).__members__[content]
        case "flag":
            return _class(node, Flag)(_expect(int, content))
        case "error":
            return rebuild(content, untag, depth)
        case "namedtuple" if records.is_namedtuple(cls := _class(node, tuple)):
            return records.build_namedtuple(cls, _untag_fields(content, depth))
        case "dataclass" if records.is_dataclass(cls := _class(node, object)):
            return _untag_dataclass(cls, node, depth)
        case "model":
            fields = _untag_fields(content, depth)
            return records.build_model(_model_class(node), fields, node.get("unset", []), post_init=True)
        case "modelstate":
            return _untag_model_state(node, depth)
        case "modeltyped":
            return _adapter(_class(node, records.model_base())).read_typed(node)
        case "modeljson":
            return _class(node, records.model_base()).model_validate_json(_expect(str, content))
        case "namedtuple" | "dataclass":
            raise _not_loaded(node)
        case "s3":
            raise ValueFault("it is a reference to an object in S3", "Read it with the S3Offload that stored it.")
    raise ValueFault(
        f"the tag {clip(safe_repr(kind), 40)} is unknown", "Use the version of this package that wrote it."
    )


def _untag_dataclass(cls: type, node: dict[str, Any], depth: int) -> Any:
    value = records.build_dataclass(cls, _untag_fields(node["v"], depth))
    if missing := hidden.revive(value, _expect(dict, node.get("lost", {}))):
        fault = ValueFault(
            f"{node['lost'][missing[0]]} has no stored form", "Set it in __post_init__, or keep it out of the result."
        )
        fault.at_field(missing[0])
        raise fault
    return value


def _untag_model_state(node: dict[str, Any], depth: int) -> Any:
    fields = _untag_fields(node["v"], depth)
    model = records.build_model(_model_class(node), fields, node.get("unset", []), post_init=False)
    hidden.put(model, _untag_fields(node.get("hidden", {}), depth))
    if missing := hidden.revive(model, _expect(dict, node.get("lost", {}))):
        hidden.warn_of_loss(model, missing)
    hidden.fill_defaults(model)
    return model


def _expect(cls: type, content: Any) -> Any:
    if type(content) is not cls:
        raise TypeError(f"expected {cls.__name__}, got {type(content).__name__}")
    return content


def _untag_pairs(content: Any, depth: int) -> dict[Any, Any]:
    pairs = [_expect(list, pair) for pair in _expect(list, content)]
    return {untag(key, depth): untag(item, depth) for key, item in pairs}


def _untag_fields(content: Any, depth: int) -> dict[str, Any]:
    return {name: untag(item, depth) for name, item in _expect(dict, content).items()}


def _class(node: dict[str, Any], root: type | None) -> type[Any]:
    if root is None or (cls := find_class(_expect(str, node["c"]), root)) is None:
        raise _not_loaded(node)
    return cls


def _model_class(node: dict[str, Any]) -> type[Any]:
    try:
        return _class(node, records.model_base())
    except ValueFault:
        # Page[int] exists only once some code has written that, and replay may have skipped the code.
        return _class(node | {"c": node["c"].partition("[")[0]}, records.model_base())


def _not_loaded(node: dict[str, Any]) -> ValueFault:
    kind = "model" if node[TAG].startswith("model") else node[TAG]
    return ValueFault(
        f"no {kind} named {clip(safe_repr(node['c']), 200)} is loaded",
        "Import or define the class at the top of the handler's module, and keep its name while executions run.",
    )
