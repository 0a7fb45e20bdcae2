"""Each guardrail's check is a step named `NAME.guardrail`, since it usually asks a model or a service.

The payload has `output_info`, and `tripwire_triggered` or, for a tool's guardrail, `behavior`.
"""

import copy
import inspect
from functools import partial
from typing import Any

from agents import GuardrailFunctionOutput, InputGuardrail, OutputGuardrail, ToolGuardrailFunctionOutput

from .models import default_retry
from .run import active_run
from .run_context import read_only


def guardrails_in_steps(guardrails: list[Any]) -> list[Any]:
    return [each if isinstance(each.guardrail_function, _Check) else _in_steps(each) for each in guardrails]


def _in_steps(guardrail: Any) -> Any:
    twin = copy.copy(guardrail)
    twin.name, twin.guardrail_function = guardrail.get_name(), _Check(guardrail)
    return twin


class _Check:
    def __init__(self, guardrail: Any) -> None:
        self._function, self._name = guardrail.guardrail_function, guardrail.get_name()
        self._of_a_tool = not isinstance(guardrail, InputGuardrail | OutputGuardrail)

    async def __call__(self, first: Any, *rest: Any) -> Any:
        """`first` is the run's context. For a tool's guardrail, it is an object that holds the call's."""
        if (run := active_run()) is None:
            return await self._ask(first, *rest)
        what = f"guardrail/{self._name}" + (f"/{first.context.tool_call_id}" if self._of_a_tool else "")
        work = partial(self._check, first, *rest)
        stored = await run.step(f"{self._name}.guardrail", what, work, {"retry": default_retry})
        return (ToolGuardrailFunctionOutput if self._of_a_tool else GuardrailFunctionOutput)(**stored)

    async def _check(self, first: Any, *rest: Any) -> dict[str, Any]:
        who, fix = f"guardrail {self._name!r}", "Put the data in its output_info."
        with read_only(first.context if self._of_a_tool else first, who, fix) as own:
            if not self._of_a_tool:
                verdict = await self._ask(own, *rest)
                return {"output_info": verdict.output_info, "tripwire_triggered": bool(verdict.tripwire_triggered)}
            data = copy.copy(first)
            data.context = own
            verdict = await self._ask(data)
            return {"output_info": verdict.output_info, "behavior": dict(verdict.behavior)}

    async def _ask(self, *args: Any) -> Any:
        verdict = self._function(*args)
        return await verdict if inspect.isawaitable(verdict) else verdict
