"""Each item behaves as a step, and the whole as a batch."""

import asyncio
import itertools
import threading
from dataclasses import dataclass
from decimal import Decimal

import pytest

from durable_execution import Completion, Retry, SerializationError, StepTimeoutError, durable_execution
from durable_execution.plugins import Plugin
from durable_execution.testing import LocalRunner, explore, replay

from .support import Work, bulk, count_of, log_lines, pages_of, statuses

ALL = Completion()


async def test_a_quick_job_is_one_operation_and_gives_what_map_gives():
    async def double(step, token, item):
        await asyncio.sleep((3 - item) / 100)
        return 2 * item

    @durable_execution
    async def handler(event, ctx):
        together = await ctx.map_steps([1, 2, 3], double)
        return together == await ctx.map([1, 2, 3], lambda ctx, token, item: 2 * item), together.results

    execution = await LocalRunner(handler).run()

    assert execution.result == [True, [2, 4, 6]]
    assert [each.subtype for each in execution.operations][:2] == ["MapSteps", "Map"]


@pytest.mark.parametrize(("items", "expected"), [([], []), ({3, 1, 2}, [1, 2, 3]), (range(4, 0, -2), [4, 2])])
async def test_any_iterable_will_do(items, expected):
    assert (await LocalRunner(bulk(items, Work())).run()).result == expected


@dataclass
class Line:
    price: Decimal


async def test_a_replay_gives_typed_results_and_errors_and_runs_nothing():
    runs = []

    def price(step, token, item) -> Line:
        runs.append(threading.current_thread())
        return Line(Decimal(1) / item)

    @durable_execution
    async def handler(event, ctx):
        batch = await ctx.map_steps([4, 0, 2], price, completion=ALL, retry=Retry.NEVER)
        await ctx.wait(60)
        return repr(batch.results), [isinstance(error, ZeroDivisionError) for error in batch.errors]

    execution = await LocalRunner(handler).run()

    assert execution.result == ["[Line(price=Decimal('0.25')), Line(price=Decimal('0.5'))]", [True]]
    assert len(runs) == len(set(runs)) == 3
    assert await replay(handler, execution.history)


async def test_each_item_has_its_own_attempts_and_key():
    work = Work(fails=lambda item, attempt: attempt <= item)
    handler = bulk(range(4), work, retry=Retry(attempts=3, delay=0.1), completion=ALL, then=statuses)

    execution = await LocalRunner(handler).run()

    assert (execution.result, execution.invocations) == ("SSSF", 1)
    assert sorted(run[:2] for run in work.runs) == [(i, n) for i in range(4) for n in range(1, min(i + 1, 3) + 1)]
    assert len({run[2] for run in work.runs}) == len({(run[0], run[2]) for run in work.runs}) == 4


async def test_the_timeout_bounds_each_attempt():
    def errors(batch):
        return [(type(error) is StepTimeoutError, str(error)) for error in batch.errors]

    handler = bulk([1, 9, 1], Work(lambda item: item), timeout=2, retry=Retry.NEVER, completion=ALL, then=errors)

    assert (await LocalRunner(handler).run()).result == [
        [True, "The item 1 of the map_steps 'bulk' outlasted its timeout of 2 s."]
    ]


async def test_concurrency_is_bounded_and_an_item_that_backs_off_frees_its_place():
    work = Work(1, fails=lambda item, attempt: (item, attempt) == (0, 1))
    handler = bulk(range(9), work, max_concurrency=2, retry=Retry(delay=1.5, jitter=False))

    execution = await LocalRunner(handler).run()

    assert (work.most_at_once, round(execution.elapsed.total_seconds())) == (2, 5)
    assert work.items == [0, 1, 2, 3, 4, 5, 0, 6, 7, 8]


