"""Starts executions on an embedded service."""

import inspect
import uuid
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Self

from ..batch import require_count
from ..chains.directory import BaseDirectory, check_directory
from ..client import DurableClient
from ..client.arguments import to_json
from ..client.client import client_over
from ..durations import Duration, to_seconds, whole_seconds
from ..handler import DURABLE_MARK
from ..local.api import READS, LocalApi
from ..local.refusals import invalid, not_found
from ..operations.continuation import result_codec_of
from ..protocol.continuations import read_envelope
from ..protocol.limits import DELAY_SECONDS
from ..protocol.qualifiers import function_name_of
from ..protocol.records import wire_name
from ..protocol.transport import ServiceError
from .execution import Execution
from .faults import MISHAPS, Fault, Injection, crash
from .handlers import Handler, bare_name, is_durable, require_durable
from .mocks import Mock, Mocks, callback_outcome
from .ports import LocalCalls, WorldPort
from .sandbox import DurableCall, Json, PlainCall, Platform
from .world import World

_UNDER_TEST = "workflow"
# Lambda retries a failing handler until the execution's timeout, which is a year by default. The runner gives the same
# ending sooner: after this many failed invocations in a row, with nothing stored between them.
_FAILURES = 10
_FAILURES_IN_REAL_TIME = 6
_FAILURES_UNDER_A_TIMEOUT = 1000


