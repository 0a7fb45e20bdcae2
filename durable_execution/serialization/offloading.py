"""The contract between the runtime and a serializer that keeps large payloads outside history."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from durable_execution.serialization.codecs import Codec, Serializer, stored_codec
from durable_execution.serialization.signatures import UNDECLARED


class PayloadStore(ABC):
    """Works on text, after the result's own codec. The runtime calls `_store` and `_fetch` on a thread.

    They raise `SerializationError` for a lasting fault. Any other error ends only the invocation. The underscores keep
    this contract out of a public subclass's promises.
    """

    _inner: Serializer | None = None
    """What makes the text, if not the declared type."""

    @abstractmethod
    def _should_store(self, text: str) -> bool:
        """Must be true of any text that `_is_reference` would mistake for a reference."""

    @abstractmethod
    def _is_reference(self, payload: str) -> bool: ...

    @abstractmethod
    def _store(self, text: str) -> str:
        """Returns the reference."""

    @abstractmethod
    def _fetch(self, reference: str) -> str: ...

    def serialize(self, value: Any, /) -> str:
        """Blocks, so it is for scripts and tests. Operations do not call it."""
        text = stored_codec(UNDECLARED, self._inner).encode(value)
        return self._store(text) if self._should_store(text) else text

    def deserialize(self, text: str, /) -> Any:
        """Reads a payload from history, without its declared type. Blocks, as `serialize` does."""
        return stored_codec(UNDECLARED, self._inner).decode(self._fetch(text) if self._is_reference(text) else text)


class OffloadingCodec:
    """A codec whose payloads the runtime passes through `store`."""

    def __init__(self, codec: Codec, store: PayloadStore) -> None:
        self.inner = codec
        self.encode = codec.encode
        self.decode = codec.decode
        self.store = store
