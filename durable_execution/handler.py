"""The decorator that makes a workflow a Lambda handler."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Final, Literal, TypedDict, Unpack, overload

from .batch import require_count
from .cancellation import CancellationToken
from .context import DurableContext
from .cpython import running_loop
from .durations import Duration, to_seconds
from .middleware import blame_event_reader, split_off_movable, wrap_again
from .operations.arguments import check_body, check_plugins, check_serializer, is_async
from .operations.continuation import result_codec_of
from .operations.execution import HandlerRun
from .protocol.attempts import TimedTransport
from .protocol.transport import Transport
from .runtime import HOST_ATTRIBUTE, ExecutionState, Host, Invocation, Kernel, Options
from .serialization import Serializer, declared_type, external_codec
from .warm_up import warm_up

if TYPE_CHECKING:
    from .chains.directory import BaseDirectory
    from .plugins import Plugin

Workflow = Callable[[Any, DurableContext], Awaitable[Any]]
LambdaHandler = Callable[[Any, Any], dict[str, Any]]

_SHORTEST_POLL_SECONDS = 0.05
"""A call takes about 30 ms, and a step's outcome waits for one that is under way."""
DURABLE_MARK: Final = "__durable_execution__"
"""Holds each handler's options. `functools.wraps` carries it through middleware."""


class _Options(TypedDict, total=False):
    cancellable: bool
    cancel_grace: Duration
    suspend_grace: Duration | None
    deadline_margin: Duration | None
    serializer: Serializer | None
    plugins: Iterable[Plugin]
    log_replays: bool
    client: Any
    directory: BaseDirectory | None
    on_nondeterminism: Literal["fail", "hold"]
    continue_after_operations: int
    continue_after_age: Duration
    poll_interval: Duration


@overload
def durable_execution(workflow: Workflow, /, **options: Unpack[_Options]) -> LambdaHandler: ...
@overload
def durable_execution(**options: Unpack[_Options]) -> Callable[[Workflow], LambdaHandler]: ...
def durable_execution(
    workflow: Workflow | None = None,
    /,
    *,
    cancellable: bool = False,
    cancel_grace: Duration = 5,
    suspend_grace: Duration | None = None,
    deadline_margin: Duration | None = None,
    serializer: Serializer | None = None,
    plugins: Iterable[Plugin] = (),
    log_replays: bool = False,
    client: Any = None,
    directory: BaseDirectory | None = None,
    on_nondeterminism: Literal["fail", "hold"] = "fail",
    continue_after_operations: int = 1000,
    continue_after_age: Duration = timedelta(days=300),
    poll_interval: Duration = 1,
) -> LambdaHandler | Callable[[Workflow], LambdaHandler]:
    """Turns `async def workflow(event, ctx)` into a synchronous Lambda handler. Its annotations type its JSON.

    Each invocation replays the workflow from the top, and operations that have finished give their stored outcomes. So
    it must decide the same way each time: keep I/O, clocks and randomness in steps. An exception that escapes fails the
    execution. A cancel from outside needs `cancellable`, and fires `ctx.token`.

    - `cancellable`: open a callback through which the execution can be cancelled, with cleanup.
    - `cancel_grace`: how long a cancelled body may take to stop before it is abandoned.
    - `suspend_grace`: how long running steps may delay a suspension. By default, for as long as they run.
    - `deadline_margin`: fire all tokens this long before the function's timeout, and go on in a new invocation.
    - `serializer`: the default for the results of steps, contexts and conditions.
    - `plugins`: observers of invocations, operations and attempts.
    - `log_replays`: keep `ctx.logger` on while replaying.
    - `client`: a boto3 Lambda client to call the service with.
    - `directory`: a table in which to keep each name's current execution, open slots and published value.
    - `on_nondeterminism`: with "hold", code that does not match its history suspends until that is mended.
    - `continue_after_operations`, `continue_after_age`: when `ctx.should_continue_as_new` turns true.
    - `poll_interval`: how often to ask for a cancel, an answer or a message while a body keeps the invocation open.

    ```python
    @durable_execution(cancellable=True)
    async def handler(order_number: int, ctx: DurableContext) -> str:
        await ctx.wait(timedelta(hours=1))
        return await ctx.step(charge, f"A-{order_number}")
    ```
    """
    if (poll_seconds := to_seconds(poll_interval, "poll_interval=")) < _SHORTEST_POLL_SECONDS:
        raise ValueError(f"poll_interval= must be {_SHORTEST_POLL_SECONDS} s or more, not {poll_seconds:g} s.")
    if on_nondeterminism not in ("fail", "hold"):
        raise ValueError(f'on_nondeterminism= takes "fail" or "hold", not {on_nondeterminism!r}.')
    require_count(continue_after_operations or 0, "continue_after_operations=", 1)
    if directory is not None:
        from .chains.directory import check_directory

        check_directory(directory)
    options = Options(
        cancellable=cancellable,
        cancel_grace=to_seconds(cancel_grace, "cancel_grace="),
        suspend_grace=None if suspend_grace is None else to_seconds(suspend_grace, "suspend_grace="),
        deadline_margin=None if deadline_margin is None else to_seconds(deadline_margin, "deadline_margin="),
        serializer=check_serializer(serializer),
        log_replays=log_replays,
        plugins=check_plugins(plugins),
        client=client,
        directory=directory,
        holds_on_nondeterminism=on_nondeterminism == "hold",
        continue_after_operations=continue_after_operations,
        continue_after_age=to_seconds(continue_after_age, "continue_after_age="),
        poll_interval=poll_seconds,
    )
    transport: Transport | None = None
    if client is not None:
        from .protocol.boto import BotoTransport

        transport = BotoTransport(client)
    decorate = functools.partial(_make_handler, options, transport)
    return decorate if workflow is None else decorate(workflow)


