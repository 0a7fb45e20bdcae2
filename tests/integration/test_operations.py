import pytest

from tests.integration.reading import events, failure, messages, reaches, states

pytestmark = pytest.mark.asyncio(loop_scope="module")
starts = pytest.mark.starts


def delays(execution, event_type):
    return [details["RetryDetails"].get("NextAttemptDelaySeconds") for details in events(execution, event_type)]


# Steps and retries


@starts("StepWaitStep", "Ada")
async def test_a_step_is_not_repeated_after_a_wait(ended):
    assert ended.result == "Hello, Ada!_again"
    assert [operation.name for operation in ended.operations] == ["greet", "pause", "append"]
    assert len(events(ended, "StepStarted")) == 2


@starts("StepMany", 50)
async def test_many_steps_replay_in_order(ended):
    assert ended.result == sum(range(51))
    assert states(ended, "STEP") == [(f"add-{n}", "SUCCEEDED", 1) for n in range(1, 51)]


@starts("StepFailing")
async def test_a_failing_step_fails_the_execution(ended):
    assert failure(ended) == ("OutOfStockError", "Nothing is left")
    assert states(ended, "STEP") == [("reserve", "FAILED", 1)]


@starts("RetrySecondAttempt")
async def test_a_step_is_retried(ended):
    assert ended.result == "Operation succeeded"
    assert states(ended, "STEP") == [("flaky", "SUCCEEDED", 2)]


@starts("RetryExhausted")
async def test_the_last_attempts_error_is_the_outcome(ended):
    assert failure(ended) == ("TransientError", "Attempt 4 failed")
    assert states(ended, "STEP") == [("broken", "FAILED", 4)]


@starts("RetryLongChain", 7)
async def test_a_long_chain_of_retries_keeps_its_count(ended):
    assert states(ended, "STEP") == [("flaky", "SUCCEEDED", 8)]
    assert delays(ended, "StepFailed") == [1] * 7


@starts("RetryAtMostOnce", "charging")
async def test_an_at_most_once_step_is_not_repeated_after_a_crash(ended):
    assert failure(ended)[0] == "StepInterruptedError"
    assert events(ended, "InvocationCompleted")[0]["Error"]["Payload"]["ErrorType"] == "Runtime.ExitError"
    assert (await messages(ended, until="charging")).count("charging") == 1


# Waits and replay


@starts("WaitBasic")
async def test_a_wait_suspends_the_function(ended):
    assert (ended.status, ended.invocations) == ("SUCCEEDED", 2)
    assert [details["Duration"] for details in events(ended, "WaitStarted")] == [2]


@starts("WaitOneHour")
async def test_a_long_wait_stays_suspended_until_it_is_stopped(execution):
    await reaches(execution, "InvocationCompleted")
    assert execution.status == "RUNNING"
    assert [details["Duration"] for details in events(execution, "WaitStarted")] == [3600]

    await execution.stop()

    assert (execution.status, execution.invocations) == ("STOPPED", 1)


@starts("StepReplayDeterminism")
async def test_a_replay_sees_the_same_random_values_and_times(ended):
    assert len(set(ended.result["first"])) == 4
    assert ended.result["replay"] == ended.result["first"]
    assert ended.invocations == 2


@starts("StepReplayLogging")
async def test_a_replay_repeats_no_log_line(ended):
    assert await messages(ended, until="after the wait") == ["before the wait", "step executed", "after the wait"]
    assert ended.invocations == 2


# Child contexts


@starts("ChildBasic", "x")
async def test_a_child_context_holds_its_steps(ended):
    assert ended.result == "x"
    assert ended.operation("echo").parent_id == ended.operation("one_step").id


@starts("ChildFailing")
async def test_a_child_context_fails_with_its_steps_error(ended):
    assert failure(ended) == ("OutOfStockError", "Nothing is left")
    assert ended.operation("failing_step").status == "FAILED"


@starts("ChildRetriesExhausted")
async def test_a_child_context_fails_only_after_the_retries(ended):
    assert failure(ended) == ("TransientError", "Attempt 2 failed")
    assert states(ended, "STEP") == [("broken", "FAILED", 2)]
    assert len(events(ended, "ContextFailed")) == 1


# Callbacks


