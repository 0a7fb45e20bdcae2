"""A subscription that bills each month, takes messages at any time, and runs for as long as the customer stays."""

import asyncio
import os
from calendar import monthrange
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from durable_execution import (
    CancellationToken,
    Continuation,
    DurableContext,
    OperationCanceledError,
    StepContext,
    durable_execution,
)
from durable_execution.integrations.dynamodb import Directory

Plan = Literal["basic", "pro"]

CENTS: dict[Plan, int] = {"basic": 900, "pro": 2900}
TABLE = os.environ.get("DIRECTORY_TABLE")
LONGEST_WAIT = timedelta(days=31)
"""`should_continue_as_new` wakes nobody, so a longer billing period could outlast the execution's timeout."""


@dataclass(frozen=True)
class Account:
    """The input, the published status and the result. It is all that a successor knows."""

    customer: str
    plan: Plan
    period_seconds: int | None = None
    """None is a calendar month."""
    bills_per_execution: int | None = None
    """Hands over sooner than history calls for, so that a test in real time can see it."""
    since: datetime | None = None
    bills: int = 0
    paid_cents: int = 0
    state: Literal["active", "left", "cancelled"] = "active"

    def __post_init__(self) -> None:
        for name in ("period_seconds", "bills_per_execution"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise ValueError(f"{name} is {value}. Give 1 or more, or leave it out.")
        if self.since is not None and self.since.tzinfo is None:
            raise ValueError("since has no time zone. Give one, as in 2027-01-31T09:00:00Z.")

    def next_bill(self) -> datetime:
        """Counted from the start, so that neither a late bill nor a short month moves the later ones."""
        assert self.since is not None
        if self.period_seconds is not None:
            return self.since + timedelta(seconds=self.period_seconds * self.bills)
        year, month = divmod(self.since.year * 12 + self.since.month - 1 + self.bills, 12)
        return self.since.replace(year, month + 1, min(self.since.day, monthrange(year, month + 1)[1]))


@dataclass
class ChangePlan:
    to: Plan


@dataclass
class Leave:
    reason: str


async def bill(step: StepContext, token: CancellationToken, customer: str, number: int, plan: Plan) -> int:
    """Stands in for a payment provider. A crash can repeat the call, and the key lets the provider drop the repeat."""
    step.logger.info("Bill %d of %s, on %s", number, customer, plan, extra={"idempotencyKey": step.idempotency_key})
    return CENTS[plan]


@durable_execution(cancellable=True, directory=Directory(TABLE) if TABLE else None)
async def subscription(account: Account, ctx: DurableContext) -> Account | Continuation:
    """Bills in advance. Each message gets the account as its reply."""
    inbox = ctx.inbox(ChangePlan | Leave)
    account = replace(account, since=account.since or ctx.now())
    last_bill = account.bills_per_execution and account.bills + account.bills_per_execution
    try:
        while not ctx.should_continue_as_new and account.bills != last_bill:
            ctx.publish(account)
            # A bill that is due goes first, or a stream of messages could put it off and a Leave could skip it.
            if (left := account.next_bill() - ctx.now()) <= timedelta(0):
                number = account.bills + 1
                cents = await ctx.step(bill, account.customer, number, account.plan, name=f"bill-{number}")
                account = replace(account, bills=number, paid_cents=account.paid_cents + cents)
                continue
            try:
                async with asyncio.timeout(min(left, LONGEST_WAIT).total_seconds()):
                    message = await inbox.receive()
            except TimeoutError:
                continue
            if isinstance(message.body, Leave):
                account = replace(account, state="left")
                message.reply(account)
                ctx.publish(account)
                return account
            account = replace(account, plan=message.body.to)
            message.reply(account)
    except OperationCanceledError:
        ctx.publish(replace(account, state="cancelled"))
        raise
    ctx.publish(account)
    return ctx.continue_as_new(account)
