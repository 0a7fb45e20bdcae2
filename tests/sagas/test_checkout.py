"""An order from payment to shipping: a saga around retries, a durable timeout and concurrent helpers."""

import asyncio
from dataclasses import dataclass

import pytest

from durable_execution import DurableContext, Retry, durable_execution
from durable_execution.testing import LocalRunner

from .shop import DAY, OutOfStock


@dataclass
class Order:
    item: str
    card: str


@dataclass
class Receipt:
    number: int


@dataclass
class Approval:
    by: str


@dataclass
class Outcome:
    rejected: str | None = None
    label: str | None = None
    invoice: str | None = None


class GatewayDown(Exception):
    pass


class PaymentDeclined(Exception):
    def __init__(self, code):
        super().__init__(f"declined: {code}")
        self.code = code


@pytest.fixture
def runner(ledger):
    async def charge(step, token, order: Order) -> Receipt:
        if step.attempt < 3:
            raise GatewayDown
        if order.card == "expired":
            raise PaymentDeclined("54")
        ledger.append("charge")
        return Receipt(7)

    async def refund(step, token, order: Order):
        ledger.append(f"refund {order.card}")

    async def ask_manager(callback_id, step, token, order: Order):
        ledger.append("ask")

    async def print_label(step, token, order: Order) -> str:
        await asyncio.sleep(1)
        if order.item == "socks":
            raise OutOfStock
        return f"label for {order.item}"

    async def ship(ctx, order):
        return await ctx.step(print_label, order, retry=Retry.NEVER)

    async def bill(ctx, receipt):
        await ledger.do(ctx, "bill", 5)
        return f"invoice {receipt.number}"

    @durable_execution
    async def handler(order: Order, ctx: DurableContext) -> Outcome:
        async with ctx.saga() as saga:
            saga.on_failure(refund, order)
            try:
                receipt = await ctx.step(charge, order, retry=Retry(attempts=5, on=GatewayDown))
            except PaymentDeclined as declined:
                return Outcome(rejected=declined.code)
            async with asyncio.timeout(3 * DAY):
                approval = await ctx.wait_for_callback(ask_manager, order, result_type=Approval)
            assert approval == Approval("Ada")
            label, invoice = await asyncio.gather(ship(ctx, order), bill(ctx, receipt))
        return Outcome(label=label, invoice=invoice)

    return LocalRunner(handler)


async def approved(runner, order):
    execution = await runner.start(order)
    callback = await execution.callback()
    await execution.advance(2 * DAY)
    await callback.succeed({"by": "Ada"})
    return await execution.wait()


async def test_an_approved_order_ships_and_is_not_refunded(runner, ledger):
    execution = await approved(runner, Order("hat", "visa"))

    assert execution.result == Outcome(label="label for hat", invoice="invoice 7")
    assert ledger == ["charge", "ask", "bill"]


async def test_a_declined_card_is_not_refunded(runner, ledger):
    execution = await runner.run(Order("hat", "expired"))

    assert (execution.result, ledger) == (Outcome(rejected="54"), [])


async def test_an_order_that_nobody_approves_is_refunded_after_three_days(runner, ledger):
    execution = await runner.run(Order("hat", "visa"))

    assert (execution.error.type, execution.elapsed.days) == ("TimeoutError", 3)
    assert ledger == ["charge", "ask", "refund visa"]


async def test_an_order_that_cannot_ship_is_refunded_and_not_billed(runner, ledger):
    execution = await approved(runner, Order("socks", "visa"))

    assert type(execution.error.exception) is OutOfStock
    assert ledger == ["charge", "ask", "refund visa"]
