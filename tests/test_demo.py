import subprocess
import sys
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from durable_execution.testing import LocalRunner
from integration_functions import demo, fakes
from integration_functions.order import Approval, Order, handler

ROOT = Path(__file__).parent.parent
ORDER = Order(id="B-7", total=Decimal("12.50"))


@pytest.fixture(autouse=True)
def ledger(monkeypatch):
    monkeypatch.setattr(fakes, "gateway", fakes.Gateway())
    monkeypatch.setattr(fakes, "manager_inbox", {})
    return fakes.gateway.ledger


def outcomes(ledger):
    return [entry.outcome for entry in ledger]


async def answered(runner, approved=True):
    execution = await runner.start(ORDER)
    request = await execution.callback("ask_manager")
    assert fakes.manager_inbox == {ORDER.id: request.id}
    await request.succeed(Approval(approved=approved))
    return await execution.wait()


def test_the_demo_prints_one_charge_and_a_quote_that_neither_failed_nor_was_retried():
    command = [sys.executable, "-W", "error", "-m", "integration_functions.demo"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)

    assert (done.returncode, done.stderr) == (0, "")
    assert "step charge: attempt 1 failed, next in 5s  GatewayDown" in done.stdout
    assert "step freight_quote: left open" in done.stdout
    assert done.stdout.splitlines()[-3:] == [
        "  execution      SUCCEEDED; invocations: 4, crashed: 1",
        "  payment        gateway calls: 2, charges: 1, taken: 249.00",
        "  freight_quote  started: 1, succeeded: 0, failed: 0, retried: 0",
    ]


async def test_the_demo_waits_three_days_and_ships_by_post(ledger):
    execution = await demo.run_order()

    assert execution.result.label == "post/A-1042"
    assert timedelta(days=3) < execution.elapsed < timedelta(days=3, minutes=1)
    assert outcomes(ledger) == ["unavailable", "charged"]
    assert execution.operation("freight_quote").attempts == 0


async def test_the_report_follows_what_happened(ledger, monkeypatch):
    monkeypatch.setattr(fakes.freight, "answers_after", 1)
    execution = await answered(LocalRunner(handler))
    ledger.append(fakes.LedgerEntry("another", "charged", Decimal(1)))

    assert execution.result.label == "freight/B-7"
    assert demo.report(execution, ledger)[-3:] == [
        "  execution      SUCCEEDED; invocations: 3, crashed: 0",
        "  payment        gateway calls: 3, charges: 2, taken: 13.50",
        "  freight_quote  started: 1, succeeded: 1, failed: 0, retried: 0",
    ]


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("name", ["charge", "post_quote", "choose_carrier", "ask_manager", "ship"])
async def test_a_crash_anywhere_takes_the_payment_once(ledger, when, name):
    execution = await answered(LocalRunner(handler).crash(**{when: name}))

    assert "crashed: 1" in demo.report(execution, ledger)[-3]
    assert execution.result.label == "post/B-7"
    repeated = ["duplicate"] if (when, name) == ("before", "charge") else []
    assert outcomes(ledger) == ["unavailable", "charged", *repeated]


async def test_a_refused_order_is_refunded(ledger):
    execution = await answered(LocalRunner(handler), approved=False)

    assert (execution.result.refunded, execution.result.label) == (True, None)
    assert outcomes(ledger) == ["unavailable", "charged", "refunded"]


async def test_an_order_that_nobody_answers_is_refunded_after_a_week(ledger):
    execution = await LocalRunner(handler).run(ORDER)

    assert execution.result.refunded
    assert execution.elapsed.days == 7
    assert outcomes(ledger) == ["unavailable", "charged", "refunded"]
