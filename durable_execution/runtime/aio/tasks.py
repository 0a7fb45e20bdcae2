"""Gives each task that workflow code creates a position of its own."""

import asyncio
from collections.abc import Coroutine, Sequence
from types import FrameType
from typing import Any

from ...cpython import WAIT_FOR_MAKES_A_TASK, find_caller, package_of, place_of
from ...errors import NonDeterminismError
from ..tree.labels import package_label, task_label
from ..tree.scope import Scope


def create_workflow_task(
    coroutine: Coroutine[Any, Any, Any],
    parent: Scope,
    maker: str | None,
    caller: FrameType | None,
    handlers_package: str,
    factory: Any,
    options: dict[str, Any],
) -> asyncio.Task[Any]:
    """`maker` names the asyncio function that asks for the task on behalf of `caller`, if it needs special care."""
    id_format, package = parent.core.state.id_format, package_label(caller, handlers_package)
    # Only some Pythons make a task for wait_for. If that task shares its caller's scope, the ids agree on all of them.
    if maker == "wait_for" and (WAIT_FOR_MAKES_A_TASK or id_format > 1):
        scope = parent
    else:
        scope = parent.for_task(task_label(coroutine, package), fixed=maker != "as_completed")
    if factory is not None and id_format > 1:  # format 1 ignores a factory
        if factory is not getattr(asyncio, "eager_task_factory", None):
            return _start_by_factory(factory, coroutine, scope, options)
        options = {"eager_start": True, **options}
    task = scope.start_task(coroutine, package, **options)
    task.place = place_of(caller)
    return task


def _start_by_factory(factory: Any, coroutine: Any, scope: Scope, options: dict[str, Any]) -> asyncio.Task[Any]:
    variables, name = scope.variables(options.pop("context", None)), options.pop("name", None)
    task: asyncio.Task[Any] = variables.run(factory, scope.loop, coroutine, **options)
    if name is not None:
        task.set_name(name)
    if not task.done():
        scope.adopt(task)
    return task


def check_wait(waited: Sequence[asyncio.Future[Any]], scope: Scope, handlers_package: str) -> None:
    """Refuses an `asyncio.wait` whose sets would iterate in the order of memory addresses.

    A library that does this copes with any order, as it has to outside a workflow, so it is left alone.
    """
    caller = find_caller()[0]
    by_the_user = caller is not None and package_of(caller) == handlers_package
    if by_the_user and scope.core.state.id_format > 1 and any(task in scope.loop.foreign_tasks for task in waited):
        message = (
            "asyncio.wait() got tasks that asyncio.Task() or a task factory made, so the sets that it returns "
            "would iterate in another order on replay. Use asyncio.create_task() with no factory, or use gather()."
        )
        scope.core.termination.fault(NonDeterminismError(message))
