"""`make demo`: runs the order workflow on the local service, crashes it once, and prints what was recorded."""

import asyncio
from collections import Counter
from datetime import timedelta
from decimal import Decimal

from durable_execution.testing import Execution, LocalRunner
from durable_execution.testing.timeline import timeline

from . import fakes
from .order import Approval, Order, handler


async def run_order() -> Execution:
    runner = LocalRunner(handler).crash(after="charge")
    execution = await runner.start(Order(id="A-1042", total=Decimal("249.00")))
    request = await execution.callback("ask_manager")
    await execution.advance(timedelta(days=3))
    await request.succeed(Approval(approved=True))
    return await execution.wait()


def report(execution: Execution, ledger: list[fakes.LedgerEntry]) -> list[str]:
    history = execution.history
    crashes = sum("Error" in event.get("InvocationCompletedDetails", {}) for event in history)
    charges = [entry.amount for entry in ledger if entry.outcome == "charged"]
    quote = Counter(event["EventType"] for event in history if event.get("Name") == "freight_quote")
    return [
        "Timeline (local service, virtual time)",
        *(f"  {line}" for line in timeline(history)),
        "",
        "Payment gateway's ledger",
        *(f"  {entry.outcome:<12} {entry.amount}  key {entry.key[:6]}" for entry in ledger),
        "",
        "Summary",
        f"  execution      {execution.status}; invocations: {execution.invocations}, crashed: {crashes}",
        f"  payment        gateway calls: {len(ledger)}, charges: {len(charges)}, taken: {sum(charges)}",
        f"  freight_quote  started: {quote['StepStarted']}, succeeded: {quote['StepSucceeded']}, "
        f"failed: {quote['StepFailed']}, retried: {max(0, quote['StepStarted'] - 1)}",
    ]


def main() -> int:
    execution = asyncio.run(run_order())
    print("\n".join(report(execution, fakes.gateway.ledger)))
    return 0 if execution.status == "SUCCEEDED" else 1


if __name__ == "__main__":
    raise SystemExit(main())