def _make_handler(options: Options, transport: Transport | None, workflow: Workflow) -> LambdaHandler:
    workflow, wrappers = split_off_movable(workflow)
    check_body(workflow, ("event", "ctx"), 0, "@durable_execution")
    if getattr(workflow, DURABLE_MARK, False):
        raise TypeError("This function is a durable handler already. Apply @durable_execution once.")
    if not is_async(workflow) and not inspect.iscoroutinefunction(inspect.unwrap(workflow)):
        name = getattr(workflow, "__name__", "handler")
        raise TypeError(f"@durable_execution needs a coroutine function. Write `async def {name}(event, ctx)`.")

    package = str(getattr(inspect.unwrap(workflow), "__module__", "")).partition(".")[0]

    def call(event: Any, kernel: Kernel, token: CancellationToken) -> Awaitable[Any]:
        return workflow(event, DurableContext(kernel, None, token))

    def start(kernel: Kernel) -> None:
        # Not at decoration: the annotations may name classes that the module defines further down.
        reading = external_codec(declared_type(workflow, 0), None)
        writing = result_codec_of(workflow)
        HandlerRun(kernel, call, reading, writing)

    @functools.wraps(workflow)
    def handler(event: Any, context: Any) -> dict[str, Any]:
        if running_loop() is not None:
            raise RuntimeError(
                "A durable handler runs its own event loop, so it cannot be called from async code. In a test, use "
                "`await durable_execution.testing.LocalRunner(handler).run(event)`; in a workflow, use ctx.invoke()."
            )
        try:
            state = ExecutionState(event)
        except ValueError as error:
            blame_event_reader(error)
            raise
        return Invocation(state, context, _host(context, transport), options, package).run(start)

    warm_up(workflow, connects=transport is None)
    setattr(handler, DURABLE_MARK, options)
    return wrap_again(handler, wrappers)


def _host(context: Any, transport: Transport | None) -> Host:
    if isinstance(local := getattr(context, HOST_ATTRIBUTE, None), Host):
        return local
    if transport is None:
        from .protocol.http import default_transport

        transport = default_transport()
    return Host(TimedTransport(transport, context))
