"""Reads a checkpoint's updates, refusing those that are wrong whatever the execution's state."""

import reprlib
from typing import Any, NamedTuple

from durable_execution.local import names, values
from durable_execution.local.records import Json, Update
from durable_execution.local.refusals import invalid
from durable_execution.local.transitions import RULES
from durable_execution.protocol import limits
from durable_execution.protocol.transport import ServiceError

_type = values.one_of(*dict.fromkeys(kind for kind, _ in RULES))
_action = values.one_of(*dict.fromkeys(action for _, action in RULES))
_name = values.text("[ -~]", 1, limits.NAME_CHARACTERS)
_sub_type = values.text("[A-Za-z0-9_-]", 1, 32)
_callback_timeout = values.integer(0, limits.CALLBACK_TIMEOUT_SECONDS)

_OPTIONS: dict[str, tuple[str, dict[str, values.Check]]] = {
    "STEP": ("StepOptions", {"NextAttemptDelaySeconds": values.duration}),
    "WAIT": ("WaitOptions", {"WaitSeconds": values.duration}),
    "CONTEXT": ("ContextOptions", {"ReplayChildren": values.boolean}),
    "CALLBACK": (
        "CallbackOptions",
        {"TimeoutSeconds": _callback_timeout, "HeartbeatTimeoutSeconds": _callback_timeout},
    ),
    "CHAINED_INVOKE": (
        "ChainedInvokeOptions",
        {
            "FunctionName": names.function_arn,
            "TenantId": values.tenant_id,
            "ClientContext": values.text(".", 0, 3583),
            "XAmznTraceId": values.text(".", 0, 8192),
        },
    ),
}
_MOST_OVERHEAD_BYTES = 80 * limits.KB
"""More than the JSON of an update without its Payload or Error can take, with every option at its longest."""
_COMMON = frozenset({"Id", "Type", "Action", "ParentId", "Name", "SubType"})
_MEMBERS = {
    (kind, action): _COMMON.union(rule.carries, _OPTIONS[kind][:1] if kind in _OPTIONS else ())
    for (kind, action), rule in RULES.items()
}


class BatchLimits(NamedTuple):
    updates: int = limits.BATCH_UPDATES
    bytes: int = limits.BATCH_BYTES


def read_updates(wire: Any, result_limit: int, most: BatchLimits) -> list[Update]:
    """`result_limit` is the most that the execution's own result may hold."""
    if wire is None:
        return []
    if not isinstance(wire, list):
        raise invalid(f"Updates must be a list, not {reprlib.repr(wire)}.")
    if len(wire) > most.updates:
        raise invalid(f"A checkpoint holds {len(wire)} updates, over the limit of {most.updates}.")
    updates: list[Update] = []
    for item in wire:
        if not isinstance(item, dict):
            raise invalid(f"An update must be an object, not {reprlib.repr(item)}.")
        try:
            updates.append(_read(item, result_limit, updates[-1] if updates else None))
        except ServiceError as refusal:
            message = f"Update {len(updates) + 1} (Id {reprlib.repr(item.get('Id'))}): {refusal.message}"
            raise ServiceError(refusal.status, refusal.code, message) from None
    return updates


def check_request_size(request: Json, updates: list[Update], size: int | None, most: BatchLimits) -> None:
    if len(updates) < 2:
        return
    if size is None:
        # Most requests are too small to need encoding. JSON takes at most 6 bytes for each byte of payload.
        if sum([6 * update.size + _MOST_OVERHEAD_BYTES for update in updates]) <= most.bytes:
            return
        size = values.json_size(request)
    if size > most.bytes:
        raise invalid(
            f"The checkpoint is {size} bytes, over the limit of {most.bytes} bytes. Send a larger update alone."
        )


def _read(wire: Json, result_limit: int, previous: Update | None) -> Update:
    kind, action = wire.get("Type"), wire.get("Action")
    if not (isinstance(kind, str) and isinstance(action, str) and (kind, action) in RULES):
        _type(kind, "Type")
        _action(action, "Action")
        raise invalid(f"Type {reprlib.repr(kind)} does not take Action {reprlib.repr(action)}.")
    members = _MEMBERS[kind, action]
    if not wire.keys() <= members:
        # In the API's JSON, null means absent.
        values.structure({key: value for key, value in wire.items() if value is not None}, f"{kind} {action}", members)

    # Neighbours mostly share these, and what the one before had is known to be good.
    if previous is None or wire.get("Id") != previous.id:
        values.identifier(wire.get("Id"), "Id")
    parent_id, name, sub_type = wire.get("ParentId"), wire.get("Name"), wire.get("SubType")
    if parent_id is not None and (previous is None or parent_id != previous.parent_id):
        values.identifier(parent_id, "ParentId")
    if name is not None and (previous is None or name != previous.name):
        _name(name, "Name")
    if sub_type is not None and (previous is None or sub_type != previous.sub_type):
        _sub_type(sub_type, "SubType")

    size = 0
    if (payload := wire.get("Payload")) is not None:
        size = values.payload_size(payload, "Payload", _payload_limit(kind, result_limit))
    if (error := wire.get("Error")) is not None:
        if payload is not None:
            raise invalid("RETRY takes a Payload or an Error, not both.")
        error = values.error(error, "Error")
        size = values.json_size(error)

    options = _read_options(wire, kind)
    if (needed := RULES[kind, action].needs) and needed not in options:
        raise invalid(f"{kind} {action} needs {_OPTIONS[kind][0]}.{needed}.")
    return Update(wire["Id"], kind, action, parent_id, name, sub_type, payload, error, options, size)


def _payload_limit(kind: str, result_limit: int) -> int:
    if kind == "EXECUTION":
        return result_limit
    return limits.INVOKE_PAYLOAD_BYTES if kind == "CHAINED_INVOKE" else limits.PAYLOAD_BYTES


def _read_options(wire: Json, kind: str) -> Json:
    if kind not in _OPTIONS:
        return {}
    member, checks = _OPTIONS[kind]
    if (given := wire.get(member)) is None:
        return {}
    options = {key: value for key, value in values.structure(given, member, checks.keys()).items() if value is not None}
    for key, value in options.items():
        checks[key](value, f"{member}.{key}")
    return options