async def test_with_no_completion_the_first_failure_stops_the_rest_and_is_raised():
    work = Work(lambda item: 1 + item, fails=lambda item, attempt: item == 1)

    execution = await LocalRunner(bulk(range(9), work, max_concurrency=3, retry=Retry.NEVER)).run()

    assert (execution.error.type, execution.error.message, work.ended) == ("LookupError", "no 1", [0, 1])


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        (ALL, ["SFSFSF", "ALL_COMPLETED"]),
        (Completion(min_successful=2), ["SFSC--", "MIN_SUCCESSFUL_REACHED"]),
        (Completion(tolerated_failures=1), ["SFSFC-", "FAILURE_TOLERANCE_EXCEEDED"]),
        (Completion(tolerated_failure_percent=10), ["SFC---", "FAILURE_TOLERANCE_EXCEEDED"]),
        (lambda progress: progress.finished[-1].result == 2, ["SFSC--", "CUSTOM_COMPLETION"]),
        (lambda progress: isinstance(progress.finished[-1].error, LookupError), ["SFC---", "CUSTOM_COMPLETION"]),
        (lambda progress: progress.failed == progress.total / 2, ["SFSFSF", "CUSTOM_COMPLETION"]),
        (lambda progress: None, ["SFSFSF", "ALL_COMPLETED"]),
    ],
)
@pytest.mark.parametrize("kind", ["map_steps", "map", "parallel"])
async def test_every_kind_of_batch_ends_by_the_same_rules(kind, completion, expected):
    work, options = Work(lambda item: 1 + item, lambda item, _: item % 2), {"max_concurrency": 2}

    def branch(ctx, token, item):
        return ctx.step(work, item, retry=Retry.NEVER)

    @durable_execution
    async def handler(event, ctx):
        if kind == "map_steps":
            batch = await ctx.map_steps(range(6), work, completion=completion, retry=Retry.NEVER, **options)
        elif kind == "map":
            batch = await ctx.map(range(6), branch, completion=completion, **options)
        else:
            branches = [lambda ctx, token, item=item: branch(ctx, token, item) for item in range(6)]
            batch = await ctx.parallel(branches, completion=completion, **options)
        await ctx.wait(1)
        return statuses(batch), batch.reason

    assert (await LocalRunner(handler).run()).result == expected


@pytest.mark.parametrize("kind", ["map_steps", "map"])
async def test_a_completion_function_that_raises_fails_the_batch_and_stops_it(kind):
    work = Work(lambda item: 1 + item)
    body = work if kind == "map_steps" else lambda ctx, token, item: ctx.step(work, item)

    @durable_execution
    async def handler(event, ctx):
        with pytest.raises(ZeroDivisionError):
            await getattr(ctx, kind)(range(5), body, completion=lambda progress: progress.succeeded / progress.failed)
        await ctx.wait(60)

    assert ((await LocalRunner(handler).run()).status, work.ended) == ("SUCCEEDED", [0])


async def test_a_completion_function_is_shown_what_earlier_invocations_finished():
    def is_enough(progress):
        return sum(item.result for item in progress.finished) >= 45

    handler = bulk(range(20), Work(3), max_concurrency=1, completion=is_enough)
    execution = await LocalRunner(handler, function_timeout=20).run()

    assert (execution.result, execution.invocations > 1) == (list(range(10)), True)


async def test_a_result_that_cannot_be_stored_fails_only_its_item_and_is_not_retried():
    values, runs = [1, object(), "x" * 300_000, '"' * 100_000, "é" * 100_000], []

    def make(step, token, index):
        runs.append(index)
        return values[index]

    def summary(batch):
        assert {type(error) for error in batch.errors} == {SerializationError}
        return statuses(batch), ["S3Offload" in str(error) for error in batch.errors]

    execution = await LocalRunner(bulk(range(5), make, completion=ALL, then=summary)).run()

    assert (execution.result, len(runs)) == (["SFFFS", [False, True, True]], 5)


async def test_pages_are_cut_when_full():
    async def text(step, token, item):
        return f'{item}"é\ud800' * 2000

    handler = bulk(range(60), text, then=lambda batch: batch.results == [f'{i}"é\ud800' * 2000 for i in range(60)])
    execution = await LocalRunner(handler, latency=0.03).run()

    assert (execution.result, count_of(execution, "Page") > 4) == (True, True)


async def test_without_results_only_failures_are_stored_and_their_trace_once():
    async def send(step, token, item):
        if item % 100 == 0:
            raise KeyError(item)
        return object()

    def summary(batch):
        return len(batch.results), batch.results[0], [error.args[0] for error in batch.errors]

    handler = bulk(range(3000), send, keep_results=False, completion=ALL, retry=Retry.NEVER, then=summary)
    execution = await LocalRunner(handler).run()

    assert execution.result == [2970, None, list(range(0, 3000, 100))]
    assert execution.operation("bulk").payload.count("in send") == 1
    assert [page.results() for page in pages_of(execution)] == [[]]


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"items": [2, 1, 3]}, "has other items than when it began"),
        ({"items": [1, 2]}, "has other items than when it began"),
        ({"keep_results": True}, "began with keep_results=False"),
    ],
)
async def test_a_replay_that_would_misread_the_pages_fails(later, message):
    options = {"items": [1, 2, 3], "keep_results": False}

    @durable_execution
    async def handler(event, ctx):
        await ctx.map_steps(options["items"], Work(), keep_results=options["keep_results"])
        await ctx.wait(60)

    execution = await LocalRunner(handler).start()
    options.update(later)

    assert message in (await execution.wait()).error.message


