"""Plays Lambda for one call of a function: its context, its timeout, its thread and its way to the service."""

import asyncio
import contextvars
import inspect
import json
import selectors
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from ..chains.directory import BaseDirectory
from ..client.arguments import to_json
from ..local.service import ChainedInvoke, ErrorObject, Invocation
from ..protocol.limits import ERROR_BYTES, PAGE_ITEMS
from ..protocol.port import Port
from ..runtime import HOST_ATTRIBUTE, Body, Host, Kernel, Operation, QueueLoop
from ..serialization import encode_error
from .clock import MICROSECONDS
from .guard.host import GuardedHost
from .virtual_time import SandboxThread, VirtualSelector
from .world import Sandbox, World

_encode = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode
_decode = json.JSONDecoder().raw_decode

T = TypeVar("T")
Json = dict[str, Any]
Interceptor = Callable[[Json, Callable[[], Json]], Json]
"""Stands between a checkpoint request and the service. Its second argument passes the request on."""


class Killed(Exception):
    """The sandbox died. Lambda would stop the process; here the invocation is unwound and can write nothing."""

    def __init__(self, message: str = "The process was ended by an injected crash", kind: str = "Runtime.ExitError"):
        super().__init__(message)
        self.error: ErrorObject = {"ErrorType": kind, "ErrorMessage": message}


@dataclass
class Platform:
    """What all of a runner's sandboxes share."""

    world: World
    function_timeout: float
    latency: Callable[[], float]
    api: Callable[[str | None, str, Json], Json]
    """Makes any other call to Lambda's API, for the execution with that ARN."""
    directory: BaseDirectory | None
    interceptors: list[Interceptor] = field(default_factory=list)
    """The first is nearest to the service."""
    body_wrappers: list[Callable[[Operation, Body], Body]] = field(default_factory=list)


class LambdaContext:
    function_version = "$LATEST"
    memory_limit_in_mb = "128"
    identity = client_context = None

    def __init__(
        self, host: Host, timeout: float, function: str, request_id: str, tenant_id: str | None = None
    ) -> None:
        self.function_name = function
        self.invoked_function_arn = f"arn:aws:lambda:us-east-1:123456789012:function:{function}:$LATEST"
        self.log_group_name = f"/aws/lambda/{function}"
        self.log_stream_name = "local"
        self.aws_request_id = request_id
        self.tenant_id = tenant_id
        self._host = host
        self._deadline = host.monotonic() + timeout
        setattr(self, HOST_ATTRIBUTE, host)

    def get_remaining_time_in_millis(self) -> int:
        return max(0, round((self._deadline - self._host.monotonic()) * 1000))


class FunctionCall(Sandbox, GuardedHost):
    def __init__(self, platform: Platform, handler: Callable[..., Any]) -> None:
        GuardedHost.__init__(self, self, handler, platform.world.warnings)
        self.platform = platform
        self._world = platform.world
        self._handler = handler
        self._began = self._world.clock.now()
        self._kill: Callable[[Exception], object] | None = None
        self._killed: Killed | None = None
        self._callbacks_opened_at: int | None = None

    def start(self) -> None:
        self._world.sandboxes[self] = None
        SandboxThread(target=contextvars.Context().run, args=(self._main,), name="sandbox", daemon=True).start()

    def _main(self) -> None:
        result, error = None, None
        try:
            result = self.invoke()
        except SystemExit as exit_:
            error = Killed(f"Runtime exited with error: exit status {exit_.code}").error
        except Exception as raised:
            error = raised.error if isinstance(raised, Killed) else encode_error(raised, limit=ERROR_BYTES)
        except BaseException as escaped:
            self._world.escape(escaped)
            error = Killed(repr(escaped)).error
        with self._world.lock:
            del self._world.sandboxes[self]
            if self._killed is not None:
                result, error = None, self._killed.error
            self.report(result, error)
            self._world.drive()

    def invoke(self) -> Any:
        raise NotImplementedError

    def report(self, result: Any, error: ErrorObject | None) -> None:
        raise NotImplementedError

    def kill(self) -> None:
        self._killed = killed = self._killed or Killed("The runner was closed")
        # Until it is armed, the loop may be only half made. Arming it looks at `_killed`.
        if self._kill is not None and self.loop is not None:
            self.loop.defer(lambda: self._die(killed))

    def _die(self, killed: Killed) -> None:
        self._killed = killed
        if self._kill is not None:
            self._kill(killed)

    # The host, as the runtime sees it.

    def monotonic(self) -> float:
        return (self._world.clock.now() - self._began) / MICROSECONDS

    def epoch_ms(self) -> int:
        return self._world.clock.epoch_ms()

    def selector(self, loop: QueueLoop) -> selectors.BaseSelector:
        self.loop = loop
        return VirtualSelector(self._world, self, loop)

    def watch(self, kernel: Kernel) -> None:
        super().watch(kernel)
        self._arm_timeout(kernel.kill)

    def body_for(self, operation: Operation, body: Body) -> Body:
        for wrap in self.platform.body_wrappers:
            body = wrap(operation, body)
        return super().body_for(operation, body)

    def _arm_timeout(self, kill: Callable[[Exception], object]) -> None:
        assert self.loop is not None
        self._kill = kill
        seconds = self.platform.function_timeout
        timed_out = Killed(f"Task timed out after {seconds:.2f} seconds", "Sandbox.Timedout")
        self.loop.after(0 if self._killed else seconds - self.monotonic(), lambda: self._die(self._killed or timed_out))

    async def call(self, request: Callable[[], Json], *, alone: bool) -> Json:
        if latency := self.platform.latency():
            await asyncio.sleep(latency / 2)
        try:
            if self._killed is not None:
                raise self._killed
            with self._world.lock:
                reply = request()
                self._world.after_call()
        except Killed as killed:
            self._die(killed)
            raise
        if latency:
            await asyncio.sleep(latency / 2)
        return reply

    def checkpoint(self, execution_arn: str, request: bytes) -> Json:
        if b'"SubType":"Callback"' in request:
            # Timestamps tell callbacks that were opened together from those that were opened in turn.
            if self._callbacks_opened_at == self.epoch_ms():
                self._world.tick()
            self._callbacks_opened_at = self.epoch_ms()
        decoded = _decode(request.decode())[0]
        send = partial(self._world.service.checkpoint, execution_arn, decoded, request_bytes=len(request))
        for interceptor in self.platform.interceptors:
            send = partial(interceptor, decoded, send)
        return send()  # the service makes each reply anew, of nothing but JSON values

    def port(self, client: Any) -> Port:
        return _SandboxPort(self)

    def directory(self, given: BaseDirectory | None) -> BaseDirectory | None:
        return self.platform.directory  # not the decorator's, which would reach the machine's AWS account

    def get_state(self, execution_arn: str, checkpoint_token: str, marker: str) -> Json:
        return self._world.service.get_state(execution_arn, checkpoint_token, marker, PAGE_ITEMS)


