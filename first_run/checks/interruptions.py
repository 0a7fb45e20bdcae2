"""What an invocation meets when it crashes, or its execution is stopped or paused."""

import json
import os

from botocore.exceptions import ClientError

from ..findings import Broken, Unchecked, Verdict, expect
from ..probe import PATIENCE_SECONDS, Probe, Reply, patiently
from ..updates import callback, step, whole_step
from .calls import expect_stale
from .check import Topic

checks = Topic()


@checks.add(
    "After a crash the function is invoked again, and its step is STARTED with no attempt used",
    needed_by="Running a step again, and at_most_once (operations/step.py)",
)
def crash(probe: Probe) -> str:
    if probe.first:
        probe.send(step("cut-short", "START"))
        os._exit(1)
    expect("Status and attempts", (probe["cut-short"].status, probe["cut-short"].attempts), ("STARTED", 0))
    return "The process exited, and the next invocation found the step as it was left"


def _childs_report(probe: Probe) -> str:
    """Starts the check's child, and gives what it saw if its part held."""
    if probe.first:
        probe.send(callback("report", CallbackOptions={"TimeoutSeconds": 4 * PATIENCE_SECONDS}))
        probe.start_child(report_to=probe["report"].callback_id)
    report = probe.ended("report")
    if report.status != "SUCCEEDED":
        raise Unchecked(f"The second execution made no report. It is {probe['child'].status} {probe['child'].error}")
    finding = json.loads(report.result)
    if finding["verdict"] != Verdict.HELD:
        raise (Broken if finding["verdict"] == Verdict.BROKEN else Unchecked)(finding["seen"])
    return str(finding["seen"])


def _control(probe: Probe, call: str, arn: str) -> None:
    """Stops, pauses or resumes. The call may not yet see a start or a pause that has happened."""
    for _ in patiently():
        try:
            getattr(probe.client(), call)(DurableExecutionArn=arn)
        except ClientError as error:
            if error.response["Error"]["Code"] not in ("ResourceNotFoundException", "ResourceConflictException"):
                raise
            refusal = error
        else:
            return
    raise refusal


def _stop_self(probe: Probe) -> str:
    _control(probe, "stop_durable_execution", probe.arn)
    for _ in patiently():
        if refusal := probe.refusal():
            break
    return expect_stale(refusal)


@checks.add(
    "After a stop, a checkpoint is refused as stale",
    needed_by="A running invocation learning of a stop (runtime/termination.py)",
    child=_stop_self,
)
def stop(probe: Probe) -> str:
    return _childs_report(probe)


def _pause_self(probe: Probe) -> str:
    if not probe.first:
        raise Reply("SUCCEEDED", Result=json.dumps([each.id for each in probe.records.values() if each.result]))
    probe.send(*whole_step("began"))  # tells the next invocation apart, even if the later batches are lost
    _control(probe, "pause_durable_execution", probe.arn)
    for number, _ in enumerate(patiently()):
        reply = probe.call(*whole_step(f"step-{number}", "1"))
        if not reply.get("CheckpointToken"):
            return json.dumps([probe.arn, f"step-{number}"])
        probe.accept(reply)
    raise Broken(f"Checkpoints still got tokens {PATIENCE_SECONDS} s after the pause")


@checks.add(
    "After a pause, a checkpoint is stored but gets no token, and a resume invokes again",
    needed_by="Replying PENDING to a pause, with no work lost (runtime/checkpointer.py)",
    child=_pause_self,
)
def pause(probe: Probe) -> str:
    arn, last_step = json.loads(_childs_report(probe))
    if "resumed" not in probe.records:
        # A resume during PAUSING would only drop the pause.
        if not any(_status(probe, arn) == "PAUSED" for _ in patiently()):
            raise Broken(f"The execution is {_status(probe, arn)}, not PAUSED, after a reply with no token")
        _control(probe, "resume_durable_execution", arn)
        probe.send(*whole_step("resumed"))
    child = probe.ended("child")
    expect("Status and error after the resume", (child.status, child.error), ("SUCCEEDED", {}))
    if last_step not in json.loads(child.result):
        raise Broken("The batch whose reply had no token was not stored")
    return "A reply had no token, and the invocation after the resume found that batch stored"


def _status(probe: Probe, arn: str) -> str:
    return str(probe.client().get_durable_execution(DurableExecutionArn=arn, IncludeExecutionData=False)["Status"])
