"""Warns of a function's calls that work here, and that its template would not let it make on AWS."""

from collections.abc import Callable, Mapping

from durable_execution.local.serving.catalog import Target
from durable_execution.local.serving.functions import Function
from durable_execution.local.serving.lanes import caller_mark, mark_of
from durable_execution.protocol.qualifiers import function_name_of, split_qualifier

# The SDK makes these calls, so the user may not know them from their own code.
_MADE_BY = {
    "InvokeFunction": "ctx.invoke, ctx.start and continue_as_new",
    "GetDurableExecution": "ctx.send and continue_as_new",
    "GetDurableExecutionHistory": "ctx.send and on_cancel=",
    "SendDurableExecutionCallbackSuccess": "ctx.send and on_cancel=",
    "SendDurableExecutionCallbackFailure": "ctx.inbox and continue_as_new",
}
_ON_ITSELF = " Use an AWS::IAM::RolePolicy, as a policy inside the role or the function cannot refer to the function."


class Audit:
    """`caller` is a function's name, or None for a call from outside. Each warning is given once."""

    def __init__(self, functions: Mapping[str, Function], warn: Callable[[str], None]) -> None:
        self._functions = functions
        self._marked = {mark_of(name): name for name in functions}
        self._warn = warn
        self._seen: set[tuple[str, ...]] = set()

    def caller(self, user_agent: str) -> str | None:
        """The function whose worker made the call."""
        return self._marked.get(caller_mark(user_agent) or "")

    def started(self, caller: str | None, target: Target) -> None:
        """For Lambda's Invoke call, which is also how an execution hands over."""
        self.invoked(caller, target)
        name, permissions = target.function.name, target.function.permissions
        if caller == name and permissions and self._is_new(name) and not permissions.allows_recursion():
            self._warn(
                f"Warning: {name} starts itself, as continue_as_new does, and on AWS that is stopped after about 16 "
                "times in a row. Add `RecursiveLoop: Allow` to its properties in the template."
            )

    def invoked(self, caller: str | None, target: Target) -> None:
        self._require(caller, "InvokeFunction", target.function.name, f":{target.qualifier}" * bool(target.qualifier))

    def reached(self, caller: str | None, call: str, arn: str) -> None:
        """For a call on an execution, or on one of its callbacks."""
        self._require(caller, call, function_name_of(arn), f":{split_qualifier(arn)[1]}/durable-execution/")

    def _require(self, caller: str | None, call: str, target: str, suffix: str) -> None:
        if caller is None or caller not in self._functions or not self._is_new(caller, call, target, suffix):
            return
        if (permissions := self._functions[caller].permissions) is None:
            return
        if not permissions.allows(f"lambda:{call}", target, suffix) and self._is_new(caller, call, target):
            on = "itself" if target == caller else target
            use = f", as {_MADE_BY[call]} do" if call in _MADE_BY else ""
            self._warn(
                f"Warning: {caller} calls {call} on {on}{use}, and on AWS that would be denied. In the template, "
                f"allow it lambda:{call} on the ARN of {target}{' followed by `:*`' * bool(suffix)}."
                f"{_ON_ITSELF * (target == caller)}"
            )

    def _is_new(self, *subject: str) -> bool:
        is_new = subject not in self._seen
        self._seen.add(subject)
        return is_new
