"""An expense claim: reserve the money, ask a manager, and pay. A claim that is not paid gives the money back."""

from datetime import timedelta
from typing import Literal

from pydantic import BaseModel, PositiveInt

from durable_execution import (
    CallbackRejectedError,
    CallbackTimeoutError,
    CancellationToken,
    DurableContext,
    Retry,
    StepContext,
    durable_execution,
)


class Claim(BaseModel):
    employee: str
    cents: PositiveInt


class Decision(BaseModel):
    approved: bool


class Outcome(BaseModel):
    status: Literal["paid", "declined", "expired"]
    payment: str | None = None


class DeclinedError(Exception):
    """The manager said no."""


# I/O belongs in steps. These only log: put your own calls in their place.


async def reserve_budget(step: StepContext, token: CancellationToken, claim: Claim) -> None:
    step.logger.info("Reserved %d cents for %s", claim.cents, claim.employee)


async def release_budget(step: StepContext, token: CancellationToken, claim: Claim) -> None:
    step.logger.info("Released %d cents", claim.cents)


async def ask_manager(callback_id: str, step: StepContext, token: CancellationToken, claim: Claim) -> None:
    step.logger.info('To pay %s, answer the callback %s with {"approved": true}', claim.employee, callback_id)


async def pay(step: StepContext, token: CancellationToken, claim: Claim) -> str:
    # A step may run again after a crash. Give the bank this key, which stays the same, and it pays once.
    key = step.idempotency_key
    step.logger.info("Paid %d cents to %s", claim.cents, claim.employee)
    return f"payment-{key[:8]}"


@durable_execution(cancellable=True)
async def handler(claim: Claim, ctx: DurableContext) -> Outcome:
    # This runs from the top after each wait. A step that has finished gives its stored result, and is not called.
    try:
        async with ctx.saga() as saga:
            saga.on_failure(release_budget, claim)  # runs if this block raises or is cancelled
            await ctx.step(reserve_budget, claim)

            # No function runs, and none is billed, while the manager thinks.
            decision = await ctx.wait_for_callback(
                ask_manager, claim, name="approval", result_type=Decision, timeout=timedelta(days=3)
            )
            if not decision.approved:
                raise DeclinedError

            async with ctx.shield():  # a cancel must not cut a payment short
                payment = await ctx.step(pay, claim, retry=Retry(attempts=5))
    except (DeclinedError, CallbackRejectedError):
        return Outcome(status="declined")
    except CallbackTimeoutError:
        return Outcome(status="expired")
    return Outcome(status="paid", payment=payment)
