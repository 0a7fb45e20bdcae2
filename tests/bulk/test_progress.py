"""What the timeline, `run` and `show` say of a `map_steps`."""

import copy
import json

import pytest

from durable_execution import Completion, Retry
from durable_execution.cli.main import main
from durable_execution.testing import LocalRunner
from durable_execution.testing.timeline import timeline
from tests.cli.show_samples import save
from tests.cli.test_run_messages import run  # noqa: F401
from tests.integrations.s3_bucket import bucket_fixture  # noqa: F401

from .support import Work, bulk, count_of

TOLERANT = {"max_concurrency": 1, "retry": Retry.NEVER, "completion": Completion(), "then": lambda batch: None}


@pytest.fixture
def views(tmp_path, capsys):
    """A history as a timeline, in the terminal and as the data of a page. None may hold a raw page."""

    def views(events):
        capsys.readouterr()
        file, page = save(events, tmp_path), tmp_path / "page.html"
        assert main(["show", file]) == main(["show", file, "--html", str(page)]) == 0
        data = page.read_text().partition('type="application/json">')[2].partition("</script>")[0]
        texts = "\n".join(timeline(events)), capsys.readouterr().out, json.dumps(json.loads(data))
        assert not any("total" in text for text in texts)
        return texts

    return views


def all_say(texts, *phrases):
    return all(phrase in text for text in texts for phrase in phrases)


async def test_hundreds_of_pages_are_folded_and_a_rare_error_is_still_listed(views):
    async def body(step, token, item):
        await Work(seconds=2)(step, token, item)
        if item == 190:
            raise KeyError("\x1b[2J<b>")
        if item < 130:
            raise LookupError(f"no {item}")

    execution = await LocalRunner(bulk(range(200), body, **TOLERANT)).run()

    told, drawn, page = texts = views(execution.history)
    assert count_of(execution, "Page") == 199
    assert all_say(texts, "200 of 200, 131 failed", "had failures", "LookupError: no 0", "item 190", "KeyError")
    assert "120 more failed: 120 LookupError" in told
    assert "125 more failed: 125 LookupError" in drawn
    assert "30 more failed: 30 LookupError" in page
    assert "map steps bulk: 100 of 200, 100 failed" in told
    assert max(len(told.splitlines()), len(drawn.splitlines())) < 40
    assert (told + drawn).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("bad", "ending"),
    [(None, "succeeded, 3 of 3"), (1, "had failures, 2 of 3, 1 failed, ended by FAILURE_TOLERANCE_EXCEEDED")],
)
async def test_only_a_job_with_no_failure_succeeded(bad, ending):
    work = Work(fails=lambda item, attempt: item == bad)

    execution = await LocalRunner(bulk(range(3), work, max_concurrency=1, retry=Retry.NEVER)).run()

    assert f"map steps bulk: {ending}\n" in execution.timeline


def retry_only_the_first(error, attempt):
    return 3600 if str(error) == "no 0" else None


slow = bulk(
    range(100),
    Work(seconds=2, fails=lambda item, attempt: item < 2),
    handler={"cancellable": True},
    **{**TOLERANT, "retry": retry_only_the_first},
)


async def test_a_job_is_shown_while_it_runs_rests_and_after_a_cancel(views):
    execution = await LocalRunner(slow).start()
    await execution.advance(9.5)
    assert all_say(views(execution.history), "3 of 100, 1 failed, 1 awaiting retry", "LookupError: no 1")

    await execution.advance(300)
    assert "99 of 100, 1 failed, 1 awaiting retry, rests for 56m" in execution.timeline

    await execution.cancel()
    told, drawn, _ = texts = views((await execution.wait()).history)
    assert all_say(texts, "99 of 100, 1 failed", "LookupError: no 1")
    assert "map steps bulk: left open, 99 of 100, 1 failed" in told
    assert "cancelled" in next(line for line in drawn.splitlines() if "bulk map steps" in line)


def test_run_tells_the_progress_at_which_it_stops(run):  # noqa: F811
    done = run(f"{__name__}:slow", "--for", "9s")

    assert "map steps bulk: item 1 failed  LookupError: no 1" in done.stderr
    assert "map steps bulk: 3 of 100, 1 failed, 1 awaiting retry" in done.stderr


async def three_pages(**options):
    work = Work(seconds=2, fails=lambda item, attempt: item == 1)
    return (await LocalRunner(bulk(range(3), work, **TOLERANT, **options)).run()).history


def pages_in(events):
    return [event["StepSucceededDetails"] for event in events if event["EventType"] == "StepSucceeded"]


async def test_an_offloaded_failure_is_listed_with_its_place(views, bucket):
    texts = views(await three_pages(serializer=bucket.offload(threshold=0)))

    assert all_say(texts, "3 of 3, 1 failed", "item 1", "error offloaded to s3://")


async def test_a_history_without_data_does_not_look_like_success(views):
    events = await three_pages()
    for details in pages_in(events):
        details["Result"] = {"Truncated": True}

    texts = views(events)

    assert all_say(texts, "failures unknown in 3 pages left out of this history")
    assert "map steps bulk: ended, " in texts[0]


async def test_a_damaged_page_is_reported(views):
    events = await three_pages()
    page = json.loads(pages_in(events)[1]["Result"]["Payload"])
    changes = [
        *({"total": bad} for bad in ("3", 10**30)),
        *({"succeeded": bad} for bad in ([0], [0, 10**30], [0, -1], [0, 3])),
        *({"failed": bad} for bad in (7, [[1]], [9])),
        *({"retries": [[1]]}, {"ending": {"reason": [], "started": 0}}, {"offloaded": 1}),
    ]
    for payload in ("", "[]", "[" * 100_000, *(json.dumps(page | change) for change in changes)):
        pages_in(damaged := copy.deepcopy(events))[1]["Result"]["Payload"] = payload

        assert "bulk: ended, at least 2 of 3, failures unknown in 1 page damaged" in "".join(timeline(damaged)), payload
    assert all_say(views(damaged), "failures unknown in 1 page damaged")

    for values in (None, {"errors": [{"ErrorType": 1, "StackTrace": 0}], "traces": [[]]}):
        pages_in(events)[1]["Result"]["Payload"] = json.dumps(page | {"values": values})

        assert all_say(views(events), "3 of 3, 1 failed", "its error cannot be read")


async def test_a_page_of_no_operation_still_tells_its_failures(views):
    events = await three_pages()
    for event in events:
        if event.get("SubType") == "Page":
            event["Id"] = event["Id"][::-1]

    assert all_say(views(events), "item 1", "LookupError: no 1")
