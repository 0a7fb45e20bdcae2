"""The callback through which a cancellable execution is cancelled from outside."""

from contextvars import copy_context

from ..cancellation import TerminationReason
from ..protocol.records import CANCEL_REQUEST, SUCCEEDED
from ..runtime import SERVICE, Call, Kernel, Operation


class CancelRequest(Operation):
    """Nothing awaits it. Its answer fires the handler's token, at the answer's place in history."""

    type = "CALLBACK"
    rank = SERVICE
    suspends_for = TerminationReason.CALLBACK_PENDING
    observed = heeds_token = starts_grace = False

    def __init__(self, kernel: Kernel) -> None:
        scope = kernel.scope("The handler")
        # It takes no position, so making a handler cancellable moves no other operation.
        super().__init__(Call(kernel, scope, "cancel-request"), CANCEL_REQUEST, (scope, -1, 0, "cancel-request"))
        self._variables = copy_context()

    def launch(self) -> None:
        self.announce()

    def deliver(self) -> None:
        super().deliver()
        record = self.final_record()
        said = record.result if record.status == SUCCEEDED else record.error.get("ErrorMessage")
        self.token.fire_as_workflow_code(said or None, self._variables)
