"""An operation with a result of its own, which a payload store may keep outside history."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..errors import SerializationError
from ..protocol.records import SUCCEEDED
from ..runtime import Operation
from ..serialization import Codec
from ..serialization.codecs import refusal
from ..serialization.offloading import OffloadingCodec, PayloadStore
from .outcomes import read_result

_UNSET = object()


class StoredOperation(Operation):
    """Workflow code never waits for a transfer itself, so a store has no bearing on the order of events."""

    codec: Codec
    payload: str | None = None
    """The whole text of the result, if this invocation has made or fetched it."""
    _value: Any = _UNSET
    """The decoded result, if this invocation has made it."""

    def require_storable(self) -> None:
        """Refuses a body whose declared result cannot be stored. With a record, a replay must go on as before."""
        codec = self.codec.inner if isinstance(self.codec, OffloadingCodec) else self.codec
        if self.record is None and (reason := refusal(codec)) is not None:
            self.forgo()
            raise SerializationError(f"The {self} was not run, as its result could not be stored. {reason}")

    def stored_payload(self) -> str:
        return self.final_record().result if self.payload is None else self.payload

    def stored_value(self) -> Any:
        return read_result(self, self.codec, self.stored_payload()) if self._value is _UNSET else self._value

    def forget_result(self) -> None:
        self.payload, self._value = None, _UNSET

    @property
    def store(self) -> PayloadStore | None:
        return self.codec.store if isinstance(self.codec, OffloadingCodec) else None

    def will_offload(self, payload: str) -> bool:
        return (store := self.store) is not None and store._should_store(payload)

    def offload(self, payload: str, write: Callable[[str], None], fail: Callable[[Exception], None]) -> None:
        """Calls `write` with what history is to hold, now or after an upload."""
        if (store := self.store) is None or not store._should_store(payload):
            write(payload)
            return

        def finish(action: Callable[[], None]) -> None:
            if self.context.is_writable():  # else its context has closed meanwhile
                action()
            self.end_work()

        def failed(error: SerializationError) -> None:
            finish(lambda: fail(SerializationError(f"The result of the {self} cannot be stored. {error}")))

        self.begin_work()
        self.kernel.transfer(
            partial(store._store, payload), lambda reference: finish(lambda: write(reference)), failed, upload=True
        )

    def fetch(self, payload: str, then: Callable[[str], None]) -> None:
        """Calls `then` with the whole text, now or after a download. Nothing is delivered or started meanwhile."""
        if (store := self.store) is None or not store._is_reference(payload):
            then(payload)
            return
        kernel, release = self.kernel, self.kernel.hold()

        def done(text: str) -> None:
            release()
            if kernel.is_running:
                then(text)

        def failed(error: SerializationError) -> None:
            # Earlier invocations went on with the value, so this one must not go on with an error in its place.
            kernel.termination.fault(SerializationError(f"The result of the {self} cannot be read. {error}"))

        self.kernel.transfer(partial(store._fetch, payload), done, failed, upload=False)

    def deliver(self) -> None:
        if self.payload is None and isinstance(self.codec, OffloadingCodec) and self.status == SUCCEEDED:
            self.fetch(self.final_record().result, self._deliver_fetched)
        else:
            super().deliver()

    def _deliver_fetched(self, text: str) -> None:
        self.payload = text
        super().deliver()
