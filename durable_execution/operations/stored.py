"""An operation with a result of its own, which a payload store may keep outside history."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ..errors import SerializationError
from ..protocol.records import SUCCEEDED
from ..runtime.operation import Operation
from ..serialization import Codec
from ..serialization.codecs import refusal
from ..serialization.offloading import OffloadingCodec, PayloadStore
from .outcomes import read_result

_UNSET = object()
_BRANCHES = ("MapIteration", "ParallelBranch")


class StoredOperation(Operation):
    """Workflow code never waits for a transfer itself, so a store has no bearing on the order of events."""

    codec: Codec
    payload: str | None = None
    """The whole text of the result, if this invocation has made or fetched it."""
    _value: Any = _UNSET
    """The decoded result, if this invocation has made it."""

    def request(self) -> None:
        if (reason := self._refusal()) is not None:
            self.settled = True
            raise SerializationError(f"The {self} was not run, as its result could not be stored. {reason}")
        super().request()

    def _refusal(self) -> str | None:
        # With a record, a replay must go the way that it went. A batch's later branches have no caller to raise to.
        if self.record is not None or (self.subtype in _BRANCHES and self.position[2] > 0):
            return None
        return refusal(self.codec.inner if isinstance(self.codec, OffloadingCodec) else self.codec)

    def stored_payload(self) -> str:
        return self.final_record().result if self.payload is None else self.payload

    def stored_value(self) -> Any:
        return read_result(self, self.codec, self.stored_payload()) if self._value is _UNSET else self._value

    def forget_result(self) -> None:
        self.payload, self._value = None, _UNSET

    def _store(self) -> PayloadStore | None:
        return self.codec.store if isinstance(self.codec, OffloadingCodec) else None

    def will_offload(self, payload: str) -> bool:
        return (store := self._store()) is not None and store._should_store(payload)

    def offload(self, payload: str, write: Callable[[str], None], fail: Callable[[Exception], None]) -> None:
        """Calls `write` with what history is to hold, now or after an upload."""
        if (store := self._store()) is None or not store._should_store(payload):
            write(payload)
            return

        def finish(action: Callable[[], None]) -> None:
            if self.frame.writable() is self.frame:  # else its context has closed meanwhile
                action()
            self.end_work()

        def failed(error: SerializationError) -> None:
            finish(lambda: fail(SerializationError(f"The result of the {self} cannot be stored. {error}")))

        self.begin_work()
        self.invocation.transfers.start(
            partial(store._store, payload), lambda reference: finish(lambda: write(reference)), failed, upload=True
        )

    def fetch(self, payload: str, then: Callable[[str], None]) -> None:
        """Calls `then` with the whole text, now or after a download. Nothing is delivered or started meanwhile."""
        if (store := self._store()) is None or not store._is_reference(payload):
            then(payload)
            return
        invocation, holder = self.invocation, object()

        def done(text: str) -> None:
            invocation.scheduler.release(holder)
            if invocation.termination.reason is None:
                then(text)

        def failed(error: SerializationError) -> None:
            # Earlier invocations went on with the value, so this one must not go on with an error in its place.
            invocation.fault(SerializationError(f"The result of the {self} cannot be read. {error}"))

        invocation.scheduler.hold(holder)
        invocation.transfers.start(partial(store._fetch, payload), done, failed, upload=False)

    def deliver(self) -> None:
        if (
            self.payload is None
            and isinstance(self.codec, OffloadingCodec)
            and self.record
            and self.record.status == SUCCEEDED
        ):
            self.fetch(self.record.result, self._deliver_fetched)
        else:
            super().deliver()

    def _deliver_fetched(self, text: str) -> None:
        self.payload = text
        super().deliver()
