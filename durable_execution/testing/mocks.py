"""Stand-ins for steps, invokes and callbacks, chosen by name."""

import inspect
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from ..client.arguments import to_json
from ..client.info import open_callbacks
from ..local.service import ChainedInvoke
from ..operations.step import StepContext
from ..protocol.kinds import WAIT_FOR_CALLBACK
from ..protocol.records import wire_name
from ..protocol.transport import ServiceError
from ..runtime import Body, Operation
from .handlers import is_durable
from .sandbox import Json
from .world import World


class Mock:
    """Gives its outcomes in turn and then repeats the last. An exception is raised, and a function is called."""

    def __init__(self, outcomes: tuple[Any, ...]) -> None:
        self.calls: list[Any] = []
        """For each use: a step's own arguments as a tuple, an invoke's payload, or a callback's id."""
        self._outcomes = outcomes or (None,)
        self._taken = 0

    def _take(self) -> Any:
        self._taken += 1
        return self._outcomes[min(self._taken, len(self._outcomes)) - 1]


def _as_function(outcome: Any) -> Callable[..., Any]:
    if callable(outcome) and not _is_error(outcome):
        return outcome  # type: ignore[no-any-return]

    async def give(*_: Any) -> Any:
        if _is_error(outcome):
            raise outcome
        return outcome

    return give


def _is_error(outcome: Any) -> bool:
    return isinstance(outcome, BaseException) or (isinstance(outcome, type) and issubclass(outcome, BaseException))


def _noting(function: Callable[..., Any], note: Callable[..., None]) -> Callable[..., Any]:
    async def on_the_loop(*args: Any) -> Any:
        note(*args)
        return await function(*args)

    def on_a_thread(*args: Any) -> Any:
        note(*args)
        return function(*args)

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return on_the_loop if is_async else on_a_thread


def given_name(operation: Operation) -> str | None:
    """A submitter goes by the name of its `wait_for_callback`."""
    owner = operation.context.owner
    return owner.name if owner is not None and owner.subtype == WAIT_FOR_CALLBACK else operation.name


def _lends_its_name(wire: Json) -> bool:
    return wire.get("SubType") == WAIT_FOR_CALLBACK


def step_context_in(args: tuple[Any, ...]) -> int:
    return next(index for index, argument in enumerate(args) if isinstance(argument, StepContext))


class Mocks:
    """A runner's mocks. It learns the names of callbacks and invokes from the checkpoints that start them."""

    def __init__(self, world: World) -> None:
        self.steps: dict[str | None, Mock] = {}
        self.invokes: dict[str | None, Mock] = {}
        self.callbacks: dict[str | None, tuple[Mock, float]] = {}
        self.delay: Callable[[], float] = float
        """Added to each answer's delay, to vary the order."""
        self.mocked_functions: set[str] = set()
        self._world = world
        self._names: dict[str, str | None] = {}

    def add_callback(self, name: str | None, mock: Mock, after: float) -> None:
        self.callbacks[name] = mock, after
        service, now = self._world.service, self._world.clock.epoch_seconds()
        for arn in (execution.arn for execution in service.executions() if not execution.closed):
            operations = service.operations(arn)
            # A wait_for_callback may have started with no mock to note its name, and have its callback still to come.
            self._names.update((wire["Id"], wire.get("Name")) for wire in operations if _lends_its_name(wire))
            opened_at = {
                wire.get("CallbackDetails", {}).get("CallbackId"): wire["StartTimestamp"] for wire in operations
            }
            for callback in open_callbacks(operations, None):
                if callback.name == name:
                    self._plan_answer(callback.id, mock, opened_at[callback.id] + after - now)

    def wrap_body(self, operation: Operation, body: Body) -> Body:
        if (mock := self.steps.get(wire_name(given_name(operation)))) is None:
            return body
        function = _noting(
            _as_function(mock._take()), lambda *args: mock.calls.append(args[step_context_in(args) + 2 :])
        )
        return body._replace(function=function, blocking=not inspect.iscoroutinefunction(function))

    def target(self, invoke: ChainedInvoke, bare_name: str) -> Callable[..., Any] | None:
        for name in (self._names.get(invoke.operation_id), invoke.function, bare_name):
            if name is not None and (mock := self.invokes.get(name)) is not None:
                mock.calls.append(json.loads(invoke.payload or "null"))
                function = _as_function(mock._take())
                return function if is_durable(function) else _noting(function, lambda *_: None)
        return None

    def __call__(self, request: Json, send: Callable[[], Json]) -> Json:
        if not self.invokes and not self.callbacks:
            return send()
        opened = {}
        for update in request["Updates"]:
            if update["Type"] == "CHAINED_INVOKE" or _lends_its_name(update):
                self._names[update["Id"]] = update.get("Name")
                if update["Type"] == "CHAINED_INVOKE" and update.get("Name") in self.invokes:
                    self.mocked_functions.add(update["ChainedInvokeOptions"]["FunctionName"])
            elif update.get("SubType") == "Callback":
                opened[update["Id"]] = update.get("Name") or self._names.get(update.get("ParentId", ""))
        reply = send()
        for wire in reply["NewExecutionState"]["Operations"] if opened else ():
            if wire["Id"] in opened and (mocked := self.callbacks.get(opened[wire["Id"]])):
                self._plan_answer(wire["CallbackDetails"]["CallbackId"], *mocked)
        return reply

    def _plan_answer(self, callback_id: str, mock: Mock, after: float) -> None:
        if callback_id not in mock.calls:  # a repeated checkpoint names it again
            mock.calls.append(callback_id)
            self._world.later(after + self.delay(), partial(self._answer, callback_id, mock._take()))

    def _answer(self, callback_id: str, outcome: Any) -> None:
        service = self._world.service
        try:
            if _is_error(outcome):
                kind, message = (outcome, "") if isinstance(outcome, type) else (type(outcome), str(outcome))
                service.fail_callback(callback_id, {"ErrorType": kind.__name__, "ErrorMessage": message})
            else:
                service.succeed_callback(callback_id, outcome)
        except ServiceError as refusal:
            if refusal.code != "CallbackTimeoutException":  # it timed out first, or the execution has ended
                self._world.escape(ValueError(f"The service refused the outcome of mock_callback(). {refusal}"))


def callback_outcome(answer: Any) -> Any:
    """Text is sent as it is, None as an empty answer, and any other value as JSON."""
    if answer is None or isinstance(answer, str) or _is_error(answer):
        return answer
    return to_json(answer)
