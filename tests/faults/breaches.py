"""The invariants, by how each can be broken."""

from enum import StrEnum


class Breach(StrEnum):
    LOST = "a result was lost"
    RECOMPUTED = "a stored result was recomputed"
    RAN_TWICE = "an at-most-once attempt ran twice"
    CANCELLED = "a cancelled operation was failed or retried"
    HUNG = "the execution hung"
    REFUSED = "the service refused a call"
    DIVERGED = "a replay decided otherwise"
    OUTCOME = "the outcome is wrong"
    KEY = "an item's key changed, or is another's"
    RATE = "the rate was exceeded"
