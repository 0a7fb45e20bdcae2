"""Executions outlive the server and its workers, and a step that was acknowledged never runs again."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.serving.harness import Server

SOURCE = Path(__file__).with_name("templates") / "src"
STAGES = ["reserve", "charge", "ship"]


class Orders:
    """Starts executions of `orders.py`, and lets their steps through one at a time."""

    def __init__(self, server, listener):
        self.server = server
        self.runs = []
        self._listener = listener

    def invoke(self, client, order, kind):
        payload = json.dumps({"id": order, "port": self._listener.getsockname()[1]})
        return client.invoke(
            FunctionName="orders:$LATEST", InvocationType=kind, DurableExecutionName=f"order-{order}", Payload=payload
        )

    def start(self, count):
        client = self.server.client()
        return [self.invoke(client, order, "Event")["DurableExecutionArn"] for order in range(count)]

    @contextmanager
    def holding(self, is_wanted):
        """Keeps the first step that `is_wanted` in the middle of its body."""
        while True:
            connection, _ = self._listener.accept()
            with connection, connection.makefile() as lines:
                if not (line := lines.readline()):  # killed before it could write
                    continue
                if (run := json.loads(line)) is not None:
                    self.runs.append(run)
                if is_wanted(run):
                    yield run
                    return

    def results(self, count):
        def collect():
            client = self.server.client()
            try:  # invoking a name again waits for the execution that has it
                return [json.load(self.invoke(client, order, "RequestResponse")["Payload"]) for order in range(count)]
            finally:
                with socket.create_connection(self._listener.getsockname()) as connection:
                    connection.sendall(b"null\n")

        with ThreadPoolExecutor() as threads:
            collected = threads.submit(collect)
            try:
                with self.holding(lambda run: run is None):
                    return collected.result()
            except TimeoutError:
                self.server.kill()  # or the thread would wait for ever
                raise

    def acknowledged(self, arns):
        return {
            (order, STAGES.index(event["Name"]))
            for order, arn in enumerate(arns)
            for event in self.server.client().get_durable_execution_history(DurableExecutionArn=arn)["Events"]
            if event["EventType"] == "StepSucceeded"
        }

    def stages(self, order):
        return [run["stage"] for run in self.runs if run["order"] == order]

    def last_receipts(self, order):
        receipts = {run["stage"]: run["receipt"] for run in self.runs if run["order"] == order}
        return [receipts[stage] for stage in range(len(STAGES))]


@pytest.fixture
def orders(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0), backlog=256) as listener,
        Server("orders:handler", cwd=SOURCE, db=tmp_path / "state.db") as server,
    ):
        listener.settimeout(60)
        yield Orders(server, listener)


def test_200_executions_at_once_survive_two_kills_of_the_server(orders):
    arns = orders.start(200)
    kills = []
    # First among the early steps; then when some orders have shipped, and others are waiting or due.
    for stage in (1, 2):
        with orders.holding(lambda _, stage=stage: sum(run["stage"] == stage for run in orders.runs) >= 60) as run:
            kills.append((run, orders.acknowledged(arns), len(orders.runs)))
            orders.server.kill()
        orders.server.restart()

    results = orders.results(200)

    assert len(set(arns)) == 200
    assert results == [orders.last_receipts(order) for order in range(200)]
    # A step starts only once the one before it is acknowledged, so going back would be a repeat of that one.
    assert [order for order in range(200) if orders.stages(order) != sorted(orders.stages(order))] == []
    for interrupted, acknowledged, moment in kills:
        later = {(run["order"], run["stage"]) for run in orders.runs[moment:]}
        assert len(acknowledged) >= 60
        assert acknowledged & later == set()
        assert (interrupted["order"], interrupted["stage"]) in later


def test_a_worker_killed_in_a_step_repeats_only_that_step(orders):
    (arn,) = orders.start(1)
    with orders.holding(lambda run: run["stage"] == 1) as run:
        os.kill(run["pid"], signal.SIGKILL)

    assert orders.results(1) == [orders.last_receipts(0)]
    assert orders.stages(0) == [0, 1, 1, 2]
    events = orders.server.client().get_durable_execution_history(DurableExecutionArn=arn, IncludeExecutionData=True)
    first = next(event for event in events["Events"] if event["EventType"] == "InvocationCompleted")
    assert first["InvocationCompletedDetails"]["Error"]["Payload"]["ErrorType"] == "Runtime.ExitError"
