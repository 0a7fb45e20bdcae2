"""Judges what bodies and workflow code do against what the service holds."""

import asyncio

from durable_execution import OperationCanceledError
from durable_execution.protocol.records import OUTCOMES
from durable_execution.runtime.work.attempts import BODY, AttemptStage
from durable_execution.testing.mocks import step_context_in

from .breaches import Breach
from .item_referee import ItemReferee


class Referee:
    """Watches one execution. `stored` gives the service's operations by id."""

    def __init__(self, stored):
        self.problems = []
        self.items = ItemReferee(self.report)
        self.at_most_once_attempts = set()
        self.cancelled = set()
        """The operations that workflow code saw cancelled in earlier invocations."""
        self._stored = stored
        self._ended_attempts = {}
        self._operations = []
        self._stopped = set()
        self._returned = {}

    def report(self, breach, detail):
        self.problems.append((breach, detail))

    def on_operation(self, operation):
        self._operations.append(operation)

    def on_request(self, updates):
        for update in updates:
            if update["Action"] in ("FAIL", "RETRY") and update["Id"] in self._stopped | self.cancelled:
                self.report(Breach.CANCELLED, f"{update['Action']} was sent for {update.get('Name')!r}")

    def on_stored(self, updates, client_token):
        for update in updates:
            self.items.on_stored(update)
            if update["Action"] in ("SUCCEED", "FAIL", "RETRY"):  # a repeated call ends no further attempt
                self._ended_attempts.setdefault(update["Id"], set()).add(client_token)

    def watch_body(self, operation, body):
        if operation.item is not None:
            if operation.id in self.cancelled:
                self.report(Breach.CANCELLED, f"the {operation} ran after a cancel")
            return self.items.watch_body(operation, body)

        def on_a_thread(*args):
            self._on_start(operation, args)
            return body.function(*args)

        async def on_the_loop(*args):
            number = self._on_start(operation, args)
            try:
                value = await body.function(*args)
            except (asyncio.CancelledError, OperationCanceledError):
                timed_out = body.timeout is not None and not (operation.token._signal.fired or operation.cancelled)
                if args[step_context_in(args) + 1].is_cancelled and not timed_out:
                    self._stopped.add(operation.id)
                raise
            if BODY.get().stage is not AttemptStage.ABANDONED:
                self._returned[operation] = number
            return value

        return body._replace(function=on_a_thread if body.blocking else on_the_loop)

    def _on_start(self, operation, args):
        number = args[step_context_in(args)].attempt
        if self._is_stored(operation, number):
            self.report(Breach.RECOMPUTED, f"attempt {number} of the {operation} ran after it was stored")
        if operation.id in self.cancelled:
            self.report(Breach.CANCELLED, f"the {operation} ran again")
        if getattr(operation, "_at_most_once", False):
            if (operation.id, number) in self.at_most_once_attempts:
                self.report(Breach.RAN_TWICE, f"attempt {number} of the {operation}")
            self.at_most_once_attempts.add((operation.id, number))
        return number

    def _is_stored(self, operation, attempt):
        return attempt <= len(self._ended_attempts.get(operation.id, ()))

    def on_invocation_end(self, *, cut_off):
        """`cut_off`: a fault left the invocation unable to write, so its finished work may be lost."""
        stored = self._stored()
        for operation in self._operations:
            if operation.cancelled:
                self.cancelled.add(operation.id)
            elif operation.settled and (seen := operation.record) is not None and seen.status in OUTCOMES:
                if (seen.subtype, seen.status) == ("MapSteps", "SUCCEEDED"):
                    self.items.on_delivered(operation)
                kept = stored.get(operation.id)
                if kept is None or (kept.status, kept.result or "") != (seen.status, seen.result):
                    self.report(
                        Breach.LOST, f"workflow code was given an outcome of the {operation} that is not stored"
                    )
        for operation, number in self._returned.items():
            if not cut_off and not self._is_stored(operation, number):
                self.report(Breach.LOST, f"attempt {number} of the {operation} returned, and was never stored")
        self.items.on_invocation_end(cut_off=cut_off)
        self._operations, self._stopped, self._returned = [], set(), {}
