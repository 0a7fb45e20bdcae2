"""Models in aws-durable-execution-sdk-python, which needs a SerDes for them."""

from aws_durable_execution_sdk_python import durable_execution, durable_step
from aws_durable_execution_sdk_python.config import Duration, StepConfig
from aws_durable_execution_sdk_python.serdes import SerDes

from benchmarks.workloads.models import Line, Order, line


class LineSerDes(SerDes[Line]):
    def serialize(self, value, serdes_context):
        return value.model_dump_json()

    def deserialize(self, data, serdes_context):
        return Line.model_validate_json(data)


CONFIG = StepConfig(serdes=LineSerDes())


@durable_step
def price(_, number):
    return line(number)


@durable_execution
def seq(event, context):
    order = Order.model_validate(event)
    return [context.step(price(i), name=f"step-{i}", config=CONFIG).number for i in range(order.n)]


@durable_execution
def steps_then_wait(event, context):
    order = Order.model_validate(event)
    lines = [context.step(price(i), name=f"step-{i}", config=CONFIG) for i in range(order.n)]
    context.wait(Duration.from_seconds(order.wait_s), name="wait")
    return [each.number for each in lines]
