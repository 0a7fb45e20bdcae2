"""Joins the parts, and has them write at the right moments."""

import re
from collections.abc import Callable, Coroutine
from functools import cached_property, partial
from typing import Any

from ...chains.memory import Memory
from ...chains.reader import Reader
from ...errors import OperationCanceledError, SerializationError
from ...protocol.continuations import Origin, input_digest
from ...protocol.kinds import SEAL
from ...protocol.port import Port
from ...runtime import Kernel, Reply, failure
from ...serialization.arrival import change_in
from ..cancel_request import CancelRequest
from ..continuation import Continuation
from . import ending
from .children import Children
from .growth import Growth
from .lister import Lister
from .mailbox import Mailbox
from .patches import Patches
from .publisher import Publisher


class Office:
    """One for each invocation that needs it."""

    has_continuation = False

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.scope = kernel, kernel.aside()
        self.mailbox = Mailbox(kernel, self.scope, self._review_soon)
        self.publisher = Publisher(kernel)
        self.growth = Growth(kernel, self.scope)
        self.patches = Patches(kernel, self.mailbox)
        self.children = Children(kernel)
        self.lister: Lister | None = None
        self._memory = Memory(kernel.directory)
        self._review_due = False
        if kernel.directory is not None:
            self.lister = Lister(kernel, kernel.directory, self.origin, self.mailbox, self.publisher)
            kernel.on_change(lambda _: self._review_soon())
        self._review_soon()

    @cached_property
    def origin(self) -> Origin:
        kernel = self.kernel
        return (
            kernel.envelope.origin
            if kernel.envelope
            else Origin(kernel.arn, kernel.started_ms, input_digest(kernel.input))
        )

    @cached_property
    def _port(self) -> Port:
        return self.kernel.port()

    def reader(self, seconds: float) -> Reader:
        self._memory.has_heard = True  # the endpoint is right, or history could not have been written
        return Reader(self._port, self._memory, seconds)

    def _review_soon(self) -> None:
        if not self._review_due:
            self._review_due = True
            self.kernel.when_live(partial(self._review_last, None))

    def _review_last(self, deliveries: int | None) -> None:
        """Goes behind all that workflow code has queued. So a new slot proves that what came before it is stored."""
        if deliveries != self.kernel.deliveries:
            self.kernel.when_live(partial(self._review_last, self.kernel.deliveries))
            return
        self._review_due = False
        self.mailbox.open_slots()
        if self.lister is not None:
            self.lister.review()

    def continuation(self, value: Any, alias: str | None) -> Continuation:
        if alias is not None and not (
            isinstance(alias, str) and re.fullmatch(r"\$LATEST|[\w-]{1,128}", alias, re.ASCII)
        ):
            raise ValueError(f"alias= takes the name of one of this function's aliases, such as 'live', not {alias!r}.")
        codec = self.kernel.input_codec
        try:
            read = codec.decode(text := codec.encode(value))  # a successor that could not read it would end the chain
        except SerializationError as error:
            raise SerializationError(f"The successor's input is not valid. {error}") from error.__cause__
        if (change := change_in(value, read, "input")) is not None:
            raise SerializationError(
                f"The successor would not get this input: {change}. It is written as JSON and validated again, so "
                "give each field its type, make validators leave valid values alone, and tag the members of a union."
            )
        ending.check_input(text, self.mailbox)
        self.has_continuation = True
        return Continuation(text, alias)

    # The end. By now the handler has returned.

    def finish(self, reply: Reply) -> None:
        kernel = self.kernel
        has_failed = reply["Status"] == "FAILED" and reply is not kernel.termination.cancelled_reply
        if has_failed and any(record.subtype != SEAL for record in kernel.unreached()):
            kernel.finish(reply)  # this replay went astray, and must write nothing
        elif self.mailbox.is_used:
            self._run(ending.close_down(self, reply))
        else:
            self._finish_when_stored(reply)

    def hand_over(
        self, to: Continuation, request: CancelRequest | None, cancellation: Callable[[BaseException], Reply]
    ) -> None:
        self._run(ending.hand_over(self, to, request, lambda: cancellation(OperationCanceledError())))

    def _run(self, last_work: Coroutine[Any, Any, Reply]) -> None:
        self.mailbox.stop_opening()
        self.scope.start_body(
            last_work, lambda reply, error, _: self._finish_when_stored(reply if error is None else failure(error))
        )

    def _finish_when_stored(self, reply: Reply) -> None:
        kernel, finish = self.kernel, partial(self.kernel.finish, reply)
        if self.lister is not None:
            kernel.when_live(partial(kernel.after_writes, partial(self.lister.close, finish)))
        elif self.publisher.is_due or self.mailbox.notes_due:
            kernel.when_live(finish)  # behind them, and what is queued by then is still stored
        else:
            finish()
