"""The callback through which a cancellable execution is cancelled from outside."""

from contextvars import copy_context

from ..cancellation import TerminationReason
from ..protocol.kinds import SEAL_ERROR
from ..protocol.records import CANCEL_REQUEST, SUCCEEDED
from ..runtime import SERVICE, Call, Kernel, Operation


class CancelRequest(Operation):
    """Nothing awaits it. Its answer fires the handler's token, at the answer's place in history."""

    type = "CALLBACK"
    rank = SERVICE
    suspends_for = TerminationReason.CALLBACK_PENDING
    observed = heeds_token = starts_grace = False
    was_asked = False
    reason: str | None = None

    def __init__(self, kernel: Kernel) -> None:
        # It takes no position, so making a handler cancellable moves no other operation. It is outside the handler's
        # context, as a hand-over still heeds it when that has ended.
        scope = kernel.aside(kernel.scope("The handler").token)
        super().__init__(Call.at(kernel, scope, "cancel-request", "cancel-request"), CANCEL_REQUEST)
        self._variables = copy_context()

    def launch(self) -> None:
        self.announce()

    def deliver(self) -> None:
        super().deliver()
        record = self.final_record()
        if record.error.get("ErrorType") != SEAL_ERROR:
            said = record.result if record.status == SUCCEEDED else record.error.get("ErrorMessage")
            self.was_asked, self.reason = True, said or None
            self.token.fire_as_workflow_code(self.reason, self._variables)
