"""The server serves any SDK: here AWS's own for Python, unchanged."""

import json
from collections import Counter
from pathlib import Path

import pytest

from tests.serving.harness import Server

TEMPLATES = Path(__file__).with_name("templates")

STORIES = {
    "steps": (42, {"StepSucceeded": 2, "InvocationCompleted": 1}),
    "retry": (2, {"StepFailed": 1, "StepSucceeded": 1}),
    "wait": ("rested", {"StepSucceeded": 1, "WaitSucceeded": 1}),
    "callback": ("approved", {"CallbackSucceeded": 1, "ContextSucceeded": 1}),
    "answered_meanwhile": ("late", {"CallbackSucceeded": 1, "InvocationCompleted": 2}),
    "unanswered": ("CallbackTimeoutError", {"CallbackTimedOut": 1}),
    "child": ("rested", {"ContextStarted": 1, "WaitSucceeded": 1, "ContextSucceeded": 1}),
    "large_child": (300_000, {"StepSucceeded": 1, "ContextSucceeded": 1}),
    "squares": ([1, 4, 9], {"StepSucceeded": 3, "ContextSucceeded": 4}),
    "invoke": (["rested", {"n": 1}], {"ChainedInvokeSucceeded": 2}),
    "failed_invoke": ("division by zero", {"ChainedInvokeFailed": 1}),
}


def invoke(client, story, kind="RequestResponse"):
    return client.invoke(
        FunctionName="Stories:live", InvocationType=kind, DurableExecutionName=story, Payload=json.dumps(story)
    )


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server("--template", "official.yaml", cwd=TEMPLATES, db=tmp_path_factory.mktemp("serve") / "db") as server:
        client = server.client()
        for story in [*STORIES, "failure"]:  # all at once, so that their timers overlap
            invoke(client, story, "Event")
        yield server


@pytest.mark.parametrize("story", STORIES)
def test_a_workflow_ends_with_its_result_and_its_history(server, story):
    result, expected = STORIES[story]
    client = server.client()

    reply = invoke(client, story)
    events = client.get_durable_execution_history(DurableExecutionArn=reply["DurableExecutionArn"])["Events"]

    assert json.load(reply["Payload"]) == result
    seen = Counter(event["EventType"] for event in events)
    assert {kind: seen[kind] for kind in expected} == expected
    assert events[-1]["EventType"] == "ExecutionSucceeded"


def test_pending_just_after_an_answer_is_recorded_and_forgiven(server):
    client = server.client()
    reply = invoke(client, "answered_meanwhile")
    reply["Payload"].close()

    history = client.get_durable_execution_history(
        DurableExecutionArn=reply["DurableExecutionArn"], IncludeExecutionData=True
    )

    assert "FunctionError" not in reply
    assert "no pending operations" in str(history["Events"])


def test_a_step_that_runs_out_of_attempts_fails_the_execution(server):
    client = server.client()

    reply = invoke(client, "failure")
    execution = client.get_durable_execution(DurableExecutionArn=reply["DurableExecutionArn"])

    assert "division by zero" in reply["Payload"].read().decode()
    assert "FunctionError" in reply
    assert execution["Status"] == "FAILED"


def test_its_log_lines_are_found_by_execution(server):
    reply = invoke(server.client(), "steps")
    reply["Payload"].close()

    found = server.client("logs").filter_log_events(
        logGroupName="/aws/lambda/Stories", filterPattern=f'{{ $.executionArn = "{reply["DurableExecutionArn"]}" }}'
    )

    assert [json.loads(event["message"])["message"] for event in found["events"]] == ["Half way"]
