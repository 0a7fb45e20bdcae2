"""Models in durable_execution, which reads the annotations."""

from benchmarks.workloads.models import Line, Order, line
from durable_execution import CancellationToken, DurableContext, StepContext, durable_execution


async def price(step: StepContext, token: CancellationToken, number: int) -> Line:
    return line(number)


@durable_execution
async def seq(order: Order, ctx: DurableContext) -> list[int]:
    return [(await ctx.step(price, i, name=f"step-{i}")).number for i in range(order.n)]


@durable_execution
async def steps_then_wait(order: Order, ctx: DurableContext) -> list[int]:
    lines = [await ctx.step(price, i, name=f"step-{i}") for i in range(order.n)]
    await ctx.wait(order.wait_s, name="wait")
    return [each.number for each in lines]
