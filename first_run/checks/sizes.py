"""The largest things that the SDK sends."""

import json

from durable_execution.protocol import limits

from ..findings import Broken, expect
from ..probe import Probe, Reply
from ..updates import callback, context, invoke, step, whole_step
from .check import Topic

checks = Topic()


def _text(size: int) -> str:
    """JSON text of that many bytes."""
    return json.dumps("x" * (size - 2))


@checks.add("A batch may hold 200 updates", needed_by="Wide maps and gathers (protocol/limits.py)")
def batch_updates(probe: Probe) -> str:
    names = [f"step-{number}" for number in range(limits.BATCH_UPDATES)]
    if probe.first:
        probe.send(*(step(name, "START") for name in names))
        probe.suspend(*(step(name, "SUCCEED", Payload="1") for name in names))
    expect("Their statuses", {probe[name].status for name in names}, {"SUCCEEDED"})
    return f"Two batches of {len(names)} were stored, and the next invocation read every step"


@checks.add("A batch may be 750 KB", needed_by="Large results that end together (protocol/limits.py)")
def batch_bytes(probe: Probe) -> str:
    payload = _text(limits.BATCH_BYTES // 4 - limits.KB)
    if probe.first:
        probe.suspend(*(update for name in "abcd" for update in whole_step(name, payload)))
    expect("The results", {probe[name].result for name in "abcd"}, {payload})
    return f"A batch with {4 * len(payload):,} bytes of results was stored"


@checks.add(
    "A step's, context's or callback's result may be 256 KB, before escaping",
    needed_by="The point at which a result is refused or offloaded (protocol/limits.py)",
)
def payload_bytes(probe: Probe) -> str:
    # Quotes double on the wire, and this letter takes two bytes.
    payload = '"é"' * (limits.PAYLOAD_BYTES // 4)
    if probe.first:
        probe.send(*whole_step("step", payload))
        probe.send(context("context", "START"), context("context", "SUCCEED", Payload=payload), callback("callback"))
        probe.answer(probe["callback"].callback_id, payload)
    probe.ended("callback")
    for name in ("step", "context", "callback"):
        expect(f"The {name}'s result", probe[name].result, payload)
    return f"All three came back whole, at {limits.utf8_size(payload):,} bytes"


@checks.add("An error may be 32 KB as JSON", needed_by="Rebuilding errors on replay (serialization/error_object.py)")
def error_bytes(probe: Probe) -> str:
    error = {"ErrorType": "ValueError", "ErrorMessage": "on purpose", "StackTrace": ["line 1"], "ErrorData": ""}
    error["ErrorData"] = "x" * (limits.ERROR_BYTES - len(json.dumps(error)))
    if probe.first:
        probe.send(step("step", "START"), step("step", "FAIL", Error=error))
        probe.suspend(context("context", "START"), context("context", "FAIL", Error=error))
    for name in ("step", "context"):
        expect(f"The {name}'s error", probe[name].error, error)
    return "A step's and a context's came back with all four fields"


def _echo_size(probe: Probe) -> str:
    raise Reply("SUCCEEDED", Result=_text(len(probe.execution.input)))


@checks.add("An invoke's input and result may be 1 MB", needed_by="ctx.invoke (operations/invoke.py)", child=_echo_size)
def invoke_bytes(probe: Probe) -> str:
    if probe.first:
        padding = "x" * (limits.INVOKE_PAYLOAD_BYTES - len(probe.child_input(padding="")))
        probe.send(invoke("child", probe.function, probe.child_input(padding=padding)))
    child = probe.ended("child")
    found = child.status, len(child.result), child.error
    expect("Status, size of the result and error", found, ("SUCCEEDED", limits.INVOKE_PAYLOAD_BYTES, {}))
    return f"{len(child.result):,} bytes went each way"


def _oversized() -> str:
    """Under the limit on results, but over that on replies once it is escaped again."""
    return json.dumps('"' * (limits.REPLY_BYTES // 4 + limits.KB))


def _store_result(probe: Probe) -> str:
    probe.call({"Id": "result", "Type": "EXECUTION", "Action": "SUCCEED", "Payload": _oversized()})
    raise Reply("SUCCEEDED", Result="")


@checks.add(
    "A result too large for the reply can be stored by a checkpoint",
    needed_by="Results near 6 MB (runtime/invocation.py)",
    child=_store_result,
)
def oversized_result(probe: Probe) -> str:
    # Only a synchronous start may have a result over 1 MB.
    response = probe.client().invoke(FunctionName=probe.function, Payload=probe.child_input().encode())
    result = response["Payload"].read().decode()
    if result != _oversized():
        raise Broken(f"The caller got {len(result):,} bytes instead of the result: {result[:300]}")
    return f"The caller got all {len(result):,} bytes"
