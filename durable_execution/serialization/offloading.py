"""The contract between the runtime and a serializer that keeps large payloads outside history."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from durable_execution.serialization.codecs import Codec, Serializer, stored_codec
from durable_execution.serialization.signatures import UNDECLARED


class PayloadStore(ABC):
    """Works on text, after the result's own codec. The runtime calls `store` and `fetch` on a thread.

    They raise `SerializationError` for a lasting fault. Any other error ends only the invocation.
    """

    inner: Serializer | None = None
    """What makes the text, if not the declared type."""

    @abstractmethod
    def should_store(self, text: str) -> bool:
        """Must be true of any text that `is_reference` would mistake for a reference."""

    @abstractmethod
    def is_reference(self, payload: str) -> bool: ...

    @abstractmethod
    def store(self, text: str) -> str:
        """Returns the reference."""

    @abstractmethod
    def fetch(self, reference: str) -> str: ...

    def serialize(self, value: Any, /) -> str:
        text = stored_codec(UNDECLARED, self.inner).encode(value)
        return self.store(text) if self.should_store(text) else text

    def deserialize(self, text: str, /) -> Any:
        return stored_codec(UNDECLARED, self.inner).decode(self.fetch(text) if self.is_reference(text) else text)


class OffloadingCodec:
    """A codec whose payloads the runtime passes through `store`."""

    def __init__(self, codec: Codec, store: PayloadStore) -> None:
        self.encode = codec.encode
        self.decode = codec.decode
        self.store = store
