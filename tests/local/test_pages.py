import pytest

from tests.local.driver import T0, Driver, context, ids, refused, step, wait

REPLAY = {"ContextOptions": {"ReplayChildren": True}}


@pytest.mark.parametrize(
    ("inner", "outer", "expected"),
    [
        (None, None, ["outer", "inner", "leaf"]),
        (("SUCCEED", {}), None, ["outer", "inner"]),
        (None, ("SUCCEED", {}), ["outer"]),
        (None, ("FAIL", {}), ["outer"]),
        (None, ("FAIL", REPLAY), ["outer"]),
        (None, ("SUCCEED", {"ContextOptions": {"ReplayChildren": False}}), ["outer"]),
        (("SUCCEED", {}), ("SUCCEED", REPLAY), ["outer", "inner"]),
        (("SUCCEED", REPLAY), ("SUCCEED", {}), ["outer"]),
        (("SUCCEED", REPLAY), ("SUCCEED", REPLAY), ["outer", "inner", "leaf"]),
    ],
)
def test_a_finished_context_hides_its_children_unless_it_replays_them(run, inner, outer, expected):
    run.send(context("START", "outer"), context("START", "inner", ParentId="outer"), wait("leaf", ParentId="inner"))
    if inner:
        run.send(context(inner[0], "inner", ParentId="outer", **inner[1]))
    if outer:
        run.send(context(outer[0], "outer", **outer[1]))
    run.end()
    run.advance(5)
    assert run.runnable

    event = run.begin()
    assert ids(event["InitialExecutionState"]["Operations"]) == ["root", *expected]
    assert event["UpdatedOperationIds"] == ["leaf"] * ("leaf" in expected)
    assert ids(run.service.get_state(run.arn, run.token, None)["Operations"]) == ["root", *expected]
    assert ids(run.service.operations(run.arn)) == ["root", "outer", "inner", "leaf"]


def test_replay_children_comes_back_with_the_context(run):
    [closed] = run.send(context("START"), context("SUCCEED", Payload="", **REPLAY))
    assert closed["ContextDetails"] == {"ReplayChildren": True, "Result": ""}


@pytest.mark.parametrize("first", [None, 0, 1, 5, 6])
@pytest.mark.parametrize("size", [1, 2, 5, 1000])
def test_pages_add_up_to_the_state_in_start_order(run, first, size):
    run.service.page_size, run.service.first_page_size = size, first
    reply = run.checkpoint(*[step("START", id) for id in "dcba"])["NewExecutionState"]
    assert len(reply["Operations"]) == min(size, 4)
    assert ids(run.read(reply)) == list("dcba")
    run.send(step("SUCCEED", "d"))

    page = run.begin()["InitialExecutionState"]
    assert len(page["Operations"]) == min(size if first is None else first, 5)
    assert ("NextMarker" in page) == (len(page["Operations"]) < 5)
    assert ids(run.read(page)) == ["root", *"dcba"]


def test_the_event_counts_milliseconds_and_its_later_pages_seconds(run):
    run.service.page_size = 2
    run.now += 0.25
    run.send(wait("a"), wait("b"))
    _, in_event, in_page = run.read(run.begin()["InitialExecutionState"])
    assert type(in_event["StartTimestamp"]) is int
    assert in_event["WaitDetails"] == {"ScheduledEndTimestamp": T0 * 1000 + 5250}
    assert in_page["WaitDetails"] == {"ScheduledEndTimestamp": T0 + 5.25}


def test_pages_show_one_moment_and_the_next_checkpoint_what_came_after(run):
    run.service.first_page_size = 0
    run.send(wait())
    page = run.begin()["InitialExecutionState"]
    run.advance(5)
    assert run.read(page)[1]["Status"] == "STARTED"
    assert run.send()[0]["Status"] == "SUCCEEDED"


def test_a_checkpoint_invalidates_markers(run):
    run.service.first_page_size = 0
    page = run.begin()["InitialExecutionState"]
    run.send()
    with refused("Invalid marker"):
        run.read(page)


@pytest.mark.parametrize(("max_items", "count"), [(None, 151), (0, 100), (7, 7)])
def test_max_items(run, max_items, count):
    run.send(*[step("START", f"s{i}") for i in range(150)])
    assert len(run.service.get_state(run.arn, run.token, "", max_items)["Operations"]) == count


def test_large_payloads_cut_a_page_short():
    run = Driver("x" * (6 * 1024 * 1024 - 1))
    for id in "ab":
        run.send(step("START", id), step("SUCCEED", id, Payload="1"))
    page = run.begin()["InitialExecutionState"]
    assert ids(page["Operations"]) == ["root", "a"]
    assert ids(run.read(page)) == ["root", "a", "b"]