async def is_async_rule(progress):
    return True


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        (range(1_000_001), {}, "more than 1,000,000 items"),
        (itertools.repeat(0), {}, "more than 1,000,000 items"),
        (5, {}, "needs a list"),
        ([1], {"rate": 0}, "rate= takes"),
        ([1], {"rate": float("nan")}, "rate= takes"),
        ([1], {"rate": "5/s"}, "rate= takes"),
        ([1], {"max_concurrency": 0}, "max_concurrency must be"),
        ([1], {"save_every": 0}, "save_every= must be more than zero"),
        ([1], {"keep_results": "no"}, "True or False"),
        ([1], {"retry": 3}, "retry= takes"),
        ([1], {"timeout": -1}, "timeout= must be"),
        ([1], {"completion": Completion(min_successful=2)}, "can never be reached"),
        ([1], {"completion": Completion}, "completion= takes"),
        ([1], {"completion": is_async_rule}, "not an async one"),
        ([1], {"completion": lambda: True}, "(progress)"),
    ],
)
async def test_bad_input_is_refused_before_anything_is_written(items, options, message):
    execution = await LocalRunner(bulk(items, work := Work(), **options)).run()

    assert (message in execution.error.message, execution.operations, work.runs) == (True, [], [])


async def test_a_mock_stands_in_for_each_attempt():
    runner = LocalRunner(bulk("ab", work := Work(), max_concurrency=1, retry=Retry(delay=0)))
    mock = runner.mock_step("bulk", OSError("down"), lambda step, token, item: item.upper())

    assert ((await runner.run()).result, mock.calls, work.runs) == (["A", "B"], [("a",), ("a",), ("b",)], [])


async def test_explore_names_a_body_that_a_crash_repeats_unless_it_reads_its_key():
    async def careless(step, token, item):
        await asyncio.sleep(0.7)

    report = await explore(bulk(range(6), careless, max_concurrency=2), timings=2)

    assert (report.differing, len(report.ran_twice)) == ((), 1)
    assert "The body of the map_steps 'bulk'" in report.ran_twice[0].message
    report = await explore(bulk(range(6), Work(0.7), max_concurrency=2), timings=2)
    assert report.ok, report


async def test_plugins_see_one_operation_and_each_attempt():
    class Watch(Plugin):
        def on_operation_end(self, info):
            seen.append(info.subtype)

        def on_attempt_end(self, info):
            seen.append((info.operation.name, info.item, info.attempt, info.outcome))

    seen, work = [], Work(fails=lambda item, attempt: (item, attempt) == ("b", 1))
    await LocalRunner(bulk("ab", work, handler={"plugins": [Watch()]})).run()

    assert seen == [("bulk", 0, 1, "SUCCEEDED"), ("bulk", 1, 1, "FAILED"), ("bulk", 1, 2, "SUCCEEDED"), "MapSteps"]


async def test_the_log_reports_progress_and_only_the_first_failures(capsys):
    work = Work(0.5, fails=lambda item, attempt: item < 150)

    await LocalRunner(bulk(range(160), work, max_concurrency=1, retry=Retry.NEVER, completion=ALL)).run()

    lines = log_lines(capsys)
    assert [line["item"] for line in lines if "errorType" in line] == list(range(100))
    assert [line["message"] for line in lines if "itemsTotal" in line] == [
        f"The map_steps 'bulk' has finished {done} of 160 items, of which {min(done, 150)} failed."
        for done in (60, 120, 160)
    ]


async def test_a_durable_call_inside_an_item_fails_the_execution():
    @durable_execution
    async def handler(event, ctx):
        async def body(step, token, item):
            await ctx.wait(1)

        await ctx.map_steps([1], body)

    assert "is inside the item 0 of the map_steps 'body'" in (await LocalRunner(handler).run()).error.message
