"""Finds the function that a caller named."""

from collections.abc import Mapping
from typing import NamedTuple

from durable_execution.local import names
from durable_execution.local.refusals import invalid, not_found
from durable_execution.local.serving.functions import PUBLISHED_VERSION, Function, unqualified_arn
from durable_execution.protocol.qualifiers import version_of


class Target(NamedTuple):
    function: Function
    qualifier: str | None

    def __str__(self) -> str:
        return self.function.name + (f":{self.qualifier}" if self.qualifier else "")

    @property
    def arn(self) -> str:
        return names.function_arn(str(self), "FunctionName")

    @property
    def version(self) -> str:
        return version_of(self.arn)

    @property
    def durable(self) -> bool:
        return self.function.execution_timeout is not None


class Catalog:
    def __init__(self, functions: Mapping[str, Function], left_out: Mapping[str, str] | None = None) -> None:
        """`left_out` says why each of the template's other functions is not served."""
        self.functions = functions
        self._left_out = left_out or {}

    def find(self, written: str, qualifier: str | None = None) -> Target:
        """`written` is a name, `name:qualifier` or an ARN."""
        name, in_name = names.split_function(written, "FunctionName")
        if in_name and qualifier and in_name != qualifier:
            raise invalid("The derived qualifier from the function name does not match the specified qualifier.")
        qualifier = qualifier or in_name
        function = self.functions.get(name)
        if function is None and name in self._left_out:
            raise not_found(f"Function not found: {unqualified_arn(name)}. It is left out: {self._left_out[name]}.")
        if function is None or qualifier not in (None, "$LATEST", PUBLISHED_VERSION, *function.aliases):
            raise not_found(f"Function not found: {unqualified_arn(name)}" + (f":{qualifier}" if qualifier else ""))
        return Target(function, qualifier)

    def find_to_invoke(self, written: str, qualifier: str | None = None) -> Target:
        target = self.find(written, qualifier)
        if target.durable and target.qualifier is None:
            raise invalid(
                "You cannot invoke a durable function using an unqualified ARN. "
                f"Add a version or alias, as in {target}:$LATEST."
            )
        return target

    def recall(self, saved: str) -> Target | None:
        """The target of work that was accepted earlier. It goes on even if its alias has since been removed."""
        name, qualifier = names.split_function(saved, "FunctionName")
        return Target(self.functions[name], qualifier) if name in self.functions else None
