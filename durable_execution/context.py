"""The API that workflow code calls."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar, TypeVarTuple, Unpack, cast, overload

from .batch import BatchResult, Branch, Completion, CompletionRule
from .cancellation import CancellationToken
from .durations import Duration, to_seconds
from .errors import InvokeError
from .operations.arguments import (
    body_name,
    check_body,
    check_common,
    check_plain_function,
    check_policy,
    check_serializer,
    external_serializer,
    is_async,
    listed,
    name_for,
    result_codec,
    retry_policy,
)
from .operations.batch import Batch, Job, Rules
from .operations.callback import Callback, CallbackOperation, answer_codec, callback_timeouts
from .operations.child import ChildContext, ContextBody
from .operations.condition import DEFAULT_POLL, Condition, PollPolicy
from .operations.continuation import Continuation
from .operations.inbox import Inbox
from .operations.invoke import Invoke, check_target
from .operations.office import office_of
from .operations.options import (
    BatchOptions,
    BulkOptions,
    CallbackOptions,
    ChildOptions,
    InvokeOptions,
    StepOptions,
    SubmitterOptions,
)
from .operations.retrying import check_retry, with_retries
from .operations.saga import Saga
from .operations.step import StepContext, plan_step
from .operations.wait import Wait
from .operations.wait_for_callback import wait_for_callback
from .protocol.fingerprints import bulk_fingerprint, fingerprint, map_fingerprint, parallel_fingerprint
from .protocol.ids import NO_FINGERPRINT, Fingerprint
from .protocol.kinds import MAP, PARALLEL
from .protocol.limits import DELAY_SECONDS
from .protocol.records import EPOCH, moment
from .retry import Retry, RetryPolicy
from .runtime import RANDOM, Body, Call, Context, Kernel, Operation, Shield, current_scope
from .serialization import UNDECLARED, Codec, Serializer, external_codec

if TYPE_CHECKING:
    from uuid import UUID

T = TypeVar("T")
Item = TypeVar("Item")
Args = TypeVarTuple("Args")


class DurableContext:
    """Starts durable operations. A handler gets one as `ctx`, as does each child context and branch.

    An operation takes its id when it is called, and runs when it is awaited. Every operation takes these options:

    - `name` is shown in history, and a replay must repeat it. It defaults to the name of the body.
    - `token` cancels the operation, as does the token of an enclosing context. The operation then raises
      `OperationCanceledError`, records no failure and is not retried.
    - `key` is text that finds the operation's record in place of its position. A replay may then make the recorded
      calls in any order and from any task, so long as it makes them all before it waits for a new one. Using a key
      twice in one context raises `ValueError`.

    A duration is a number of seconds or a `timedelta`.

    ```python
    receipt = await ctx.step(charge, "A-1", name="payment")
    ctx.logger.info("Charged: %s", receipt)
    ```
    """

    def __init__(self, kernel: Kernel, operation: Operation | None, token: CancellationToken) -> None:
        self._kernel = kernel
        self._operation = operation
        self._token = token
        inside = kernel.root if operation is None else operation.inside
        assert inside is not None
        inside.public = self

    @property
    def token(self) -> CancellationToken:
        """Fires when this context is cancelled or the invocation ends."""
        return self._token

    @cached_property
    def logger(self) -> logging.LoggerAdapter[logging.Logger]:
        """Writes JSON lines with the execution's fields, and is silent while replaying."""
        return self._kernel.log.logger(self._operation, is_muted=self._kernel.is_muted)

    @property
    def is_replaying(self) -> bool:
        """Whether an earlier invocation has run this code already. Never let it decide which operations run."""
        return self._kernel.is_replaying

    @property
    def execution_arn(self) -> str:
        """The execution's ARN, which is the same in every invocation."""
        return self._kernel.arn

    @property
    def lambda_context(self) -> Any:
        """The context that Lambda gave this invocation. It differs from one invocation to the next."""
        return self._kernel.lambda_context

    @overload
    def step(
        self,
        body: Callable[[StepContext, CancellationToken, *Args], Awaitable[T]],
        /,
        *args: *Args,
        **options: Unpack[StepOptions],
    ) -> Coroutine[object, None, T]: ...
    @overload
    def step(
        self,
        body: Callable[[StepContext, CancellationToken, *Args], T],
        /,
        *args: *Args,
        **options: Unpack[StepOptions],
    ) -> Coroutine[object, None, T]: ...
    def step(  # type: ignore[misc]  # mypy cannot match *Args to an implementation
        self,
        body: Callable[..., Any],
        /,
        *args: Any,
        name: str | None = None,
        key: str | None = None,
        token: CancellationToken | None = None,
        result_type: Any = UNDECLARED,
        serializer: Serializer | None = None,
        retry: RetryPolicy | None = None,
        timeout: Duration | None = None,
        at_most_once: bool = False,
        interrupt: bool | None = None,
    ) -> Coroutine[object, None, Any]:
        """Runs `body(step, token, *args)`, stores its result or error, and gives that.

        A replay gives the stored outcome without calling the body. A cancel fires the body's token, and stores no
        failure. `interrupt` says whether it also raises inside the body: by default it does in a coroutine, and does
        not in a `def` body, which runs on a thread.

        `retry` defaults to `Retry()`, and `timeout` bounds each attempt. An attempt that a crash cut short runs again.
        With `at_most_once` it counts as failed instead: add `retry=Retry.NEVER` for a body that never runs twice.

        ```python
        async def charge(step: StepContext, token: CancellationToken, order_id: str) -> str:
            return f"receipt-{order_id}"  # I/O goes here

        receipt = await ctx.step(charge, "A-1", retry=Retry(attempts=3), timeout=10)
        ```
        """
        call = "ctx.step()"
        begin = plan_step(
            self._kernel,
            call,
            body,
            args,
            name=name,
            key=key,
            token=token,
            result_type=result_type,
            serializer=serializer,
            retry=retry,
            timeout=timeout,
            at_most_once=at_most_once,
            interrupt=interrupt,
        )
        return self._kernel.hand_out(call, begin(self._kernel.scope(call, keyed=key is not None)))

    @overload
    def run_in_child_context(
        self,
        body: Callable[[DurableContext, CancellationToken, *Args], Awaitable[T]],
        /,
        *args: *Args,
        **options: Unpack[ChildOptions],
    ) -> Coroutine[object, None, T]: ...
    @overload
    def run_in_child_context(
        self,
        body: Callable[[DurableContext, CancellationToken, *Args], T],
        /,
        *args: *Args,
        **options: Unpack[ChildOptions],
    ) -> Coroutine[object, None, T]: ...
    def run_in_child_context(  # type: ignore[misc]
        self,
        body: Callable[..., Any],
        /,
        *args: Any,
        name: str | None = None,
        key: str | None = None,
        token: CancellationToken | None = None,
        result_type: Any = UNDECLARED,
        serializer: Serializer | None = None,
        retry: RetryPolicy | None = None,
    ) -> Coroutine[object, None, Any]:
        """Runs the workflow code `body(ctx, token, *args)` as one unit, and gives its result.

        Once it has finished, a replay skips it, so it must affect its caller only through its result. A cancel reaches
        every operation inside it. With `retry`, a failure runs the whole body again in a new child context, whose steps
        have new idempotency keys.

        ```python
        async def charge_later(ctx: DurableContext, token: CancellationToken, order_id: str) -> str:
            await ctx.wait(60)
            return await ctx.step(charge, order_id)

        receipt = await ctx.run_in_child_context(charge_later, "A-1")
        ```
        """
        call = "ctx.run_in_child_context()"
        check_body(body, ("ctx", "token"), len(args), call)
        check_retry(retry)
        request = self._call(call, name_for(name, body), token, key, fingerprint(body, args), args)
        inside, codec = _with_context(body, args), self._codec(body, result_type, serializer)

        def attempt(each: Call) -> Callable[[], Coroutine[Any, Any, Any]]:
            return ChildContext(each, "RunInChildContext", inside, codec).result

        return self._kernel.hand_out(call, with_retries(request, attempt, retry))

    def wait(
        self,
        duration: Duration,
        *,
        name: str | None = None,
        key: str | None = None,
        token: CancellationToken | None = None,
    ) -> Coroutine[object, None, None]:
        """Returns after `duration`, rounded up to whole seconds. If nothing else is running, the invocation ends.

        A replay waits only for what is left of it. A cancel ends the wait with `OperationCanceledError`.

        ```python
        await ctx.wait(timedelta(days=7), name="trial")
        ```
        """
        seconds = to_seconds(duration, "The duration of ctx.wait()", limit=DELAY_SECONDS)
        wait = Wait(self._call("ctx.wait()", name, token, key), seconds=seconds)
        return self._kernel.hand_out("ctx.wait()", wait.elapse())

    def wait_until(
        self, when: datetime, *, name: str | None = None, key: str | None = None, token: CancellationToken | None = None
    ) -> Coroutine[object, None, None]:
        """Returns at `when`, which needs a time zone, or after a second if that has passed.

        A replay waits only for what is left of it. A cancel ends the wait with `OperationCanceledError`.

        ```python
        await ctx.wait_until(ctx.now().replace(hour=9, minute=0) + timedelta(days=1))
        ```
        """
        if not isinstance(when, datetime):
            raise TypeError(f"ctx.wait_until() takes a datetime, not {type(when).__name__}. Or use ctx.wait().")
        if when.utcoffset() is None:
            raise ValueError("ctx.wait_until() needs a datetime with a time zone, such as one made from ctx.now().")
        call, until_ms = self._call("ctx.wait_until()", name, token, key), (when - EPOCH) / timedelta(milliseconds=1)
        to_seconds(max(0, until_ms - call.scope.context.now_ms()) / 1000, f"The wait until {when}", limit=DELAY_SECONDS)
        return self._kernel.hand_out("ctx.wait_until()", Wait(call, until_ms=until_ms).elapse())

    @overload
    def create_callback(self, **options: Unpack[CallbackOptions]) -> Coroutine[object, None, Callback[str]]: ...
    @overload
    def create_callback(
        self, *, result_type: type[T], serializer: Serializer | None = None, **options: Unpack[CallbackOptions]
    ) -> Coroutine[object, None, Callback[T]]: ...
    @overload
    def create_callback(
        self, *, result_type: Any = ..., serializer: Serializer | None = None, **options: Unpack[CallbackOptions]
    ) -> Coroutine[object, None, Callback[Any]]: ...
    def create_callback(
        self,
        *,
        name: str | None = None,
        key: str | None = None,
        token: CancellationToken | None = None,
        result_type: Any = UNDECLARED,
        serializer: Serializer | None = None,
        timeout: Duration | None = None,
        heartbeat_timeout: Duration | None = None,
    ) -> Coroutine[object, None, Callback[Any]]:
        """Opens a callback, and gives a `Callback` with the id that something outside is to answer.

        The answer is raw text, unless `result_type` or `serializer` says how to read it. A replay gives the same id. A
        cancel stops the waiting, but the callback stays open and its sender is not told.

        ```python
        callback = await ctx.create_callback(name="approval", timeout=timedelta(days=3))
        await ctx.step(notify, f"Please answer {callback.id}")
        answer = await callback.result()
        ```
        """
        timeouts, codec = callback_timeouts(timeout, heartbeat_timeout), answer_codec(result_type, serializer)
        call = "ctx.create_callback()"
        callback = CallbackOperation(self._call(call, name, token, key), timeouts)
        return self._kernel.hand_out(call, callback.create(codec))

    @overload
    def wait_for_callback(
        self,
        submitter: Callable[[str, StepContext, CancellationToken, *Args], object],
        /,
        *args: *Args,
        **options: Unpack[SubmitterOptions],
    ) -> Coroutine[object, None, str]: ...
    @overload
    def wait_for_callback(
        self,
        submitter: Callable[[str, StepContext, CancellationToken, *Args], object],
        /,
        *args: *Args,
        result_type: type[T],
        serializer: Serializer | None = None,
        **options: Unpack[SubmitterOptions],
    ) -> Coroutine[object, None, T]: ...
    @overload
    def wait_for_callback(
        self,
        submitter: Callable[[str, StepContext, CancellationToken, *Args], object],
        /,
        *args: *Args,
        result_type: Any = ...,
        serializer: Serializer | None = None,
        **options: Unpack[SubmitterOptions],
    ) -> Coroutine[object, None, Any]: ...
    def wait_for_callback(  # type: ignore[misc]
        self,
        submitter: Callable[..., Any],
        /,
        *args: Any,
        name: str | None = None,
        key: str | None = None,
        token: CancellationToken | None = None,
        result_type: Any = UNDECLARED,
        serializer: Serializer | None = None,
        timeout: Duration | None = None,
        heartbeat_timeout: Duration | None = None,
        retry: RetryPolicy | None = None,
    ) -> Coroutine[object, None, Any]:
        """Opens a callback, runs `submitter(callback_id, step, token, *args)` as a step, and gives the answer.

        The answer is raw text, unless `result_type` or `serializer` says how to read it. A rejection or a timeout
        raises a `CallbackError`. `retry` is the submitter's. A replay does not repeat a submitter that has finished. A
        cancel stops the submitter or the waiting, but the callback stays open.

        ```python
        async def ask(callback_id: str, step: StepContext, token: CancellationToken) -> None:
            step.logger.info("Please answer %s", callback_id)

        approved = await ctx.wait_for_callback(ask, name="approval", result_type=bool, timeout=timedelta(days=3))
        ```
        """
        call = "ctx.wait_for_callback()"
        check_body(submitter, ("callback_id", "step", "token"), len(args), call)
        answer = wait_for_callback(
            self._call(call, name_for(name, submitter), token, key, fingerprint(submitter, args), args),
            Body(submitter, args, not is_async(submitter), protected=True),
            answer_codec(result_type, serializer),
            timeouts=callback_timeouts(timeout, heartbeat_timeout),
            retry=retry_policy(retry),
        )
        return self._kernel.hand_out(call, answer)

    def wait_for_condition(
        self,
        check: Callable[[T, StepContext, CancellationToken, *Args], Awaitable[T] | T],
        /,
        *args: *Args,
        initial_state: T = None,  # type: ignore[assignment]
        until: Callable[[T], object] = bool,
        poll: Retry | Callable[[T, int], Duration | None] | None = None,
        name: str | None = None,
        key: str | None = None,
        token: CancellationToken | None = None,
        result_type: Any = UNDECLARED,
        serializer: Serializer | None = None,
    ) -> Coroutine[object, None, T]:
        """Calls `check(state, step, token, *args)` for a new state until `until(state)` holds, and gives that state.

        `poll` gives the delays between checks, as a `Retry` or as `(state, attempt) -> duration | None`. When it gives
        up, `ConditionNotMetError` is raised. An error in `check` fails the operation at once. A replay goes on from the
        last stored state. A cancel, during a check or between two, stores no failure.

        ```python
        async def progress(percent: int, step: StepContext, token: CancellationToken) -> int:
            return percent + 50  # ask the job's service here

        await ctx.wait_for_condition(progress, initial_state=0, until=lambda percent: percent == 100)
        ```
        """
        call = "ctx.wait_for_condition()"
        check_body(check, ("state", "step", "token"), len(args), call)
        if until is not bool:
            check_plain_function(until, ("state",), "until=")
        policy: PollPolicy = DEFAULT_POLL if poll is None else poll
        if not isinstance(policy, Retry):
            check_policy(policy, "poll=", ("state", "attempt"))
        given = args if initial_state is None else (initial_state, *args)
        request = self._call(call, name_for(name, check), token, key, fingerprint(check, given), given)
        codec = self._codec(check, result_type, serializer)
        condition = Condition(request, Body(check, args, not is_async(check)), codec, initial_state, until, policy)
        return self._kernel.hand_out(call, condition.result())

    @overload
    def invoke(
        self, function: str, payload: Any = None, *, result_type: type[T], **options: Unpack[InvokeOptions]
    ) -> Coroutine[object, None, T]: ...
    @overload
    def invoke(
        self, function: str, payload: Any = None, *, result_type: Any = ..., **options: Unpack[InvokeOptions]
    ) -> Coroutine[object, None, Any]: ...
    def invoke(
        self,
        function: str,
        payload: Any = None,
        *,
        name: str | None = None,
        key: str | None = None,
        token: CancellationToken | None = None,
        result_type: Any = UNDECLARED,
        serializer: Serializer | None = None,
        tenant_id: str | None = None,
        payload_serializer: Serializer | None = None,
        retry: RetryPolicy | None = None,
        on_cancel: Literal["abandon", "cancel", "stop"] = "abandon",
    ) -> Coroutine[object, None, Any]:
        """Has the service call another Lambda function, and gives its result or raises `InvokeError`.

        A durable target needs a version or an alias in its name. A replay does not call it again, but with `retry` each
        attempt is a new call. `on_cancel` says what a cancel does to the target: "abandon" leaves it running, "cancel"
        cancels it and waits for its cleanup, and "stop" ends it with none.

        ```python
        label = await ctx.invoke("shipping:live", "A-1", result_type=str, on_cancel="cancel")
        ```
        """
        if on_cancel not in ("abandon", "cancel", "stop"):
            raise ValueError(f'on_cancel= takes "abandon", "cancel" or "stop", not {on_cancel!r}.')
        check_retry(retry)
        sending = external_codec(UNDECLARED, external_serializer(payload_serializer, "payload_serializer="))
        reading = external_codec(result_type, external_serializer(serializer))
        request = self._call("ctx.invoke()", name, token, key, fingerprint(None, (function, payload, tenant_id)))
        check_target(function, tenant_id)

        def attempt(each: Call) -> Callable[[], Coroutine[Any, Any, Any]]:
            if on_cancel == "abandon":
                return Invoke(each, function, tenant_id).prepare(payload, sending, reading)
            from .operations.owned_invoke import OwnedInvoke

            return OwnedInvoke(each, function, tenant_id, on_cancel).prepare(payload, sending, reading)

        return self._kernel.hand_out("ctx.invoke()", with_retries(request, attempt, retry, only=InvokeError))

    def start(
        self,
        function: str,
        payload: Any = None,
        *,
        execution_name: str | None = None,
        tenant_id: str | None = None,
        name: str | None = None,
        key: str | None = None,
        token: CancellationToken | None = None,
    ) -> Coroutine[object, None, str]:
        """Starts an execution of a durable function, and gives its ARN without waiting for it to end.

        It starts once, however often this is replayed, and a later cancel does not reach it. A used `execution_name`
        gives the old ARN if the payload is the same. Otherwise, and if Lambda refuses, this raises `InvokeError`.

        ```python
        arn = await ctx.start("shipping:live", "A-1", execution_name="ship-A-1")
        ```
        """
        from .operations.others import start

        call = self._call("ctx.start()", name, token, key, fingerprint(None, (function, payload, execution_name)))
        return self._kernel.hand_out("ctx.start()", start(call, function, payload, execution_name, tenant_id))

    def send(
        self,
        arn: str,
        body: Any,
        *,
        id: str | None = None,
        retry: RetryPolicy | None = None,
        name: str | None = None,
        key: str | None = None,
        token: CancellationToken | None = None,
    ) -> Coroutine[object, None, None]:
        """Puts a message in the inbox of another execution, or of its successor, or raises `MessageError`.

        It is received once, however often this is replayed. `retry` says how long to go on while that inbox is full or
        the service fails. If this is cancelled, the message may have been delivered.

        ```python
        arn = await ctx.start("plans:live", "basic")
        await ctx.send(arn, "pro", id="upgrade-1")
        ```
        """
        from .operations.others import send

        call = self._call("ctx.send()", name, token, key, fingerprint(None, (arn, body, id)))
        return self._kernel.hand_out("ctx.send()", send(call, arn, body, id, retry))

    @overload
    def inbox(self, type: type[T], /) -> Inbox[T]: ...
    @overload
    def inbox(self, type: Any = ..., /) -> Inbox[Any]: ...
    def inbox(self, type: Any = UNDECLARED, /) -> Inbox[Any]:
        """Opens the execution's one inbox, and gives it. Its messages have bodies of this type, or plain JSON values.

        Only the context that opened it may read it. A replay is given the same messages at the same points. When the
        workflow ends, after a cancel too, the inbox accepts no more.

        ```python
        async for message in ctx.inbox(str):
            if message.body == "leave":
                break
            await ctx.step(notify, f"Your plan is now {message.body}")
        ```
        """
        scope = self._kernel.scope("ctx.inbox()", keyed=True)
        return Inbox(office_of(self._kernel).mailbox.open(scope, type))

    def publish(self, value: Any) -> None:
        """Makes `value` what `published` gives outside, until a later call here or in a successor replaces it.

        It is not awaited. The value is stored with the next checkpoint, unless it is unchanged. A replay stores nothing
        again. It still works after a cancel.

        ```python
        ctx.publish({"stage": "packing"})
        ```
        """
        scope = self._kernel.scope("ctx.publish()", keyed=True)
        office_of(self._kernel).publisher.publish(scope.context, value)

    @property
    def should_continue_as_new(self) -> bool:
        """Whether history has grown long, or the execution old. It turns true at the same point on every replay.

        It wakes nobody, so give a wait that could outlast the execution a timeout.
        """
        scope = self._kernel.scope("ctx.should_continue_as_new", keyed=True)
        return office_of(self._kernel).growth.is_enough(scope.context.now_ms())

    def continue_as_new(self, input: Any = None, *, alias: str | None = None) -> Continuation:
        """Gives the value that the handler returns to go on in a new execution, with a fresh history and this input.

        The successor runs on `alias`, or else on the one that was invoked. It inherits unread messages and the
        published value. A replay starts no second one. If a cancel comes first, none starts.

        ```python
        @durable_execution
        async def handler(months_left: int, ctx: DurableContext) -> str | Continuation:
            await ctx.wait(timedelta(days=30))
            return ctx.continue_as_new(months_left - 1) if months_left > 1 else "ended"
        ```
        """
        if self._kernel.scope("ctx.continue_as_new()", keyed=True).context is not self._kernel.root:
            raise RuntimeError(
                "ctx.continue_as_new() was called in a child context. Return the state from it, and have the handler "
                "return ctx.continue_as_new(state)."
            )
        return office_of(self._kernel).continuation(input, alias)

    def patched(self, name: str) -> bool:
        """Gives False if the execution went past this point before the call was there, and else True.

        The answer for a name is stored, so every replay gets the same one. A cancel does not affect it.

        ```python
        if ctx.patched("send-receipt"):
            await ctx.step(notify, "Here is your receipt")
        ```
        """
        scope = self._kernel.scope("ctx.patched()", keyed=True)
        return office_of(self._kernel).patches.is_patched(scope.context, name)

    @overload
    def parallel(
        self,
        branches: Iterable[Callable[[DurableContext, CancellationToken], Awaitable[T]] | Branch[T]],
        /,
        **options: Unpack[BatchOptions],
    ) -> Coroutine[object, None, BatchResult[T]]: ...
    @overload
    def parallel(
        self,
        branches: Iterable[Callable[[DurableContext, CancellationToken], Any] | Branch[Any]],
        /,
        **options: Unpack[BatchOptions],
    ) -> Coroutine[object, None, BatchResult[Any]]: ...
    def parallel(
        self,
        branches: Iterable[Any],
        /,
        *,
        name: str | None = None,
        key: str | None = None,
        token: CancellationToken | None = None,
        result_type: Any = UNDECLARED,
        serializer: Serializer | None = None,
        item_serializer: Serializer | None = None,
        max_concurrency: int | None = None,
        completion: Completion | CompletionRule | None = None,
        flat: bool = False,
    ) -> Coroutine[object, None, BatchResult[Any]]:
        """Runs each branch, a `body(ctx, token)` or a `Branch`, in a child context, and gives a `BatchResult`.

        With no `completion`, the first failure cancels the rest and is raised. A batch that ends early cancels its
        running branches, waits for them to unwind, and never starts the queued ones. A cancel does the same, and raises
        `OperationCanceledError`. A replay gives the same result, and repeats no stored step.

        `flat` stores no context for each branch. `result_type` and `item_serializer` are the branches'; `serializer` is
        the whole result's.

        ```python
        batch = await ctx.parallel([Branch(fulfil, "A-1"), Branch(fulfil, "A-2")])
        first, second = batch.results
        ```
        """
        call, jobs, calls = "ctx.parallel()", [], []
        check_serializer(item_serializer, "item_serializer=")
        for index, given in enumerate(listed(branches, call)):
            branch = given if isinstance(given, Branch) else Branch(given)
            body, args = branch._body, branch._args
            check_body(body, ("ctx", "token"), len(args), call)
            check_common(branch._name, branch._token)
            label = branch._name or body_name(body) or f"parallel-branch-{index}"
            codec = self._codec(body, result_type, item_serializer)
            jobs.append(Job(label, _with_context(body, args), codec, branch._token))
            calls.append((label, body, args))
        rules, whole = Rules(max_concurrency, completion, flat).check(len(jobs)), _whole_codec(serializer)
        given = [arg for _, _, args in calls for arg in args]
        batch = Batch(
            self._call(call, name, token, key, parallel_fingerprint(calls), given), PARALLEL, jobs, rules, whole
        )
        return self._kernel.hand_out(call, batch.result())

    @overload
    def map(
        self,
        items: Iterable[Item],
        body: Callable[[DurableContext, CancellationToken, Item], Awaitable[T]],
        /,
        *,
        item_name: Callable[[Item, int], str] | None = None,
        **options: Unpack[BatchOptions],
    ) -> Coroutine[object, None, BatchResult[T]]: ...
    @overload
    def map(
        self,
        items: Iterable[Item],
        body: Callable[[DurableContext, CancellationToken, Item], T],
        /,
        *,
        item_name: Callable[[Item, int], str] | None = None,
        **options: Unpack[BatchOptions],
    ) -> Coroutine[object, None, BatchResult[T]]: ...
    def map(
        self,
        items: Iterable[Any],
        body: Callable[..., Any],
        /,
        *,
        name: str | None = None,
        key: str | None = None,
        token: CancellationToken | None = None,
        result_type: Any = UNDECLARED,
        serializer: Serializer | None = None,
        item_serializer: Serializer | None = None,
        max_concurrency: int | None = None,
        completion: Completion | CompletionRule | None = None,
        flat: bool = False,
        item_name: Callable[[Any, int], str] | None = None,
    ) -> Coroutine[object, None, BatchResult[Any]]:
        """Runs `body(ctx, token, item)` for each item in a child context, and gives a `BatchResult`.

        The items are read at once, and must be the same on every replay. A set is sorted. Failures, a cancel and the
        options work as in `parallel`. `item_name(item, index)` names each item in history.

        ```python
        batch = await ctx.map(["A-1", "A-2", "A-3"], fulfil, max_concurrency=2)
        assert len(batch.results) == 3
        ```
        """
        call, jobs = "ctx.map()", []
        check_body(body, ("ctx", "token", "item"), 0, call)
        if item_name is not None:
            check_plain_function(item_name, ("item", "index"), "item_name=")
        codec = self._codec(body, result_type, check_serializer(item_serializer, "item_serializer="))
        for index, item in enumerate(items := listed(items, call)):
            label = f"map-item-{index}" if item_name is None else item_name(item, index)
            if not isinstance(label, str):
                raise TypeError(f"item_name= must return text, not {type(label).__name__}. Return str(...).")
            jobs.append(Job(label, _with_context(body, (item,)), codec))
        rules, whole = Rules(max_concurrency, completion, flat).check(len(jobs)), _whole_codec(serializer)
        given = map_fingerprint(items)
        batch = Batch(self._call(call, name_for(name, body), token, key, given), MAP, jobs, rules, whole)
        return self._kernel.hand_out(call, batch.result())

    @overload
    def map_steps(
        self,
        items: Iterable[Item],
        body: Callable[[StepContext, CancellationToken, Item], Awaitable[T]],
        /,
        **options: Unpack[BulkOptions],
    ) -> Coroutine[object, None, BatchResult[T]]: ...
    @overload
    def map_steps(
        self,
        items: Iterable[Item],
        body: Callable[[StepContext, CancellationToken, Item], T],
        /,
        **options: Unpack[BulkOptions],
    ) -> Coroutine[object, None, BatchResult[T]]: ...
    def map_steps(
        self,
        items: Iterable[Any],
        body: Callable[..., Any],
        /,
        *,
        name: str | None = None,
        key: str | None = None,
        token: CancellationToken | None = None,
        result_type: Any = UNDECLARED,
        serializer: Serializer | None = None,
        max_concurrency: int | None = None,
        rate: float | None = None,
        retry: RetryPolicy | None = None,
        timeout: Duration | None = None,
        interrupt: bool | None = None,
        completion: Completion | CompletionRule | None = None,
        save_every: Duration = 1,
        keep_results: bool = True,
    ) -> Coroutine[object, None, BatchResult[Any]]:
        """Runs `body(step, token, item)` for up to a million items, and gives a `BatchResult`.

        Each item has a step's retries, timeout and idempotency key. Outcomes are stored together, each `save_every`, so
        the job costs few operations. It goes on over as many invocations as it needs. `rate` is the most attempts to
        start in a second. With no `completion`, the first failure is raised.

        A replay needs the same items, and runs only those whose outcome was not stored. A cancel starts no more items,
        stops the running ones and stores no failure.

        ```python
        batch = await ctx.map_steps([f"A-{n}" for n in range(20)], charge, max_concurrency=5, completion=Completion())
        ctx.logger.info("%d charges failed", len(batch.errors))
        ```
        """
        from .operations.bulk.map_steps import MapSteps
        from .operations.bulk.plan import make_plan

        plan = make_plan(
            items,
            body,
            max_concurrency=max_concurrency,
            rate=rate,
            retry=retry,
            timeout=timeout,
            interrupt=interrupt,
            completion=completion,
            save_every=save_every,
            keep_results=keep_results,
        )
        codec = self._codec(body, result_type, serializer)
        call = self._call("ctx.map_steps()", name_for(name, body), token, key, bulk_fingerprint(plan.items))
        return self._kernel.hand_out("ctx.map_steps()", MapSteps(call, plan, codec).result())

    def saga(self) -> Saga:
        """Gives a `Saga`: a block whose `on_failure` steps run in reverse if it fails or is cancelled.

        A suspension undoes nothing. A replay adds the same undo steps again, and repeats none that has finished.

        ```python
        async with ctx.saga() as saga:
            saga.on_failure(refund, "A-1")
            await ctx.step(charge, "A-1")
            await ctx.invoke("shipping:live", "A-1")
        ```
        """
        return Saga(self._kernel, _with_context)

    def shield(self) -> AbstractAsyncContextManager[None, None]:
        """Gives a block whose operations ignore a cancel of the enclosing contexts, and replay like any others.

        Use it for durable cleanup, or for operations that must not be parted.

        ```python
        async with ctx.shield():
            receipt = await ctx.step(charge, "A-1")
            await ctx.step(notify, receipt)
        ```
        """
        return Shield(self._kernel)

    def now(self) -> datetime:
        """Gives the service's time, in UTC, of the event that workflow code last waited for.

        It is the same on every replay, and still works after a cancel.

        ```python
        due = ctx.now() + timedelta(days=30)
        ```
        """
        return moment(self._kernel.scope("ctx.now()").context.now_ms())

    def uuid4(self) -> UUID:
        """Gives a UUID that is the same on every replay, and still works after a cancel.

        It follows from the execution's id, so it is no secret.

        ```python
        order_id = f"order-{ctx.uuid4()}"
        ```
        """
        from uuid import UUID

        return UUID(self._draw("ctx.uuid4()"), version=4)

    def random(self) -> float:
        """Gives a number from 0 up to 1 that is the same on every replay, and still works after a cancel.

        ```python
        await ctx.wait(60 + 60 * ctx.random())
        ```
        """
        return (int(self._draw("ctx.random()"), 16) >> 75) / (1 << 53)

    def _draw(self, call: str) -> str:
        return self._kernel.unique(self._kernel.scope(call).take(RANDOM)[3])

    def _call(
        self,
        call: str,
        name: str | None,
        token: CancellationToken | None,
        key: str | None,
        given: Fingerprint = NO_FINGERPRINT,
        args: Sequence[Any] = (),
    ) -> Call:
        check_common(name, token, key)
        return Call(self._kernel, self._kernel.scope(call, keyed=key is not None), name, token, key, given, args)

    def _codec(self, body: Any, result_type: Any, serializer: Serializer | None) -> Codec:
        return result_codec(body, result_type, serializer, self._kernel.options.serializer)


def current_context() -> DurableContext | None:
    """The innermost context of the workflow code that calls this. None in a body, in a thread, or outside a workflow.

    It lets a library make durable calls without being handed `ctx`.
    """
    if (scope := current_scope()) is None:
        return None
    contexts = cast(Iterable[Context], scope.context.lineage())
    return next((context.public for context in contexts if context.public is not None), None)


def _with_context(body: Callable[..., Any], args: tuple[Any, ...]) -> ContextBody:
    return lambda context, token: body(DurableContext(context.kernel, context, token), token, *args)


def _whole_codec(serializer: Serializer | None) -> Codec | None:
    return None if serializer is None else result_codec(None, UNDECLARED, serializer, None)
