import asyncio
import itertools
import weakref

import pytest

from durable_execution.runtime.aio import loop
from durable_execution.runtime.aio.generators import Generators
from durable_execution.runtime.claims import Claims
from durable_execution.runtime.links import Link
from durable_execution.runtime.loop import queues
from durable_execution.runtime.loop.cancel_scopes import CancelScopes
from durable_execution.runtime.order.ordering import DeliveryOrder
from durable_execution.runtime.order.overdue import OverdueTimers
from durable_execution.runtime.tree.scope import Scope

from .programs import BULK_SEEDS
from .simulation import simulate

FAULTS = ("crashes", "late reports", "postponed timers", "Order records", "Cancel records", "Timer records")
NEIGHBOURS = ("finalizers", "collections", "stray tasks and timers", "careless workflows refused")


async def test_every_replay_decides_as_the_live_run_did():
    problems, counts = await simulate(range(300))

    assert problems == {}
    met = (*FAULTS, *NEIGHBOURS, "rebuilt contexts", "batches", "undo steps", "cancelled executions")
    assert all(counts[kind] for kind in met), counts


async def test_every_replay_decides_alike_with_map_steps():
    problems, counts = await simulate(range(BULK_SEEDS, BULK_SEEDS + 25))

    assert problems == {}
    assert all(counts[kind] for kind in ("MapSteps records", "Page records", "rests", "crashes")), counts


def cancel_without_a_record(link, reason):
    link.token.loop.defer(lambda: link.token.fire(reason))


def take_without_a_label(scope, kind, label=None, *, take=Scope.take):
    return take(scope, kind)


def find_no_finalizer(*, find_caller=loop.find_caller):
    return find_caller()[0], False


def claim_with_a_new_turn(claims, operation, asked, *, claim=Claims.claim):
    stored = claim(claims, operation, asked)
    operation.turn = operation.sequence
    return stored


def close_whenever_collected(generators, generator, dropper, *, in_workflow, drop=Generators.drop):
    return drop(generators, generator, dropper, in_workflow=True)


def sweep_in_either_order():
    """Memory addresses may happen to agree in every invocation. This order is reversed by each new one."""
    sweep, signs, turns = CancelScopes.sweep, weakref.WeakKeyDictionary(), itertools.cycle((1, -1))

    def signed(scopes, number, cancel):
        if scopes not in signs:
            signs[scopes] = next(turns)
        return sweep(scopes, signs[scopes] * number, cancel)

    return signed


NO_ORDER_RECORDS = (DeliveryOrder, "is_late", lambda *_: False)
DIVERGES = ("on replay", "NonDeterminismError")
BROKEN = {
    "no order records": ([NO_ORDER_RECORDS], DIVERGES),
    "no ordering by time": (
        [NO_ORDER_RECORDS, (DeliveryOrder, "key", lambda _, op, ms: (0, 0, op.sequence))],
        DIVERGES,
    ),
    "no cancel records": ([(Link, "cancel", cancel_without_a_record)], DIVERGES),
    "no labels": ([(Scope, "take", take_without_a_label)], DIVERGES),
    "finalizers take positions": ([(loop, "find_caller", find_no_finalizer)], DIVERGES),
    "collections are workflow code": ([(queues.QueueLoop, "on_collection", lambda *_: None)], DIVERGES),
    "unclaimed records pass": ([(Claims, "missed", lambda _: [])], ("ran again", "on replay", "got the result of")),
    "arguments are not compared": (
        [(Claims, "_on_other_arguments", lambda *_: None)],
        ("got the result of", "on replay"),
    ),
    "turns are not stored": ([(Claims, "claim", claim_with_a_new_turn)], DIVERGES),
    "late timers are not foreseen": ([(OverdueTimers, "watch", lambda *_: None)], DIVERGES),
    "thread-safe callbacks skip the queue": (
        [(loop.WorkflowLoop, "call_soon_threadsafe", asyncio.BaseEventLoop.call_soon_threadsafe)],
        DIVERGES,
    ),
    "a collection closes generators": ([(Generators, "drop", close_whenever_collected)], DIVERGES),
    "scopes cancel in any order": ([(CancelScopes, "sweep", sweep_in_either_order())], DIVERGES),
}
NOTICED_AT = {
    "no order records": 9,
    "unclaimed records pass": 64,
    "arguments are not compared": 104,
    "turns are not stored": 142,
    "late timers are not foreseen": 31,
    "thread-safe callbacks skip the queue": 14,
    "scopes cancel in any order": 67,
}
"""The seed to try first. It only saves the search, which still follows if the workflows have changed."""


@pytest.mark.parametrize("rule", BROKEN)
async def test_the_simulation_notices_a_broken_rule(monkeypatch, rule):
    changes, symptoms = BROKEN[rule]
    for change in changes:
        monkeypatch.setattr(*change)

    for seed in (NOTICED_AT.get(rule, 0), *range(1000)):
        problems, _ = await simulate([seed])
        if problems:
            break

    assert any(symptom in problems.get(seed, "") for symptom in symptoms), problems
