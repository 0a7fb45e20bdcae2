"""Reads a value from outside, so that every invocation sees what validation gave the first time."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from ..cpython import calling_place
from ..errors import SerializationError
from ..protocol.kinds import READING
from ..protocol.limits import PAYLOAD_BYTES
from ..runtime import Context, Kernel, Operation
from ..serialization import Codec
from ..serialization.codecs import adapter_of
from ..serialization.faults import clip, safe_str
from ..serialization.json_text import TAG, dump
from .outcomes import is_oversized

if TYPE_CHECKING:
    from ..serialization.adapters import Adapter

_INVALID = '{"$t":"invalid",'


class Reading:
    """The codec of one input, answer or invoke's result. It writes a record only if validation could vary."""

    def __init__(self, kernel: Kernel, context: Context, stem: str, label: str, codec: Codec) -> None:
        self._kernel, self._context = kernel, context
        self._path = f"{stem}/reading"
        self._label = label
        self._codec = codec
        self._kept: str | None = None
        self.encode = codec.encode

    @classmethod
    def of(cls, operation: Operation, codec: Codec) -> Codec:
        if adapter_of(codec) is None:
            return codec
        return cls(operation.kernel, operation.context, operation.stem, f"result of the {operation}", codec)

    def decode(self, text: str) -> Any:
        if (adapter := adapter_of(self._codec)) is None:
            return self._codec.decode(text)
        text = text or "null"
        self._kept = self._kernel.read_note(self._path) or self._kept
        if self._kept is not None:
            return self._again(adapter, text, self._kept)
        try:
            value = self._codec.decode(text)
        except SerializationError as error:
            if adapter.may_vary(text, is_valid=False):  # workflow code may catch it, and go another way
                self._keep(dump({TAG: "invalid", "v": str(error)}))
                raise error from None
            raise
        if not adapter.may_vary(text, is_valid=True):
            return value
        try:
            if is_oversized(kept := adapter.write_reading(text, value)):
                raise ValueError(f"it would take more than {PAYLOAD_BYTES:,} bytes")
            value = adapter.read_reading(text, kept)
        except Exception as error:
            self._kernel.log.warn(
                f"What validation made of the {self._label} cannot be stored ({clip(safe_str(error), 200)}), so each "
                "invocation validates it again. Draw defaults and read the clock or files in a step.",
                calling_place(),
            )
        else:
            self._keep(kept)
        return value

    def _again(self, adapter: Adapter, text: str, kept: str) -> Any:
        if kept.startswith(_INVALID):
            raise SerializationError(json.loads(kept)["v"])
        try:
            return adapter.read_reading(text, kept)
        except Exception as error:
            raise SerializationError(
                f"Cannot rebuild what validation first made of it: {clip(safe_str(error), 500)}. "
                "Keep the declared type compatible with what running executions have stored."
            ) from error

    def _keep(self, kept: str) -> None:
        self._kept = kept
        self._kernel.write_note(self._context, self._path, READING, kept)
