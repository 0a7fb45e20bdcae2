"""The input and the step result of the workloads that use pydantic."""

from pydantic import BaseModel


class Order(BaseModel):
    n: int
    wait_s: int = 0


class Line(BaseModel):
    number: int
    sku: str
    price: float
    tags: list[str]


def line(number: int) -> Line:
    return Line(number=number, sku=f"sku-{number}", price=9.5, tags=["fragile", "gift"])