class LocalRunner:
    """Runs a handler as Lambda would: every suspension ends the invocation, and the next one replays.

    `functions` maps the names that `ctx.invoke` uses to handlers, durable or plain. With `skip_time`, the clock jumps
    whenever everything is waiting for it; without, it is real. `latency` is how long each call to the service takes,
    and `timer_lag` how long after its end the service reports a wait or a callback's timeout.

    Workflow code that does what a replay cannot repeat, such as reading the clock, gives a `DeterminismWarning`. With
    `strict`, that fails the execution, and the call that the test awaits raises it.

    `ctx.start` reaches `functions` too, and the handler under test as "workflow". A handler's own `directory` is not
    used: to test with one, pass it here.

    ```python
    execution = await LocalRunner(shipping, strict=True).run("A-1")
    assert execution.result == "label-A-1"
    ```
    """

    def __init__(
        self,
        handler: Handler,
        functions: Mapping[str, Handler] | None = None,
        skip_time: bool = True,
        *,
        function_timeout: Duration = 900,
        execution_timeout: Duration | None = None,
        latency: Duration = 0,
        timer_lag: Duration = 0,
        strict: bool = False,
        directory: BaseDirectory | None = None,
    ) -> None:
        require_durable(handler, "LocalRunner")
        self._handler = handler
        if functions is not None and not isinstance(functions, Mapping):
            raise TypeError(f"functions= takes a dict of names to handlers, not {type(functions).__name__}.")
        if not (timeout := to_seconds(function_timeout, "function_timeout=")):
            raise ValueError("function_timeout= must be more than zero.")
        self._functions = dict(functions or {})
        for name, function in self._functions.items():
            if not isinstance(name, str) or not callable(function):
                raise TypeError(f"functions= maps names to handlers, but has {name!r}: {function!r}.")
        self._execution_timeout = DELAY_SECONDS
        if execution_timeout is not None:
            seconds = to_seconds(execution_timeout, "execution_timeout=", limit=DELAY_SECONDS)
            self._execution_timeout = whole_seconds(seconds)
        delay, lag = to_seconds(latency, "latency="), to_seconds(timer_lag, "timer_lag=")
        self._world = World(
            skip_time=skip_time, execution_timeouts=execution_timeout is not None, dispatch=self._dispatch
        )
        self._world.service.share_operations()
        self._world.service.function_exists = self._function_exists
        failures = _FAILURES if skip_time else _FAILURES_IN_REAL_TIME
        self._world.service.max_failed_invocations = (
            failures if execution_timeout is None else _FAILURES_UNDER_A_TIMEOUT
        )
        self._world.service.timer_lag = lambda: lag
        self._mocks = Mocks(self._world)
        self._warnings = self._world.warnings
        self._warnings.strict = strict
        self._platform = Platform(self._world, timeout, lambda: delay, self._call, check_directory(directory))
        self._api = LocalApi(self._world.service, self._world.clock.epoch_seconds)
        self._injections: list[Injection] = []
        self._execution_id: str | None = None
        self._executions: dict[str, tuple[Handler, str, str | None]] = {}

    @cached_property
    def client(self) -> DurableClient:
        """A client for this runner's service. Its calls block, and let virtual time pass while they wait."""
        return client_over(LocalCalls(self._world, self._call_from_outside), self._platform.directory)

    async def run(self, payload: Any = None) -> Execution:
        """Runs an execution to its end, and returns it. A failed one is returned too: see its `status` and `error`.

        Raises `WorkflowStuckError` if it waits for an answer or a message that nothing will send. Use `start` for
        those.

        ```python
        execution = await LocalRunner(shipping).run("A-1")
        assert execution.status == "SUCCEEDED"
        ```
        """
        execution = await self._create(payload).wait()
        missed = [injection.at for injection in self._injections if not injection.fired]
        if missed and not self._others_running():
            names = sorted({operation.name for operation in execution.operations if operation.name})
            raise LookupError(f"Nothing was injected at {missed}: {execution!r} never got there. It has {names[:50]}.")
        return execution

    def _others_running(self) -> bool:
        with self._world.lock:
            return any(self._world.service.status(arn) == "RUNNING" for arn in self._executions)

    async def start(self, payload: Any = None) -> Execution:
        """Starts an execution, and returns it once it has ended or is waiting for something.

        ```python
        execution = await LocalRunner(orders).start("A-1")
        assert execution.status == "RUNNING"
        ```
        """
        return await self._create(payload)._settle()

    def crash(self, *, before: str | None = None, after: str | None = None) -> Self:
        """Ends one invocation just before or after the named operation's outcome is stored. Returns the runner.

        Before, a step's body has run and its result is lost, so the replay runs it again. For a wait, callback or
        invoke, it is the start. `run()` raises `LookupError` if the execution ends without getting there.

        ```python
        execution = await LocalRunner(shipping).crash(before="print_label").run("A-1")
        assert execution.result == "label-A-1"
        ```
        """
        name = after if before is None else before
        if not name or not isinstance(name, str) or (before is not None and after is not None):
            raise TypeError("crash() takes an operation's name as either before= or after=.")
        return self._add(Injection(crash(repr(name), stored=before is None), name))

    def inject(self, fault: Fault | str, *, at: str | int = 1, times: int = 1) -> Self:
        """Makes `times` checkpoint calls in a row go wrong, from the one that `at` picks. Returns the runner.

        A name picks the call that `crash` would. A number counts the calls that carry updates, from 1.

        ```python
        execution = await LocalRunner(shipping).inject(Fault.THROTTLING, at="print_label", times=2).run("A-1")
        assert execution.status == "SUCCEEDED"
        ```
        """
        if fault not in list(Fault):
            raise ValueError(f"inject() takes one of {', '.join(Fault)}, not {fault!r}.")
        if not isinstance(at, str) or not at:
            require_count(0 if at is None else at, "at=, unless it is an operation's name,", 1)
        require_count(times or 0, "times=", 1)
        return self._add(Injection(MISHAPS[Fault(fault)], at, times))

    def _add(self, injection: Injection) -> Self:
        self._injections.append(injection)
        self._platform.interceptors.append(injection)
        return self

    def mock_step(self, name: str, *outcomes: Any) -> Mock:
        """Replaces the body of each step, check or submitter with this name, and returns a `Mock` that notes the calls.

        Each attempt takes the next outcome, and the last one repeats. An outcome is a value, an exception, or a
        function with the body's parameters. A replay of a finished step takes none.

        ```python
        runner = LocalRunner(shipping)
        printer = runner.mock_step("print_label", OSError("Out of paper"), "label-1")
        assert (await runner.run("A-1")).result == "label-1"
        assert len(printer.calls) == 2
        ```
        """
        self._engage_mocks().steps[_mock_name(name)] = mock = Mock(outcomes)
        return mock

    def mock_invoke(self, name: str, *outcomes: Any) -> Mock:
        """Answers each invoke with this name, or of this function, and returns a `Mock` that notes the payloads.

        An outcome is a value, an exception, or a function, which is run as a handler.

        ```python
        @durable_execution
        async def checkout(order_id: str, ctx: DurableContext) -> str:
            return await ctx.invoke("shipping:live", order_id)

        runner = LocalRunner(checkout)
        runner.mock_invoke("shipping", "label-1")
        assert (await runner.run("A-1")).result == "label-1"
        ```
        """
        self._engage_mocks().invokes[_mock_name(name)] = mock = Mock(outcomes)
        return mock

    def mock_callback(self, name: str, *outcomes: Any, after: Duration = 0) -> Mock:
        """Answers each callback with this name, `after` it opens, and any that is open already. Returns a `Mock`.

        An exception rejects it. Its submitter still runs.

        ```python
        runner = LocalRunner(orders)
        runner.mock_callback("approval", "yes", after=timedelta(hours=2))
        assert (await runner.run("A-1")).result == "yes"
        ```
        """
        mock = Mock(tuple(map(callback_outcome, outcomes)))
        with self._world.lock:
            self._engage_mocks().add_callback(_mock_name(name), mock, to_seconds(after, "after="))
        return mock

    def _engage_mocks(self) -> Mocks:
        """Until the first mock, no call and no body need pass through them."""
        with self._world.lock:
            if self._mocks not in self._platform.interceptors:
                self._platform.interceptors.insert(0, self._mocks)
                self._platform.body_wrappers.insert(0, self._mocks.wrap_body)
        return self._mocks

    async def close(self) -> None:
        """Ends the invocations that are still running. Needed only if a test leaves a step unfinished.

        Leaving `async with LocalRunner(...)` calls it.

        ```python
        runner = LocalRunner(orders)
        await runner.start("A-1")
        await runner.close()
        ```
        """
        with self._world.lock:
            self._world.closed = True
            for sandbox in self._world.sandboxes:
                sandbox.kill()
        await self._world.run_until(lambda: not self._world.sandboxes, skips=True)
        self._warnings.flush()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _create(self, payload: Any) -> Execution:
        text = to_json(payload)
        with self._world.lock:
            if self._world.closed:
                raise RuntimeError("This runner is closed. Make a new LocalRunner.")
            try:
                arn = self._world.service.start_execution(
                    _UNDER_TEST, text, timeout=self._execution_timeout, execution_id=self._execution_id
                )
            except ServiceError as refusal:
                raise ValueError(f"The service refused the input. {refusal}") from None
            self._executions[arn] = self._handler, _UNDER_TEST, None
        return self._handle(arn)

    def _handle(self, arn: str) -> Execution:
        port = WorldPort(self._world, self._call_from_outside)
        return Execution(self._world, arn, result_codec_of(_workflow_of(self._handler)), port, self._is_cancellable)

    def _is_cancellable(self, arn: str) -> bool:
        return bool(getattr(self._executions[arn][0], DURABLE_MARK).cancellable)

    def _call_from_outside(self, method: str, parameters: Json) -> Json:
        return self._platform.api(None, method, parameters)

    def _call(self, caller: str | None, method: str, parameters: Json) -> Json:
        if not method.startswith(READS):
            self._world.tick()
        return self._api.call(method, parameters, partial(self._start, caller))

    def _start(
        self,
        caller: str | None,
        function: str,
        payload: str,
        name: str | None,
        tenant_id: str | None,
        trace_header: str | None,
    ) -> str:
        if self._world.closed:
            raise invalid("This runner is closed. Make a new LocalRunner.")
        bare = bare_name(function)
        own = self._executions[caller][0] if caller and function_name_of(caller) == function_name_of(function) else None
        qualified = self._functions.get(function) or self._functions.get(f"{bare}:{function.rpartition(':')[2]}")
        target = qualified or own or self._functions.get(bare) or (self._handler if bare == _UNDER_TEST else None)
        if target is None:
            raise not_found(f"Function not found: {bare}. Pass it to LocalRunner in functions=.")
        if not is_durable(target):
            raise invalid(f"{bare} is not durable, so it has no executions. Call it with ctx.invoke().")
        arn = self._world.service.start_execution(
            function,
            payload,
            name=name,
            timeout=self._execution_timeout,
            synchronous=False,
            execution_id=str(uuid.uuid3(uuid.NAMESPACE_URL, f"{bare}/{name}")),  # as Lambda's follows from the name
            tenant_id=tenant_id,
            trace_header=trace_header,
        )
        self._executions.setdefault(arn, (target, bare, tenant_id))
        if (envelope := read_envelope(payload, name or "")) is not None:
            self._world.successors[envelope.previous_arn] = arn
        return arn

    def _dispatch(self) -> None:
        service = self._world.service
        for invoke in service.take_invokes():
            name = bare_name(invoke.function)
            if (target := self._mocks.target(invoke, name) or self._target(invoke.function)) is None:
                unknown = {"ErrorType": "ResourceNotFoundException", "ErrorMessage": f"Function not found: {name}"}
                self._world.later(0, partial(service.finish_invoke, invoke, status="FAILED", error=unknown))
            elif is_durable(target):
                arn = service.start_execution(invoke.function, invoke.payload, synchronous=False, parent=invoke)
                self._executions[arn] = target, name, invoke.tenant_id
            else:
                PlainCall(self._platform, target, invoke, name).start()
        for arn in service.runnable():
            handler, name, tenant_id = self._executions[arn]
            DurableCall(self._platform, handler, service.begin_invocation(arn), name, tenant_id).start()

    def _function_exists(self, function: str) -> bool:
        mocked = self._mocks.mocked_functions | self._mocks.invokes.keys()
        return self._target(function) is not None or function in mocked or bare_name(function) in mocked

    def _target(self, function: str) -> Handler | None:
        return self._functions.get(function) or self._functions.get(bare_name(function))


def _mock_name(name: str) -> str | None:
    if not isinstance(name, str) or not name:
        raise TypeError(f"A mock takes the operation's name as text, not {name!r}. A step has its function's name.")
    return wire_name(name)


def _workflow_of(handler: Handler) -> Any:
    """What `@durable_execution` was given: the first function, going inwards, without its mark."""
    return inspect.unwrap(handler, stop=lambda function: not hasattr(function, DURABLE_MARK))
