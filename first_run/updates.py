"""Updates, in the shapes that the SDK sends."""

from typing import Any

Json = dict[str, Any]


def step(step_id: str, action: str, subtype: str = "Step", **fields: Any) -> Json:
    return {"Id": step_id, "Type": "STEP", "SubType": subtype, "Action": action, **fields}


def whole_step(step_id: str, payload: str = "null", subtype: str = "Step", **identity: str) -> list[Json]:
    return [step(step_id, "START", subtype, **identity), step(step_id, "SUCCEED", subtype, Payload=payload, **identity)]


def context(context_id: str, action: str, **fields: Any) -> Json:
    return {"Id": context_id, "Type": "CONTEXT", "SubType": "RunInChildContext", "Action": action, **fields}


def wait(wait_id: str, seconds: int, subtype: str = "Wait", **identity: str) -> Json:
    options = {"WaitSeconds": seconds}
    return {"Id": wait_id, "Type": "WAIT", "SubType": subtype, "Action": "START", "WaitOptions": options, **identity}


def cancel_wait(wait_id: str) -> Json:
    return {"Id": wait_id, "Type": "WAIT", "SubType": "Wait", "Action": "CANCEL"}


def callback(callback_id: str, subtype: str = "Callback", **fields: Any) -> Json:
    return {"Id": callback_id, "Type": "CALLBACK", "SubType": subtype, "Action": "START", **fields}


def invoke(invoke_id: str, function: str, payload: str) -> Json:
    identity = {"Id": invoke_id, "Type": "CHAINED_INVOKE", "SubType": "ChainedInvoke"}
    return {**identity, "Action": "START", "Payload": payload, "ChainedInvokeOptions": {"FunctionName": function}}
