"""The workloads in aws-durable-execution-sdk-python. The package's docstring gives the contract."""

import json
import time

from aws_durable_execution_sdk_python import durable_execution, durable_step
from aws_durable_execution_sdk_python.config import CompletionConfig, Duration, MapConfig, NestingType, ParallelConfig

STOPS: list[float] = []


@durable_step
def echo(_, value):
    return value


@durable_step
def nap(_, value, seconds):
    time.sleep(seconds)
    return value


@durable_step
def racer(_, value, seconds):
    try:
        time.sleep(seconds)
        return value
    finally:
        STOPS.append(time.monotonic())


@durable_execution
def seq(event, context):
    return [context.step(echo(i), name=f"step-{i}") for i in range(event["n"])]


@durable_execution
def steps_then_wait(event, context):
    values = [context.step(echo(i), name=f"step-{i}") for i in range(event["n"])]
    context.wait(Duration.from_seconds(event["wait_s"]), name="wait")
    return values


def mapped(event, context, **options):
    def item(child, value, index, items):
        return child.step(nap(value, event["sleep_s"]), name="nap")

    config = MapConfig(max_concurrency=event["concurrency"], **options)
    return context.map(list(range(event["n"])), item, name="map", config=config).get_results()


@durable_execution
def fanout(event, context):
    return mapped(event, context)


@durable_execution
def bulk(event, context):
    return mapped(event, context, nesting_type=NestingType.FLAT)


@durable_execution
def parallel_waits(event, context):
    def branch(value):
        def run(child):
            child.wait(Duration.from_seconds(event["wait_s"]), name="wait")
            return value

        return run

    return context.parallel([branch(i) for i in range(event["n"])], name="waits").get_results()


@durable_execution
def cancel(event, context):
    def branch(value, seconds):
        return lambda child: child.step(racer(value, seconds), name="racer")

    branches = [branch(i, seconds) for i, seconds in enumerate(event["sleeps_s"])]
    config = ParallelConfig(completion_config=CompletionConfig.first_successful())
    return context.parallel(branches, name="race", config=config).get_results()


blocking = seq  # every step blocks in this SDK


def run_local(handler, event, skip_time):
    from aws_durable_execution_sdk_python_testing.runner import DurableFunctionTestRunner

    with DurableFunctionTestRunner(handler=handler, skip_time=skip_time) as runner:
        return json.loads(runner.run(input=json.dumps(event)).result)
