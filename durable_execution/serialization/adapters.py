"""Reads and writes a declared type with pydantic. Importing this module imports pydantic."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NewType

from pydantic import ConfigDict, PydanticSchemaGenerationError, TypeAdapter, ValidationError
from pydantic_core import SchemaSerializer, SchemaValidator, core_schema

from durable_execution.errors import StepError
from durable_execution.serialization import plain, records, tagged
from durable_execution.serialization.faults import Fault, clip, safe_str
from durable_execution.serialization.json_text import dump
from durable_execution.serialization.shapes import mismatch

_LISTED_ERRORS = 10


class Adapter:
    """Raises at construction if pydantic cannot handle the type."""

    def __init__(self, declared: Any) -> None:
        self._class = declared if isinstance(declared, type) and _is_record(declared) else None
        schema = _rewrite(_schema(declared), _adapt)
        self._validator = SchemaValidator(schema)
        self._serializer = SchemaSerializer(schema)
        self._has_sets = _has_sets(schema)

    def write_stored(self, value: Any) -> str:
        """pydantic's JSON where that gives the same value back, and otherwise the typed encoding."""
        text = self._dump(value, round_trip=True)
        if text is not None and not self._gives_back(value, text):
            text = None
        if text is None:
            self._check(value)
            return _marked(value)
        if self._has_sets:  # pydantic writes them in hash order, which differs between processes
            with suppress(Fault):
                return _marked(value)
        return text

    def read_stored(self, text: str) -> Any:
        if tagged.MARK not in text:
            return self.read_external(text)
        value = tagged.read(text)
        self._check(value)
        return value

    def write_external(self, value: Any) -> str:
        self._check(value)
        return self._dump(value, round_trip=False) or plain.write(value)

    def read_external(self, text: str) -> Any:
        try:
            return self._validator.validate_json(text)
        except ValidationError as error:
            raise _fault(error) from error

    def _check(self, value: Any) -> None:
        if self._class is not None:  # validating an instance would run the model's validators on it again
            if not isinstance(value, self._class):
                raise mismatch(self._class, value)
            return
        try:
            self._validator.validate_python(value, strict=True)
        except ValidationError as error:
            raise _fault(error) from error

    def _dump(self, value: Any, *, round_trip: bool) -> str | None:
        """None if pydantic has no JSON for some part, such as bytes that are not text."""
        try:
            return self._serializer.to_json(value, by_alias=True, round_trip=round_trip, warnings="error").decode()
        except Exception as error:
            self._check(value)  # its message is the better one
            try:
                self._serializer.to_json(value, by_alias=True, round_trip=round_trip, warnings=False)
            except Exception:
                return None
            # Only a warning stood in the way: a field holds something other than its declared type.
            raise Fault(clip(" ".join(safe_str(error).split()), 500)) from error

    def _gives_back(self, value: Any, text: str) -> bool:
        try:
            return tagged.MARK not in text and records.survived(value, self._validator.validate_json(text))
        except Exception:
            return False


def _is_record(cls: type) -> bool:
    return records.is_model(cls) or records.is_dataclass(cls)


def _marked(value: Any) -> str:
    """The typed encoding, with at least one tag, by which `read_stored` tells it from pydantic's JSON."""
    tree = tagged.tag(value, 0, None)
    text = dump(tree)
    return text if tagged.MARK in text else dump({tagged.TAG: "value", "v": tree})


def _schema(declared: Any) -> Any:
    try:
        return dict(TypeAdapter(declared).core_schema)
    except PydanticSchemaGenerationError:
        # Perhaps it only holds exceptions. A dataclass takes no config unless it is wrapped.
        wrapped = NewType("wrapped", declared)  # type: ignore[valid-newtype]
        return dict(TypeAdapter(wrapped, config=ConfigDict(arbitrary_types_allowed=True)).core_schema)


def _adapt(node: dict[str, Any]) -> Any:
    kind = node.get("type")
    if kind == "is-instance" and isinstance(node["cls"], type) and issubclass(node["cls"], BaseException):
        return _exception_schema(node)
    if kind == "generator":  # Iterable[T], which pydantic would hand over as an iterator, unchecked and good for once
        return node | {"type": "list", "strict": False}
    return node


def _exception_schema(instance: Any) -> Any:
    text = core_schema.typed_dict_field(core_schema.str_schema())
    summary = core_schema.typed_dict_schema({"type": text, "message": text})
    return core_schema.json_or_python_schema(
        json_schema=core_schema.no_info_after_validator_function(
            lambda fields: StepError(fields["message"], error_type=fields["type"]), summary
        ),
        python_schema=instance,
        serialization=core_schema.plain_serializer_function_ser_schema(_summarize),
    )


def _summarize(value: Any) -> Any:
    if not isinstance(value, BaseException):  # so that a union tries its next member
        raise TypeError(f"expected an exception, got {type(value).__name__}")
    return plain.summarize(value)


def _is_user_data(node: dict[str, Any], key: str) -> bool:
    return isinstance(node.get("type"), str) and key in ("default", "metadata", "expected", "members")


def _rewrite(node: Any, change: Callable[[dict[str, Any]], Any]) -> Any:
    if type(node) is list:
        return [_rewrite(item, change) for item in node]
    if type(node) is dict:
        return change({key: item if _is_user_data(node, key) else _rewrite(item, change) for key, item in node.items()})
    return node


def _has_sets(schema: Any) -> bool:
    nodes: list[dict[str, Any]] = []
    _rewrite(schema, nodes.append)
    return any(node.get("type") in ("set", "frozenset") for node in nodes)


def _fault(error: ValidationError) -> Fault:
    # Without the inputs: the message goes into logs and history.
    details = error.errors(include_url=False, include_context=False, include_input=False)
    if any(line["type"] == "needs_python_object" for line in details):
        return Fault("it has a part that JSON cannot express", "Declare a type that pydantic can read.")
    lines = [
        f"{clip('.'.join(map(str, line['loc'])), 100)}: {line['msg']}" if line["loc"] else line["msg"]
        for line in details[:_LISTED_ERRORS]
    ]
    if error.error_count() > len(lines):
        lines.append(f"and {error.error_count() - len(lines)} more")
    return Fault("; ".join(clip(line, 300) for line in lines))
