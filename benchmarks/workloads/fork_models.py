"""Models in async-durable-execution, which needs a SerDes for them."""

from datetime import timedelta

from async_durable_execution import SerDes, durable_callable, durable_execution, step, wait

from benchmarks.workloads.models import Line, Order, line


class LineSerDes(SerDes[Line]):
    async def serialize(self, value):
        return value.model_dump_json()

    async def deserialize(self, data):
        return Line.model_validate_json(data)


SERDES = LineSerDes()


@durable_callable
async def price(number):
    return line(number)


@durable_execution
async def seq(event):
    order = Order.model_validate(event)
    return [(await step(price(i), name=f"step-{i}", serdes=SERDES)).number for i in range(order.n)]


@durable_execution
async def steps_then_wait(event):
    order = Order.model_validate(event)
    lines = [await step(price(i), name=f"step-{i}", serdes=SERDES) for i in range(order.n)]
    await wait(timedelta(seconds=order.wait_s), name="wait")
    return [each.number for each in lines]
