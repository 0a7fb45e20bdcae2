"""In-memory stand-ins for the systems that the order workflow calls."""

import asyncio
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal


class GatewayDown(Exception):
    pass


@dataclass(frozen=True)
class LedgerEntry:
    key: str
    outcome: Literal["unavailable", "charged", "duplicate", "refunded"]
    amount: Decimal


@dataclass
class Gateway:
    """Fails the first call with each idempotency key, charges each key once, and writes down every call."""

    ledger: list[LedgerEntry] = field(default_factory=list)

    async def charge(self, amount: Decimal, *, key: str) -> str:
        if not any(entry.key == key for entry in self.ledger):
            self.ledger.append(LedgerEntry(key, "unavailable", amount))
            raise GatewayDown("503 Service Unavailable")
        self._once(LedgerEntry(key, "charged", amount))
        return f"pay-{key[:6]}"

    async def refund(self, amount: Decimal, *, key: str) -> None:
        self._once(LedgerEntry(key, "refunded", amount))

    def _once(self, entry: LedgerEntry) -> None:
        self.ledger.append(LedgerEntry(entry.key, "duplicate", entry.amount) if entry in self.ledger else entry)


@dataclass
class Carrier:
    name: str
    price: Decimal
    answers_after: float

    async def quote(self) -> Decimal:
        await asyncio.sleep(self.answers_after)
        return self.price


gateway = Gateway()
post = Carrier("post", Decimal("7.90"), answers_after=0.3)
freight = Carrier("freight", Decimal("5.20"), answers_after=60)
manager_inbox: dict[str, str] = {}
"""The callback id to answer, for each order that needs approval."""
