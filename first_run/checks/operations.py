"""What an operation may be called, and the ways in which it may end."""

from durable_execution.protocol import ids
from durable_execution.protocol.limits import NAME_CHARACTERS

from ..findings import expect
from ..probe import Probe, Reply
from ..updates import Json, callback, context, step, wait, whole_step
from .check import Topic

checks = Topic()

_ERROR = {"ErrorType": "ValueError", "ErrorMessage": "on purpose"}


@checks.add("Ids of up to 64 characters, with dashes, are kept whole", needed_by="Every id (protocol/ids.py)")
def long_ids(probe: Probe) -> str:
    digests = [("a" * 11, "b" * 11), ("a" * 11, "b" * 10 + "c"), ("", "b" * 11)]
    parent, *children = (ids.compose(2, "0" * ids.STEM, ids.LAST_TURN, each) for each in digests)
    if probe.first:
        steps = [update for child in children for update in whole_step(child, ParentId=parent)]
        probe.suspend(context(parent, "START"), *steps)
    expect("The children's parent", {probe[child].parent_id for child in children}, {probe[parent].id})
    return f"Ids of {len(parent)} characters that differ only in the last came back apart, as did one with '--'"


@checks.add("A name may be 256 characters of printable ASCII", needed_by="Matching a record (protocol/records.py)")
def long_names(probe: Probe) -> str:
    name = ("".join(map(chr, range(0x20, 0x7F))) * 3)[:NAME_CHARACTERS]
    if probe.first:
        probe.suspend(*whole_step("named", Name=name))
    expect("The name", probe["named"].name, name)
    return "It came back unchanged, with its leading space"


@checks.add(
    "A STEP may stay STARTED through a suspension, and finish later with no new START",
    needed_by="Cancelled steps, and the order record of an overdue timer (runtime/overdue.py)",
)
def open_step(probe: Probe) -> str:
    if probe.first:
        probe.suspend(step("open", "START"))
    expect("Status and attempts", (probe["open"].status, probe["open"].attempts), ("STARTED", 0))
    probe.send(step("open", "SUCCEED", Payload="1"))
    expect("Status and result", (probe["open"].status, probe["open"].result), ("SUCCEEDED", "1"))
    return "It was STARTED in the next invocation, which finished it"


def _open_operations(prefix: str, **parent: str) -> list[Json]:
    return [
        step(f"{prefix}-step", "START", **parent),
        wait(f"{prefix}-wait", 3600, **parent),
        callback(f"{prefix}-callback", **parent),
        context(f"{prefix}-context", "START", **parent),
    ]


@checks.add("A context may end over open children", needed_by="Races, and batches that end early (runtime/frame.py)")
def context_over_open(probe: Probe) -> str:
    if probe.first:
        for name in ("good", "bad"):
            probe.send(context(name, "START"), *_open_operations(name, ParentId=name))
        probe.suspend(context("good", "SUCCEED", Payload="1"), context("bad", "FAIL", Error=_ERROR))
    expect("The statuses", (probe["good"].status, probe["bad"].status), ("SUCCEEDED", "FAILED"))
    return "One succeeded and one failed, each over a step, a wait, a callback and a context"


def _end_over_open(probe: Probe) -> str:
    probe.send(*_open_operations("left"))
    raise Reply("SUCCEEDED", Result='"done"')


@checks.add(
    "An execution may succeed over open operations",
    needed_by="Every cancellable handler, and the losers of races (operations/execution.py)",
    child=_end_over_open,
)
def execution_over_open(probe: Probe) -> str:
    if probe.first:
        probe.start_child()
    child = probe.ended("child")
    expect("Its status, result and error", (child.status, child.result, child.error), ("SUCCEEDED", '"done"', {}))
    return "It succeeded over a step, a wait, a callback and a context"


@checks.add(
    "A context may start, get children and end in one batch",
    needed_by="Quick contexts and branches (runtime/checkpointer.py)",
)
def context_in_one_batch(probe: Probe) -> str:
    probe.send(
        context("outer", "START"),
        context("inner", "START", ParentId="outer"),
        *whole_step("work", ParentId="inner"),
        context("inner", "FAIL", ParentId="outer", Error=_ERROR),
        context("outer", "SUCCEED", Payload="1"),
    )
    expect("Status and result", (probe["outer"].status, probe["outer"].result), ("SUCCEEDED", "1"))
    return "A batch that started and ended two nested contexts was stored"


@checks.add(
    "ReplayChildren keeps a context's children, also when nested",
    needed_by="Contexts and batches with results over 256 KB (operations/child.py)",
)
def replay_children(probe: Probe) -> str:
    if probe.first:
        kept = {"ContextOptions": {"ReplayChildren": True}}
        probe.send(context("outer", "START"), context("inner", "START", ParentId="outer"))
        probe.send(*whole_step("work", "1", ParentId="inner"))
        probe.suspend(context("inner", "SUCCEED", ParentId="outer", **kept), context("outer", "SUCCEED", **kept))
    expect("The two flags", (probe["outer"].replay_children, probe["inner"].replay_children), (True, True))
    expect("The innermost result", probe["work"].result, "1")
    return "The next invocation got both flags, and the step two levels down"


@checks.add(
    "A RETRY's payload comes back, and a READY step may START and RETRY in one batch",
    needed_by="The state of wait_for_condition (operations/condition.py)",
)
def retry_payload(probe: Probe) -> str:
    def poll(number: int, seconds: int) -> tuple[str, int, str]:
        delay = {"NextAttemptDelaySeconds": seconds}
        retry = step("poll", "RETRY", "WaitForCondition", Payload=str(number), StepOptions=delay)
        probe.send(step("poll", "START", "WaitForCondition"), retry)
        return state()

    def state() -> tuple[str, int, str]:
        return probe["poll"].status, probe["poll"].attempts, probe["poll"].result

    if probe.first:
        expect("Status, attempts and payload in the reply", poll(1, 1), ("PENDING", 1, "1"))
        raise Reply("PENDING")
    expect("Status, attempts and payload in the next invocation", state(), ("READY", 1, "1"))
    expect("Status, attempts and payload after the second poll", poll(2, 3600), ("PENDING", 2, "2"))
    return "Each poll's payload came back, and the attempts were counted"
