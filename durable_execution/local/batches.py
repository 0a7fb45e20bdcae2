"""Tries a batch of updates against an execution's operations, without changing them."""

from collections.abc import Container, Mapping

from durable_execution.local import transitions
from durable_execution.local.records import Event, Operation, Update
from durable_execution.local.refusals import invalid


def plan(
    updates: list[Update], stored: Mapping[str, Operation], known_open: Container[str], arn: str, now: int
) -> list[Event]:
    """One event for each update but an EXECUTION one. Raises if any is illegal, which makes a batch atomic."""
    events = []
    staged: dict[str, Operation] = {}
    just_started: set[str] = set()
    for update in updates:
        if update.type == "EXECUTION":
            if update is not updates[-1]:
                raise invalid("A checkpoint may hold one EXECUTION update, and it must come last.")
            break
        if update.id in staged:
            if update.id not in just_started or update.action == "START":
                raise invalid(
                    f"Operation {update.id} is updated twice in one checkpoint. "
                    "Only the START of a STEP or CONTEXT may be followed by another update."
                )
            just_started.remove(update.id)
        elif update.action == "START" and update.type in ("STEP", "CONTEXT"):
            just_started.add(update.id)
        event = transitions.apply(update, staged.get(update.id) or stored.get(update.id), arn, now)
        if update.parent_id is not None:
            _check_ancestors(update, staged, stored, known_open)
        if update.type == "CONTEXT" and update.action != "START":
            known_open = ()
        assert event.operation is not None
        staged[update.id] = event.operation
        events.append(event)
    return events


def _check_ancestors(
    update: Update, staged: Mapping[str, Operation], stored: Mapping[str, Operation], known_open: Container[str]
) -> None:
    ancestor_id = update.parent_id
    while ancestor_id is not None and ancestor_id not in known_open:
        ancestor = staged.get(ancestor_id) or stored.get(ancestor_id)
        if ancestor is None or ancestor.type != "CONTEXT":
            raise invalid(f"The ParentId of operation {update.id}, {ancestor_id}, is not a CONTEXT that has started.")
        if ancestor.status != "STARTED":
            raise invalid(
                f"Cannot {update.action} {update.type} {update.id}: context {ancestor_id} above it has finished."
            )
        ancestor_id = ancestor.parent_id
