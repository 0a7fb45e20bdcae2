from importlib import import_module

import pytest

from durable_execution.runtime.order.deliverable import Caller, Progress
from durable_execution.runtime.termination import Phase
from durable_execution.runtime.tree.context import ContextStage
from durable_execution.runtime.work.attempts import AttemptStage
from durable_execution.serialization import decode_error


@pytest.mark.parametrize("life", [Phase, Caller, Progress, AttemptStage, ContextStage])
def test_every_stage_can_be_reached_from_the_first(life):
    reached = [next(iter(life))]
    for stage in reached:
        reached += [life[name] for name in stage.following if life[name] not in reached]

    assert {stage.name for stage in reached} == set(life.__members__)


def test_a_move_that_the_table_lacks_is_refused():
    assert Caller.AWAITED.to(Caller.CANCELLED) is Caller.CANCELLED
    with pytest.raises(RuntimeError, match=r"from Caller\.CANCELLED to Caller\.DELIVERED"):
        Caller.CANCELLED.to(Caller.DELIVERED)


@pytest.mark.parametrize("name", ["termination:InvocationRetry", "diagnosis:DeadlockError"])
def test_the_runtimes_errors_are_found_under_the_names_that_histories_hold(name):
    data = f'{{"durable_execution":1,"class":"durable_execution.runtime.{name}","args":["stuck"]}}'
    module, _, kind = name.partition(":")

    error = decode_error({"ErrorType": kind, "ErrorMessage": "stuck", "ErrorData": data})

    assert type(error) is getattr(import_module(f"durable_execution.runtime.{module}"), kind)