@starts("CallbackBasic", "review")
async def test_a_callback_gives_its_answer(execution):
    await (await execution.callback("review")).succeed("yes")

    assert (await execution.wait()).result == "yes"


@starts("CallbackBasic", "review")
async def test_a_failed_callback_raises(execution):
    await (await execution.callback("review")).fail("not approved")

    assert failure(await execution.wait()) == ("CallbackRejectedError", "not approved")


@starts("CallbackTimeout", "review")
async def test_an_unanswered_callback_times_out(ended):
    assert failure(ended)[0] == "CallbackTimeoutError"
    assert ended.operation("review").status == "TIMED_OUT"


@starts("WaitForCallbackBasic", "review")
async def test_a_submitter_is_given_the_id_to_answer(execution):
    callback = await execution.callback("review")
    await callback.succeed("yes")

    assert (await execution.wait()).result == "yes"
    assert await messages(execution, until=callback.id) == [f"Answer callback {callback.id}"]


@starts("WaitForCallbackSubmitterFails", "review")
async def test_a_submitter_that_keeps_failing_ends_the_wait(ended):
    error_type, message = failure(ended)

    assert error_type == "CallbackSubmitterError"
    assert message.endswith("the queue is down")
    assert states(ended, "STEP") == [(None, "FAILED", 2)]


# Conditions


@starts("ConditionBasic", 3)
async def test_a_condition_is_checked_until_it_holds(ended):
    assert ended.result == 3
    assert states(ended, "STEP") == [("increment", "SUCCEEDED", 3)]


@starts("ConditionExponential", 4)
async def test_a_conditions_delays_can_double(ended):
    assert ended.result == 4
    assert delays(ended, "StepSucceeded") == [1, 2, 4, None]


@starts("ConditionOutOfAttempts", 0)
async def test_a_condition_runs_out_of_attempts(ended):
    assert failure(ended)[0] == "ConditionNotMetError"
    assert len(events(ended, "StepStarted")) == 3


@starts("ConditionInSequence")
async def test_a_condition_that_held_is_not_checked_on_replay(ended):
    assert ended.result == 4
    assert states(ended, "STEP") == [("first", "SUCCEEDED", 2), ("second", "SUCCEEDED", 2)]
    assert len(events(ended, "StepStarted")) == 4


@starts("ConditionCheckRaises")
async def test_a_check_that_raises_is_not_retried(ended):
    assert failure(ended) == ("ConnectionError", "The status service is down")
    assert len(events(ended, "StepStarted")) == 1


# Invokes


@starts("InvokeBasic", {"order": "A-1"})
async def test_an_invoke_gives_the_targets_result(ended):
    assert ended.result == {"order": "A-1"}
    assert len(events(ended, "ChainedInvokeSucceeded")) == 1


@starts("InvokeFailure")
async def test_an_invoke_raises_the_targets_error(ended):
    assert failure(ended) == ("InvokeError", "no such order")


@starts("InvokeResultReplayed", "once")
async def test_a_replay_does_not_invoke_again(ended):
    assert ended.result == "once"
    assert len(events(ended, "ChainedInvokeStarted")) == len(events(ended, "WaitSucceeded")) == 1


@starts("InvokeForTenant", {"tenantId": "acme", "payload": "hi"})
async def test_an_invoke_names_its_tenant(ended):
    assert ended.result == "hi"
    assert [details["TenantId"] for details in events(ended, "ChainedInvokeStarted")] == ["acme"]


# Map and parallel


@starts("MapBasic", ["Ada", "Bo"])
async def test_a_map_gives_results_in_the_order_of_its_items(ended):
    assert ended.result == ["Hello, Ada!", "Hello, Bo!"]


@starts("MapWaitInside")
async def test_a_map_resumes_without_repeating_an_item(ended):
    assert ended.result == ["r0", "r1"]
    assert len(events(ended, "StepStarted")) == 2


@starts("MapLarge")
async def test_a_map_can_hold_more_than_a_checkpoint_does(ended):
    assert ended.result == {"successCount": 4, "totalCount": 4}


@starts("ParallelBasic")
async def test_parallel_gives_each_branchs_result(ended):
    assert ended.result == ["task-1", "task-2"]


@starts("ParallelRethrow")
async def test_a_failed_branch_raises_its_own_error(ended):
    assert failure(ended) == ("RuntimeError", "The branch broke.")
