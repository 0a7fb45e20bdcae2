import pytest

from durable_execution.runtime.ordering import DeliveryOrder
from durable_execution.runtime.tokens import Link

from .simulation import simulate


async def test_every_replay_decides_as_the_live_run_did():
    problems, counts = await simulate(range(300))

    assert problems == {}
    faults = ("crashes", "late reports", "Order records", "Cancel records", "Timer records", "rebuilt contexts")
    assert all(counts[kind] for kind in (*faults, "batches", "undo steps", "cancelled executions")), counts


def cancel_without_a_record(link, reason):
    link.token.invocation.loop.defer(lambda: link.token.fire(reason))


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (DeliveryOrder, "is_late", lambda *_: False),
        (DeliveryOrder, "key", lambda _, operation, end_ms: (0, 0, operation.sequence)),
        (Link, "cancel", cancel_without_a_record),
    ],
    ids=["no order records", "no ordering by time", "no cancel records"],
)
async def test_the_simulation_notices_a_broken_rule(monkeypatch, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    if name == "key":
        monkeypatch.setattr(DeliveryOrder, "is_late", lambda *_: False)

    for seed in range(300):
        problems, _ = await simulate([seed])
        if problems:
            break

    assert "on replay" in problems.get(seed, "") or "NonDeterminismError" in problems.get(seed, "")
