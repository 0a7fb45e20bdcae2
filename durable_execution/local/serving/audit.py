"""Warns of a function's calls on itself that work here, and that its template would not let it make on AWS."""

from collections.abc import Callable, Iterable, Mapping

from durable_execution.local.execution import Execution
from durable_execution.local.serving.catalog import Target
from durable_execution.local.serving.functions import Function
from durable_execution.local.serving.lanes import caller_mark, mark_of
from durable_execution.protocol.qualifiers import function_name_of

_INVOKE, _FAIL = "lambda:InvokeFunction", "lambda:SendDurableExecutionCallbackFailure"
_WHERE = "in an AWS::IAM::RolePolicy, as a policy inside the role or the function cannot refer to the function"


class Audit:
    """Each warning is given once."""

    def __init__(self, functions: Mapping[str, Function], warn: Callable[[str], None]) -> None:
        self._functions = {mark_of(name): function for name, function in functions.items()}
        self._warn = warn
        self._checked: set[tuple[str, str, str]] = set()
        self._warned: set[tuple[str, str]] = set()

    def caller(self, user_agent: str) -> str | None:
        """The name of the function whose worker made the call."""
        function = self._functions.get(caller_mark(user_agent) or "")
        return None if function is None else function.name

    def started(self, caller: str | None, target: Target) -> None:
        """For Lambda's Invoke call, which is also how an execution hands over."""
        self.invoked(caller, target)
        name, permissions = target.function.name, target.function.permissions
        if caller != name or permissions is None:
            return
        if self._is_new(name, "RecursiveLoop") and not permissions.allows_recursion():
            self._warn(
                f"Warning: {name} starts itself, as continue_as_new does, and on AWS that is stopped after about 16 "
                "times in a row. Add `RecursiveLoop: Allow` to its properties in the template."
            )

    def invoked(self, caller: str | None, target: Target) -> None:
        if caller == target.function.name:
            suffix = f":{target.qualifier}" if target.qualifier else ""
            self._require(target.function, "invokes itself", _INVOKE, suffix)

    def failed_callback(self, caller: str | None, callback_id: str, executions: Iterable[Execution]) -> None:
        if caller is None:
            return
        for execution in (each for each in executions if each.running and function_name_of(each.arn) == caller):
            if any(operation.callback_id == callback_id for operation in execution.operations.values()):
                version = execution.arn.partition("/")[0].rpartition(":")[2]
                does = "fails its own callbacks, as it must to close an inbox or to continue as new"
                self._require(self._functions[mark_of(caller)], does, _FAIL, f":{version}/durable-execution/")

    def _require(self, function: Function, does: str, action: str, suffix: str) -> None:
        name, permissions = function.name, function.permissions
        if permissions is None or (name, action) in self._warned or not self._is_new(name, action, suffix):
            return
        if not permissions.allows_on_itself(action, suffix):
            self._warned.add((name, action))
            self._warn(
                f"Warning: {name} {does}, and on AWS that would be denied, as the template does not grant it. Allow "
                f"{action} on the function's ARN{' followed by `:*`' * bool(suffix)}, {_WHERE}."
            )

    def _is_new(self, name: str, subject: str, detail: str = "") -> bool:
        is_new = (name, subject, detail) not in self._checked
        self._checked.add((name, subject, detail))
        return is_new
