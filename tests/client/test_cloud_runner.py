"""The same stories on LocalRunner and on CloudRunner, and then what only the latter has."""

import asyncio
import threading
from datetime import date

import boto3
import pytest

from durable_execution.client import DurableClient
from durable_execution.client.logs import logs_endpoint
from durable_execution.testing import CloudRunner, LocalRunner, WorkflowStuckError

from . import workflows
from .stubs import Service, summary
from .workflows import Order, Receipt


@pytest.fixture
def cloud(server):
    return lambda function, **options: CloudRunner(function, client=server.client(), **{"timeout": 30, **options})


@pytest.fixture(params=["local", "cloud"])
async def runner(request, cloud):
    made = []

    def make(function, **options):
        local = request.param == "local"
        made.append(LocalRunner(getattr(workflows, function)) if local else cloud(function, **options))
        return made[-1]

    yield make
    for one in made:
        await one.close()


async def test_a_run_gives_a_typed_result_and_its_history(runner):
    execution = await runner("checkout", result_type=Receipt).run(Order(sku="mug", count=2))

    assert (execution.status, execution.error, execution.invocations) == ("SUCCEEDED", None, 1)
    assert execution.result == Receipt(sku="mug", cents=500, due=date(2030, 1, 2))
    assert (execution.operation("price").result, execution.operation("price").attempts) == (500, 1)
    assert [event["EventType"] for event in execution.history] == [
        *("ExecutionStarted", "StepStarted", "StepSucceeded", "InvocationCompleted", "ExecutionSucceeded")
    ]
    assert "step price: attempt 1 succeeded  500" in execution.timeline


async def test_a_failed_execution_is_returned(runner):
    execution = await runner("checkout").run({"sku": "mug", "count": -1})

    assert (execution.status, execution.result, execution.error.type) == ("FAILED", None, "ValueError")
    assert execution.operation("price").status == "FAILED"
    with pytest.raises(WorkflowStuckError, match="none is open"):
        await execution.callback("boss")


@pytest.mark.parametrize("name", ["boss", None])
async def test_the_newest_callback_of_a_name_is_offered(runner, name):
    execution = await runner("asking_again").start()
    await (await execution.callback(name)).succeed("yes")

    assert (await execution.wait()).result == "yes"


async def test_each_answer_runs_the_workflow_until_it_waits_again(runner):
    execution = await runner("approval").start(["boss", "legal"])
    assert (execution.status, execution.invocations) == ("RUNNING", 1)

    legal = await execution.callback("legal")
    await legal.heartbeat()
    await legal.succeed({"ok": True})
    assert (execution.operation("legal").status, execution.invocations) == ("SUCCEEDED", 2)
    with pytest.raises(ValueError, match="The service refused"):
        await legal.succeed("again")

    boss = await execution.callback()
    await boss.fail("Too dear")

    assert (boss.name, execution.status, execution.result[1]) == ("boss", "SUCCEEDED", '{"ok":true}')
    assert "Too dear" in execution.result[0]


@pytest.mark.parametrize(("seat", "interrupted"), [("14C", "cooling_off"), ("slow", "hold")])
async def test_a_cancel_runs_the_cleanup(runner, seat, interrupted):
    execution = await runner("booking").start(seat)
    assert execution.operation(interrupted).status == "STARTED"

    assert [await execution.cancel("Changed my mind"), await execution.cancel()] == [True, False]
    await execution.wait()

    assert (execution.error.type, execution.error.message) == ("ExecutionCanceled", "Changed my mind")
    assert execution.operation("release").status == "SUCCEEDED"


async def test_a_handler_that_is_not_cancellable_can_be_stopped(runner):
    execution = await runner("approval").start(["boss"])

    with pytest.raises(TypeError, match="cancellable=True"):
        await execution.cancel()
    await execution.stop()

    assert (execution.status, execution.operation("boss").status) == ("STOPPED", "STARTED")


