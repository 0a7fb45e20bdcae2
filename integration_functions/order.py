"""An order: take the payment, choose a carrier, wait for approval, then ship or refund."""

from datetime import timedelta
from decimal import Decimal

from pydantic import BaseModel

from durable_execution import (
    CallbackError,
    CancellationToken,
    CancellationTokenSource,
    DurableContext,
    OperationCanceledError,
    Retry,
    StepContext,
    durable_execution,
)

from . import fakes


class Order(BaseModel):
    id: str
    total: Decimal


class Receipt(BaseModel):
    payment_id: str
    amount: Decimal


class Quote(BaseModel):
    carrier: str
    price: Decimal


class Approval(BaseModel):
    approved: bool


class Outcome(BaseModel):
    payment_id: str
    label: str | None = None
    refunded: bool = False


@durable_execution
async def handler(order: Order, ctx: DurableContext) -> Outcome:
    receipt = await ctx.step(charge, order, retry=Retry(attempts=3, delay=5, jitter=False, on=fakes.GatewayDown))
    quote = await ctx.run_in_child_context(choose_carrier)
    try:
        approval = await ctx.wait_for_callback(ask_manager, order, timeout=timedelta(days=7), result_type=Approval)
    except CallbackError:
        approval = Approval(approved=False)
    if not approval.approved:
        await ctx.step(refund, receipt)
        return Outcome(payment_id=receipt.payment_id, refunded=True)
    return Outcome(payment_id=receipt.payment_id, label=await ctx.step(ship, order, quote))


async def choose_carrier(ctx: DurableContext, token: CancellationToken) -> Quote:
    """Freight is often cheaper, but gets only two seconds to say so."""
    best = await ctx.step(get_quote, fakes.post, name="post_quote")
    with CancellationTokenSource() as patience:
        patience.cancel_after(2)
        try:
            other = await ctx.step(get_quote, fakes.freight, name="freight_quote", token=patience.token)
        except OperationCanceledError:
            token.raise_if_cancelled()  # the whole context may be what was cancelled
            return best
    return min(best, other, key=lambda quote: quote.price)


async def charge(step: StepContext, token: CancellationToken, order: Order) -> Receipt:
    payment_id = await fakes.gateway.charge(order.total, key=step.idempotency_key)
    return Receipt(payment_id=payment_id, amount=order.total)


async def get_quote(step: StepContext, token: CancellationToken, carrier: fakes.Carrier) -> Quote:
    return Quote(carrier=carrier.name, price=await carrier.quote())


async def ask_manager(callback_id: str, step: StepContext, token: CancellationToken, order: Order) -> None:
    fakes.manager_inbox[order.id] = callback_id


async def refund(step: StepContext, token: CancellationToken, receipt: Receipt) -> None:
    await fakes.gateway.refund(receipt.amount, key=step.idempotency_key)


async def ship(step: StepContext, token: CancellationToken, order: Order, quote: Quote) -> str:
    return f"{quote.carrier}/{order.id}"
