"""Reads and writes a declared type with pydantic. Importing this module imports pydantic."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, NewType, NoReturn

from pydantic import ConfigDict, PydanticSchemaGenerationError, TypeAdapter, ValidationError
from pydantic_core import SchemaSerializer, SchemaValidator, core_schema

from durable_execution.errors import StepError
from durable_execution.serialization import hidden, patches, plain, records, schemas, tagged
from durable_execution.serialization.faults import ValueFault, clip, safe_str, v1_fault
from durable_execution.serialization.json_text import TAG, dump, parse
from durable_execution.serialization.shapes import mismatch

_LISTED_ERRORS = 10
# How much of the user's code a reading needs. More than none is only for a class that nothing else can make.
_NO_HOOKS, _CONVERTERS, _ALL_HOOKS = range(3)

Losses = list[tuple[Any, list[str]]]


class Adapter:
    """Raises at construction if pydantic cannot handle the type."""

    def __init__(self, declared: Any) -> None:
        self._class = declared if isinstance(declared, type) and records.is_record(declared) else None
        self._schema = schemas.rewrite(_schema(declared), _adapt)
        self._validator = SchemaValidator(self._schema)
        self._serializer = SchemaSerializer(self._schema)
        self._traits = traits = schemas.Traits(self._schema)
        self._is_simple = not (traits.records or traits.hooks or traits.stubs)
        """Validation only converts, so it can read the value back, and plain JSON needs nothing added."""
        self._rebuilders: dict[int, SchemaValidator] = {}

    # Results, which this package writes and reads.

    def write_stored(self, value: Any) -> str:
        text = self._dump(value, round_trip=True)
        if self._is_simple:
            return self._write_simple(value, text)
        try:
            stored, is_exact = self._write_fact(value, text)
        except ValueFault:
            self._check(value)  # its message is the better one
            raise
        self._check(value, strict=not is_exact)  # last, as a validator may change what it is given
        return stored

    def _write_simple(self, value: Any, text: str | None) -> str:
        if text is None or not self._gives_back(value, text):
            self._check(value)
            try:
                return _marked(value)
            except ValueFault:
                if (form := self._typed(value, text, _NO_HOOKS)) is None:
                    raise
                return dump({TAG: "typed", **form.node})
        if self._traits.sets:  # pydantic writes them in hash order, which differs between processes
            with suppress(ValueFault):
                return _marked(value)
        return text

    def _write_fact(self, value: Any, text: str | None) -> tuple[str, bool]:
        """The text, and whether JSON alone had every part right.

        JSON is preferred, as it names no class. The typed encoding is for what JSON would get wrong.
        """
        form = self._typed(value, text, _NO_HOOKS)
        is_exact = form is not None and not form.replaces
        if form is None or self._traits.sets or not (is_exact or self._traits.hooks):
            try:
                return dump({TAG: "fact", "v": tagged.tag(value, 0, None)}), is_exact
            except ValueFault:
                if (form := form or self._typed_with_hooks(value, text)) is None:
                    raise
        if form.has_losses:
            form = self._without_losses(value, text) or form
        return dump({TAG: "typed", **form.node}), not form.replaces

    def _without_losses(self, value: Any, text: str | None) -> _Form | None:
        """An `__init__`, or the hook of an outer record, may be what sets up an attribute."""
        form = self._typed(value, text, _ALL_HOOKS)
        return None if form is None or form.has_losses else form

    def _typed_with_hooks(self, value: Any, text: str | None) -> _Form | None:
        return self._typed(value, text, _CONVERTERS) or self._typed(value, text, _ALL_HOOKS)

    def _typed(self, value: Any, text: str | None, hooks: int) -> _Form | None:
        """The JSON with the patch that makes the value of it, if there is such a patch."""
        if text is None:
            return None
        try:
            node: dict[str, Any] = {"v": parse(text)}
            comparison, losses = patches.Comparison(), Losses()
            copy = self._rebuild(text, hooks, [])
            if patch := comparison.patch(value, copy):
                node["p"] = patch
                if comparison.loses:
                    patches.apply(copy, patch, losses)
        except Exception:
            return None
        return _Form(node | {"hooks": hooks} if hooks else node, comparison.replaces, bool(losses))

    def model_form(self, model: Any) -> dict[str, Any] | None:
        """For the typed encoding, where a field has no tag."""
        try:
            text = self._dump(model, round_trip=True)
        except ValueFault:
            return None
        if (form := self._typed(model, text, _NO_HOOKS) or self._typed_with_hooks(model, text)) is None:
            return None
        if self._traits.hooks or "p" in form.node:
            return {TAG: "modeltyped", **form.node}
        return {TAG: "modeljson", "v": text}

    def read_stored(self, text: str) -> Any:
        if tagged.MARK not in text:
            return self.read_external(text)
        tree = parse(text)
        kind = tree.get(TAG) if type(tree) is dict else None
        if kind == "typed":
            return self.read_typed(tree)
        value = tagged.untag(tree, 0)
        if kind == "fact":
            self._check_by(self._shape, value)
        elif kind != "undeclared":  # the form of earlier releases, whose workflows saw what validators made of it
            self._check_by(self._validator, value)
        return value

    def read_typed(self, node: dict[str, Any], text: str | None = None) -> Any:
        text = dump(node["v"]) if text is None else text
        built: list[Any] = []
        try:
            value = self._rebuild(text, node.get("hooks", _NO_HOOKS), built)
        except ValidationError:
            # The type has changed since, and its validators may know how to read the old shape.
            value, built = self.read_external(text), []
        losses = Losses()
        value = patches.apply(value, node.get("p", {}), losses)
        for record in built:
            hidden.fill_defaults(record)
        for record, names in losses:
            hidden.warn_of_loss(record, names)
        return value

    def _rebuild(self, text: str, hooks: int, built: list[Any]) -> Any:
        if hooks == _ALL_HOOKS:
            return self._validator.validate_json(text)
        if hooks not in self._rebuilders:
            self._rebuilders[hooks] = SchemaValidator(schemas.for_rebuilding(self._schema, converters=bool(hooks)))
        return self._rebuilders[hooks].validate_json(text, context=built)

    # What others write or read.

    def write_external(self, value: Any) -> str:
        text = self._dump(value, round_trip=False)
        self._check(value)
        return text or plain.write(value)

    def read_external(self, text: str) -> Any:
        try:
            return self._validator.validate_json(text)
        except ValidationError as error:
            raise _fault(error) from error

    def may_vary(self, text: str, *, is_valid: bool) -> bool:
        """Whether validating this text again could give something else."""
        if not (self._traits.hooks or self._traits.factories):
            return False
        try:
            self._probe.validate_json(text, context=[])
        except schemas.ReadsTheWorld:
            return True
        except Exception:
            return is_valid  # the probe went another way, so it has shown nothing
        return False

    def write_reading(self, text: str, value: Any) -> str:
        """What `read_reading` needs, besides the text, to give this value again."""
        if (form := self._typed(value, text, _NO_HOOKS)) is None:
            try:
                return self._write_fact(value, self._dump(value, round_trip=True))[0]
            except ValueFault:
                if (form := self._typed_with_hooks(value, text)) is None:
                    raise
        if form.has_losses:
            form = self._without_losses(value, text) or form
        return dump({TAG: "reading"} | {key: part for key, part in form.node.items() if key != "v"})

    def read_reading(self, text: str, kept: str) -> Any:
        node = parse(kept)
        return self.read_typed(node, text) if node[TAG] == "reading" else self.read_stored(kept)

    @cached_property
    def _probe(self) -> SchemaValidator:
        return SchemaValidator(schemas.for_probing(self._schema, self._traits.fields))

    # Checks.

    @cached_property
    def _judge(self) -> SchemaValidator:
        return SchemaValidator(schemas.for_checking(self._schema, judging=True))

    @cached_property
    def _shape(self) -> SchemaValidator:
        return SchemaValidator(schemas.for_checking(self._schema, judging=False))

    def _check(self, value: Any, *, strict: bool = True) -> None:
        self._check_by(self._judge, value, strict=strict)

    def _check_by(self, validator: SchemaValidator, value: Any, *, strict: bool = True) -> None:
        if self._class is not None:
            if not isinstance(value, records.generic_origin(self._class)):
                raise mismatch(self._class, value)
            return
        try:
            validator.validate_python(value, strict=strict)
        except ValidationError as error:
            raise _fault(error) from error

    def _dump(self, value: Any, *, round_trip: bool) -> str | None:
        """None if pydantic has no JSON for some part, such as bytes that are not text."""
        try:
            return self._serializer.to_json(value, by_alias=True, round_trip=round_trip, warnings="error").decode()
        except Exception as error:
            self._check_by(self._shape, value)  # its message is the better one
            try:
                text = self._serializer.to_json(value, by_alias=True, round_trip=round_trip, warnings=False).decode()
            except Exception:
                return None
            # A union warns of a generic model without its parameter, and AWS's replies stray from their stubs.
            if self._traits.generic_union or self._traits.stubs:
                return text
            # Only a warning stood in the way: a field holds something other than its declared type.
            raise ValueFault(clip(" ".join(safe_str(error).split()), 500)) from error

    def _gives_back(self, value: Any, text: str) -> bool:
        try:
            return tagged.MARK not in text and records.survived(value, self._validator.validate_json(text))
        except Exception:
            return False


class _Form(NamedTuple):
    node: dict[str, Any]
    replaces: bool
    has_losses: bool
    """Whether an attribute with no stored form would not be set up again."""


@lru_cache(256)
def model_adapter(cls: type) -> Adapter:
    return Adapter(cls)


def _marked(value: Any) -> str:
    """The typed encoding, with at least one tag, by which `read_stored` tells it from pydantic's JSON."""
    tree = tagged.tag(value, 0, None)
    text = dump(tree)
    return text if tagged.MARK in text else dump({TAG: "value", "v": tree})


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
    owner = getattr(node["function"]["function"], "__self__", None) if "function" in node else None
    if isinstance(owner, type) and records.is_v1_model(owner):  # pydantic would call it with the wrong arguments
        return core_schema.no_info_plain_validator_function(lambda _: _refuse_v1(owner))
    return node


def _refuse_v1(cls: type) -> NoReturn:
    raise ValueError(v1_fault(cls).problem)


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


def _fault(error: ValidationError) -> ValueFault:
    # Without the inputs: the message goes into logs and history.
    details = error.errors(include_url=False, include_context=False, include_input=False)
    if any(line["type"] == "needs_python_object" for line in details):
        return ValueFault("it has a part that JSON cannot express", "Declare a type that pydantic can read.")
    lines = [
        f"{clip('.'.join(map(str, line['loc'])), 100)}: {line['msg']}" if line["loc"] else line["msg"]
        for line in details[:_LISTED_ERRORS]
    ]
    if error.error_count() > len(lines):
        lines.append(f"and {error.error_count() - len(lines)} more")
    return ValueFault("; ".join(clip(line, 300) for line in lines))
