"""The checkpoint call: its replies, its tokens and its refusals."""

import uuid

from durable_execution.protocol.transport import Reaction, ServiceError

from ..findings import Broken, expect
from ..probe import PATIENCE_SECONDS, Probe, Reply
from ..updates import callback, cancel_wait, context, step, wait, whole_step
from .check import Topic

checks = Topic()


@checks.add(
    "A reply lists the batch's own operations, even under a context that the batch ends",
    needed_by="Every result. Without it, the invocation raises IncompleteReply (runtime/checkpointer.py)",
)
def own_updates(probe: Probe) -> str:
    opening = [context("parent", "START"), step("open", "START"), wait("wait", 3600), callback("callback")]
    closing = [*whole_step("child", ParentId="parent"), context("parent", "SUCCEED", Payload="1")]
    for batch in (opening, closing):
        listed = {wire["Id"] for wire in probe.send(*batch)}
        expect("Left out of the reply", sorted({update["Id"] for update in batch} - listed), [])
    return "Two replies listed every operation of their batches"


@checks.add(
    "A checkpoint that is repeated with its ClientToken is stored once, and answered again",
    needed_by="Retrying a call whose reply was lost (runtime/checkpointer.py)",
)
def client_token(probe: Probe) -> str:
    same = uuid.uuid4().hex
    probe.call(*whole_step("once"), client_token=same)
    probe.accept(probe.call(*whole_step("once"), client_token=same))
    expect("Status and attempts in the second reply", (probe["once"].status, probe["once"].attempts), ("SUCCEEDED", 1))
    probe.send(*whole_step("next"))
    return "The second reply listed the step, and its token worked"


def expect_stale(refusal: ServiceError | None) -> str:
    if refusal is None:
        raise Broken("The checkpoint was accepted")
    seen = f"HTTP {refusal.status} {refusal}"
    if refusal.reaction is not Reaction.RETRY_INVOCATION:
        raise Broken(seen)
    return seen


@checks.add(
    "A used token is refused with 'Invalid checkpoint token'",
    needed_by="A superseded invocation giving way, and not failing the execution (protocol/transport.py)",
)
def stale_token(probe: Probe) -> str:
    used = probe.token
    probe.send(*whole_step("first"))
    return expect_stale(probe.refusal(*whole_step("second"), token=used))


@checks.add(
    "An empty checkpoint reports timers and answers",
    needed_by="Waits and callbacks that end while a step runs (runtime/suspension.py)",
)
def empty_poll(probe: Probe) -> str:
    probe.send(wait("wait", 1), callback("callback"))
    probe.answer(probe["callback"].callback_id, "yes")
    expect("The callback's answer", probe.poll("callback").result, "yes")
    expect("The wait's status", probe.poll("wait").status, "SUCCEEDED")
    return "Polls reported both within the invocation"


@checks.add(
    "A CANCEL of a wait that has ended does no harm: the token stays usable",
    needed_by="Tidying up waits that lost a race (runtime/stale_waits.py)",
)
def refused_cancel(probe: Probe) -> str:
    probe.send(wait("wait", 1))
    probe.poll("wait")
    refusal = probe.refusal(cancel_wait("wait"))
    if refusal is not None and (refusal.status != 400 or refusal.reaction is not Reaction.FAIL_EXECUTION):
        raise Broken(f"The SDK would not pass over this refusal: HTTP {refusal.status} {refusal}")
    probe.send(*whole_step("next"))
    expect("The wait's status", probe.state()["wait"].status, "SUCCEEDED")
    return f"The CANCEL was {'ignored' if refusal is None else f'refused ({refusal})'}, and the next checkpoint stored"


@checks.add(
    "An answer that comes between the last checkpoint and PENDING causes an invocation",
    needed_by="Never sleeping through a completion (runtime/suspension.py)",
)
def unseen_answer(probe: Probe) -> str:
    if probe.first:
        probe.send(callback("callback"), wait("backstop", PATIENCE_SECONDS))
        probe.answer(probe["callback"].callback_id, "yes")
        raise Reply("PENDING")
    if probe["backstop"].status != "STARTED":
        raise Broken(f"The function was not invoked until a wait of {PATIENCE_SECONDS} s had ended")
    expect("The answer", probe.ended("callback").result, "yes")
    return "The function was invoked again, with the answer"