class _SandboxPort:
    def __init__(self, sandbox: FunctionCall) -> None:
        self._sandbox = sandbox

    async def call(self, method: str, parameters: Json) -> Json:
        sandbox = self._sandbox
        return await sandbox.call(partial(sandbox.platform.api, sandbox.arn, method, parameters), alone=False)

    async def run(self, blocking: Callable[[], T]) -> T:
        return await asyncio.to_thread(blocking)

    async def pause(self, seconds: float, longest: float) -> None:
        await asyncio.sleep(seconds)

    def monotonic(self) -> float:
        return self._sandbox.monotonic()


class DurableCall(FunctionCall):
    """One invocation of an execution."""

    def __init__(
        self, platform: Platform, handler: Callable[..., Any], invocation: Invocation, name: str, tenant_id: str | None
    ) -> None:
        super().__init__(platform, handler)
        self.arn = invocation.arn
        self._invocation = invocation
        self._context = LambdaContext(self, platform.function_timeout, name, invocation.request_id, tenant_id)
        self._trace_header = platform.world.service.execution(invocation.arn).trace_header

    def trace_header(self) -> str | None:
        return self._trace_header

    def invoke(self) -> Any:
        return _over_the_wire(self._handler(self._invocation.event, self._context))

    def report(self, result: Any, error: ErrorObject | None) -> None:
        self._world.service.end_invocation(self._invocation, reply=result, error=error)


class PlainCall(FunctionCall):
    """A call of an invoke target that is not durable. It may be `def` or `async def`."""

    def __init__(self, platform: Platform, handler: Callable[..., Any], invoke: ChainedInvoke, name: str) -> None:
        super().__init__(platform, handler)
        self._invoke = invoke
        self._context = LambdaContext(self, platform.function_timeout, name, str(uuid.uuid4()), invoke.tenant_id)

    def invoke(self) -> str:
        loop = QueueLoop(self.monotonic, self.selector)
        try:
            task = loop.create_task(self._call())
            self._arm_timeout(lambda _: task.cancel())
            return to_json(loop.run_until_complete(task))
        except asyncio.CancelledError:
            raise self._killed or Killed("The function raised CancelledError") from None
        finally:
            loop.close()

    async def _call(self) -> Any:
        event = json.loads(self._invoke.payload or "null")
        if inspect.iscoroutinefunction(self._handler):
            return await self._handler(event, self._context)
        return await asyncio.to_thread(self._handler, event, self._context)

    def report(self, result: Any, error: ErrorObject | None) -> None:
        self._world.tick()
        status = "SUCCEEDED" if error is None else "FAILED"
        self._world.service.finish_invoke(self._invoke, status=status, result=result, error=error)


def _over_the_wire(value: Any) -> Json:
    copy: Json = _decode(_encode(value))[0]
    return copy
