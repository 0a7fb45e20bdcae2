"""The hooks through which the local runner and the replay tool watch and steer an invocation."""

from collections.abc import Coroutine
from typing import Any

from .kernel import Kernel
from .machine import Machine
from .operation import Operation
from .work.attempts import Body

HOST_ATTRIBUTE = "_durable_execution_host"
"""The local runner hands its host over on the Lambda context, which passes through any middleware."""


class Host(Machine):
    """On Lambda, the hooks do nothing."""

    def watch(self, kernel: Kernel) -> None:
        """Called when history is loaded, before any workflow code."""

    def on_operation(self, operation: Operation) -> None:
        """Called as workflow code makes an operation, before that is compared with its record."""

    def on_awaitable(self, awaitable: Coroutine[Any, Any, Any], call: str) -> None:
        """Called as `call`, such as "ctx.step()", hands workflow code something that it must await."""

    def body_for(self, operation: Operation, body: Body) -> Body:
        """What an attempt runs."""
        return body

    def on_termination(self) -> None:
        """Called once the reply is fixed, before any workflow task is unwound."""
