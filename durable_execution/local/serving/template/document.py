"""Turns a YAML or JSON template into dicts, lists, None and text: to CloudFormation, every scalar is text."""

import json
import reprlib
from pathlib import Path
from typing import Any

import yaml

from durable_execution.local.serving.functions import ConfigError

TEMPLATE_BYTES = 1024 * 1024  # CloudFormation's own limit
MAX_VALUES = 100_000
"""With every YAML alias expanded."""
MAX_DEPTH = 64

_REPEATED = "\0repeated"
"""The key under which a mapping notes that another was written twice."""
_STANDARD = "tag:yaml.org,2002:"


def read_document(path: Path) -> Any:
    """A key that is repeated inside a resource is left for `repetition` to find, as it spoils only that resource."""
    document = _read(path)
    outline = document
    if isinstance(document, dict) and isinstance(resources := document.get("Resources"), dict):
        outline = document | {"Resources": {_REPEATED: resources.get(_REPEATED)}}
    if fault := repetition(outline):
        raise ConfigError(f"{path}: {fault}")
    return document


def repetition(value: Any) -> str | None:
    """The cause and the fix, if a key is written twice anywhere in this part of a document."""
    pending = [value]
    for each in pending:
        if isinstance(each, dict) and each.get(_REPEATED):
            return f"{each[_REPEATED]}. Remove one."
        if isinstance(each, dict | list):
            pending.extend(each.values() if isinstance(each, dict) else each)
    return None


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(TEMPLATE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Give the path of a template, or of cdk.out.") from None
    if len(data) > TEMPLATE_BYTES:
        raise ConfigError(f"{path}: larger than CloudFormation's limit of 1 MB. Split the template.")
    try:
        return _parse(data, only_json=path.suffix.lower() == ".json")
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}, line {error.lineno}: {error.msg}. Correct the JSON there.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        start = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        problem = f"{error.context}{start}, {error.problem}" if error.context else error.problem
        raise ConfigError(f"{path}, line {mark.line + 1 if mark else 1}: {problem}. Correct the YAML there.") from None
    except (yaml.reader.ReaderError, UnicodeError):
        raise ConfigError(f"{path}: has bytes that are not text. Save it as UTF-8, without control codes.") from None
    except RecursionError:
        raise ConfigError(f"{path}: nested too deeply. Flatten it.") from None
    except (ValueError, OverflowError) as error:
        raise ConfigError(f"{path}: {error}. Correct the template.") from None


def _parse(data: bytes, *, only_json: bool) -> Any:
    # JSON goes first, as in SAM: PyYAML refuses its tabs and misreads its surrogate pairs.
    try:
        return json.loads(data, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_json_object)
    except (json.JSONDecodeError, UnicodeError):
        if only_json:
            raise
    return yaml.load(data, _Loader)


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            result[_REPEATED] = f"the key {reprlib.repr(key)} appears twice in one object"
        result[key] = value
    return result


class _Loader(yaml.SafeLoader):
    """Not the C loader, which overflows the stack on deep nesting."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._values = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        values_before = self._values
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _fault(f"nested more than {MAX_DEPTH} deep", event)
        node = super().compose_node(parent, index)
        assert node is not None
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._values += 1
            self._sizes[node] = self._values - values_before
            if isinstance(node, yaml.MappingNode):
                _check_keys(node)
        elif node in self._sizes:
            self._values += self._sizes[node]
        else:
            raise _fault("an alias is inside its own anchor", event)
        if self._values > MAX_VALUES:
            raise _fault(f"more than {MAX_VALUES:,} values once aliases are expanded", event)
        return node


def _check_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in list(mapping.value):
        if not isinstance(key, yaml.ScalarNode) or key.tag.startswith("!"):
            raise _fault("a key must be plain text (quote a value that starts with '{{')", key)
        if key.tag == _STANDARD + "merge":
            continue
        if key.value in seen:
            fault = f"the key {reprlib.repr(key.value)} appears twice, again on line {key.start_mark.line + 1}"
            mapping.value.append(tuple(yaml.ScalarNode(_STANDARD + "str", text) for text in (_REPEATED, fault)))
        seen.add(key.value)
        if key.tag == _STANDARD + "null":
            key.tag = _STANDARD + "str"


def _fault(problem: str, where: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)


def _intrinsic(loader: _Loader, name: str, node: yaml.Node) -> dict[str, Any]:
    key = name if name in ("Ref", "Condition") else f"Fn::{name}"
    if isinstance(node, yaml.SequenceNode):
        return {key: loader.construct_sequence(node)}
    if isinstance(node, yaml.MappingNode):
        return {key: loader.construct_mapping(node)}
    return {key: node.value}


def _as_written(loader: _Loader, node: yaml.ScalarNode) -> str:
    return str(loader.construct_scalar(node))


def _boolean(loader: _Loader, node: yaml.ScalarNode) -> str:
    text = _as_written(loader, node)
    return str(loader.bool_values[text.lower()]).lower() if text.lower() in loader.bool_values else text


_Loader.add_multi_constructor("!", _intrinsic)
_Loader.add_constructor(_STANDARD + "bool", _boolean)
for _tag in ("int", "float", "timestamp", "value", "binary"):  # so that 1.10 and 0123 stay as written
    _Loader.add_constructor(_STANDARD + _tag, _as_written)