async def test_a_paused_execution_takes_an_answer_and_goes_on_when_resumed(runner):
    execution = await runner("approval").start(["boss"])
    boss = await execution.callback("boss")

    await execution.pause()
    await boss.succeed("yes")
    await execution.advance(0.1)
    assert (execution.status, execution.invocations) == ("PAUSED", 1)
    await execution.resume()

    assert execution.result == ["yes"]


async def test_executions_run_at_once_and_each_has_its_own_log(server):
    runner = CloudRunner("checkout", endpoint_url=server.url, timeout=30)

    executions = await asyncio.gather(*(runner.run({"sku": f"mug-{count}", "count": count}) for count in range(6)))
    logs = await asyncio.gather(*(execution.logs(until="Sold") for execution in executions))

    assert [execution.result["cents"] for execution in executions] == [0, 250, 500, 750, 1000, 1250]
    assert [[line["message"] for line in log] for log in logs] == [[f"Pricing {n}", f"Sold mug-{n}"] for n in range(6)]


async def test_a_line_that_mentions_an_execution_is_not_its_own(cloud):
    first = await cloud("checkout").run({"sku": "mug", "count": 1})
    second = await cloud("checkout").run({"sku": first.arn, "count": 2})
    await second.logs(until=first.arn)

    assert [line["message"] for line in await first.logs()] == ["Pricing 1", "Sold mug"]


async def test_a_timeout_says_what_is_awaited_and_closing_stops_the_execution(cloud):
    async with cloud("approval") as runner:
        execution = await runner.start(["boss"])
        with pytest.raises(TimeoutError, match=r"its end, and the execution is RUNNING. Its open .* \['boss'\]"):
            await execution.wait(timeout=0.1)

    assert execution.status == "RUNNING"
    assert (await execution.refresh()).status == "STOPPED"


async def test_the_runners_timeout_covers_a_service_that_does_not_answer(server):
    boto, answer = boto3.client("lambda", endpoint_url=server.url), threading.Event()
    boto.meta.events.register("before-send", lambda **_: answer.wait(30) and None)

    with pytest.raises(TimeoutError, match="for the service to start echo"):
        await CloudRunner("echo", client=boto, timeout=0.05).run()
    answer.set()


async def test_the_clients_doubt_about_a_message_is_not_taken_for_the_runners_timeout(cloud, monkeypatch):
    def send(*_, **__):
        raise TimeoutError("The message may or may not have been delivered")

    execution = await cloud("echo").run()
    monkeypatch.setattr(DurableClient, "send", send)

    with pytest.raises(TimeoutError, match="may or may not"):
        await execution.send("hello")


async def test_no_call_is_made_on_the_tests_loop(server):
    callers = []
    boto = boto3.client("lambda", endpoint_url=server.url)
    boto.meta.events.register("before-send", lambda **_: callers.append(threading.current_thread()))

    async with CloudRunner("approval", client=boto) as runner:
        execution = await runner.start(["boss"])
        await (await execution.callback("boss")).succeed("yes")
        assert execution.result == ["yes"]
        assert execution.operations and execution.timeline and execution.elapsed

    assert callers and threading.current_thread() not in callers


async def test_an_execution_that_is_slow_to_appear_is_waited_for(monkeypatch):
    service = Service(monkeypatch)
    ending = {"Events": [{"EventId": 1, "EventType": "ExecutionSucceeded"}]}
    done = summary("SUCCEEDED", Result="7")
    service.replies("invoke", {"DurableExecutionArn": done["DurableExecutionArn"]})
    service.replies("get_durable_execution", 404, done, done)
    service.replies("get_durable_execution_history", ending)
    service.replies("get_durable_execution", done)

    assert (await CloudRunner("orders", client=service.boto).run()).result == 7


@pytest.mark.parametrize("options", [{}, {"use_fips_endpoint": True}, {"use_dualstack_endpoint": True}])
def test_logs_have_their_own_endpoint_only_on_aws(monkeypatch, options):
    assert logs_endpoint(boto3.client("lambda")) == "http://127.0.0.1:9"

    monkeypatch.delenv("AWS_ENDPOINT_URL")  # this client makes no call
    assert logs_endpoint(boto3.client("lambda", config=boto3.session.Config(**options))) is None
