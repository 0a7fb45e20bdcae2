"""Matches what workflow code asks for with what history holds, and stops the execution where the two disagree."""

from collections.abc import Callable, Sequence
from typing import Any

from ..cpython import calling_place
from ..errors import NonDeterminismError
from ..protocol import ids, kinds
from ..protocol.fingerprints import fingerprint
from ..protocol.ids import NO_FINGERPRINT, Fingerprint, digest
from ..protocol.kinds import ARGUMENTS, BOOKKEEPING, CANCEL, TIMER, describe
from ..protocol.records import CANCEL_REQUEST, OUTCOMES, Record
from .diagnosis import where
from .journal.checkpointer import Checkpointer
from .log import Log
from .order.deliverable import Deliverable

_OFTEN_UNRECORDED = (TIMER, CANCEL, CANCEL_REQUEST, kinds.MAP_ITERATION, kinds.PARALLEL_BRANCH)
_NEVER_MADE = (*BOOKKEEPING, CANCEL_REQUEST)
_BATCHES = {kinds.MAP: "items", kinds.MAP_STEPS: "items", kinds.PARALLEL: "branches"}
_SAME_CALLS = "Workflow code must make the same calls, in the same tasks, on every replay."
_FIX = (
    "Move anything that can vary into a step, sort any set that the calls follow, and let running executions finish "
    "on the version that they started on."
)

_Signature = tuple[int, str, str | None, str]
"""Which of the two digests it is, the operation's kind and name, and the digest."""


class Claims:
    """Each operation claims its record when it is made. No new work starts while a record that matters is unclaimed."""

    def __init__(self, checkpointer: Checkpointer, log: Log) -> None:
        self._checkpointer, self._state, self._log = checkpointer, checkpointer.state, log
        self._loaded = self._state.loaded
        self.may_yet_get_there: Callable[[], bool] = lambda: False
        """Whether workflow code waits for a thread or a socket, after which it may claim more."""
        self._unclaimed = {record.id[: ids.STEM]: record for record in self._loaded}
        self._has_corrections = ARGUMENTS in self._state.subtypes
        self.checked = not self._loaded
        self.made = 0
        """How many operations workflow code has made in this invocation."""
        self.blamed_id: str | None = None
        self._turns = [0, 0]
        """The highest so far, of operations and of timers."""
        self._has_all_turns = False
        self._new: list[Deliverable] = []
        self._skipped: set[str] | None = None
        self._timer_packages: set[tuple[str | None, str]] = set()
        self._displaced: set[_Signature] = set()
        """The signatures of records that were claimed with other arguments."""
        self._unmatched: set[_Signature] = set()
        """The signatures of calls that found no record with their arguments."""

    def claim(self, operation: Deliverable, asked: Fingerprint) -> Fingerprint:
        """Gives the operation its id, its turn and its record. Returns the fingerprint that history has for it."""
        self.made += 1
        operation.record = record = self._unclaimed.pop(operation.stem, None)
        stored = NO_FINGERPRINT
        if self._state.id_format == 1:
            operation.id, operation.turn = operation.stem, operation.sequence
        elif record is None:
            # The cancel request takes no turn, so that making a handler cancellable changes no other id.
            operation.turn = 0 if operation.subtype == CANCEL_REQUEST else self._next_turn(operation.subtype == TIMER)
            operation.id = ids.compose(2, operation.stem, operation.turn, asked)
        else:
            operation.id = record.id
            operation.turn, stored = ids.read(record.id)
            if operation.turn > self._turns[is_timer := record.subtype == TIMER]:
                self._turns[is_timer] = operation.turn
        return stored

    def compare(self, operation: Deliverable, asked: Fingerprint, stored: Fingerprint, args: Sequence[Any]) -> None:
        """Raises if the record is another operation's, and warns if only its arguments differ."""
        record = operation.record
        if self._state.id_format == 1:
            asked = NO_FINGERPRINT
        if record is not None and not operation.matches(record):
            raise self._fault(
                f"The workflow asked for the {operation}, but history has the {describe(record.subtype, record.name)} "
                f"at that position. {_SAME_CALLS} {_FIX}"
            )
        if not self.checked and operation.subtype == TIMER:
            owner = operation.context.owner
            self._timer_packages.add((None if owner is None else owner.id, asked[0]))
        if record is None:
            if not self.checked:
                self._new.append(operation)
            if self._displaced or not self.checked:
                self._on_unmatched(operation, asked, stored)
            return
        if self._has_corrections and (note := self._unclaimed.get(_correction_stem(operation))) is not None:
            stored = ids.read(note.id)[1]
        if asked != stored and self._checkpointer.machine.has_a_spy(args):
            asked = stored[0], stored[1] if operation.subtype in _BATCHES else asked[1]
        if asked != stored:
            self._on_other_arguments(operation, asked, stored)
            if operation.has_body and record.status not in OUTCOMES and operation.subtype not in _BATCHES:
                # Its outcome will be for these arguments, but its id names the others for good.
                operation.correction = ids.compose(2, _correction_stem(operation), 0, asked)

    def _next_turn(self, is_timer: bool) -> int:
        """The order of creation settles ties. It is stored, as a library's tasks and threads can change it on replay.

        Timers are counted apart, since many are never written, and a library may set them in only some invocations.
        """
        if not self._has_all_turns:
            self._has_all_turns = True
            for record in self._unclaimed.values():
                counter = record.subtype == TIMER
                self._turns[counter] = max(self._turns[counter], ids.read(record.id)[0])
        self._turns[is_timer] = turn = min(self._turns[is_timer] + 1, ids.LAST_TURN)
        return turn

    # Changed arguments.

    def _on_other_arguments(self, operation: Deliverable, asked: Fingerprint, stored: Fingerprint) -> None:
        if operation.subtype in _BATCHES:  # its results are paired with the items by their index alone
            reordered = asked[1] != stored[1] and asked[1][ids.UNORDERED] == stored[1][ids.UNORDERED]
            if reordered or asked[0][ids.FIXED] != stored[0][ids.FIXED]:
                raise self.other_items(operation)
            if asked[0] != stored[0]:
                self._warn_of_arguments(operation)
            return
        for signature in _signatures(operation, stored, asked):
            if signature in self._unmatched:
                raise self._swapped(operation)
            self._displaced.add(signature)
        if operation.subtype != TIMER:  # libraries draw delays at random, and two may be equal by chance
            self._on_unmatched(operation, asked, stored)
        if asked[0] != stored[0]:
            self._warn_of_arguments(operation)
        elif asked[1] and stored[1] and operation.subtype != TIMER:
            # Any edit to a body can change what it captures, so this must not fail a strict test.
            self._log.once(
                f"The body of the {operation} uses other values than when it first ran, and history's record of it "
                "stands. Unless you changed them on purpose, they vary between replays.",
                calling_place(),
            )

    @property
    def suspects_a_swap(self) -> bool:
        return bool(self._displaced)

    def excuse_changes(self, args: Sequence[Any], before: Fingerprint) -> None:
        """Call after a body has run. If it changed its own arguments, that is why a replay saw other ones earlier."""
        if fingerprint(None, args) != before:
            self._displaced = {each for each in self._displaced if each[0]}  # a body cannot change a call's subject

    def _warn_of_arguments(self, operation: Deliverable) -> None:
        self._log.warn(
            f"The {operation} has other arguments than when it first ran, and history's record of it stands. "
            "Unless you changed them on purpose, they vary between replays: make them in a step, use ctx.now() or "
            "ctx.uuid4(), or sort the set that they come from.",
            calling_place(),
        )

    def _on_unmatched(self, operation: Deliverable, asked: Fingerprint, stored: Fingerprint) -> None:
        for signature in _signatures(operation, asked, stored):
            if signature in self._displaced:
                raise self._swapped(operation)
            self._unmatched.add(signature)

    def _swapped(self, operation: Deliverable) -> Exception:
        if operation.subtype == TIMER:
            return self._fault(
                f"The workflow sets a timer that history has at another position. {_SAME_CALLS} Look for a sleep, a "
                "timeout or a task that only some invocations have."
            )
        return self._fault(
            f"The workflow asks for the {operation} with arguments that history has at another position, so results "
            "would go to the wrong calls. The calls come in another order than before: sort the set that they follow, "
            "or give each a key= and gather() them."
        )

    def other_items(self, batch: Deliverable) -> Exception:
        return self._fault(
            f"The {batch} has other {_BATCHES[batch.subtype]} than when it began, so its results would not be theirs. "
            "They must be the same, in the same order, on every replay: make them in a step."
        )

    # Records that nothing claimed.

    def missed(self) -> list[Record]:
        """The unclaimed records that show that this replay has gone another way."""
        if not self._unclaimed:
            return []
        skipped = self._skipped_ids()
        return [record for record in self._unclaimed.values() if record.id not in skipped and self._matters(record)]

    def has_more_since(self, epoch_ms: int) -> bool:
        """Whether history has an operation that began at that time or later, and that this replay has yet to make."""
        if self.checked:
            return False
        if self._skipped is None:  # nothing is written before the check, so this cannot change until then
            self._skipped = self._skipped_ids()
        for record in reversed(self._unclaimed.values()):
            if record.start_ms >= epoch_ms and record.id not in self._skipped and record.subtype not in _NEVER_MADE:
                return True
        return False

    def _skipped_ids(self) -> set[str]:
        records, skipped = self._state.records, set[str]()
        for record in self._loaded:  # a parent comes before its children
            parent = records.get(record.parent_id or "")
            if parent is not None and (parent.id in skipped or _is_skipped(parent)):
                skipped.add(record.id)
        return skipped

    def _matters(self, record: Record) -> bool:
        if record.subtype == CANCEL_REQUEST:  # a handler that is no longer cancellable leaves one behind
            return record.status in OUTCOMES
        if record.subtype == TIMER:
            # A library may set timers in only some invocations. If it set none here this time, none can have moved.
            package, setting = NO_FINGERPRINT if self._state.id_format == 1 else ids.read(record.id)[1]
            if (record.parent_id, package) in self._timer_packages:
                return True
            # But this one may have moved to another package. Its twin would have been handed to the service with it.
            twins = (each for each in self._new if setting and each.id.endswith(setting) and not each.settled)
            return record.type == "WAIT" and any(twins)
        return record.subtype not in BOOKKEEPING

    def check(self) -> bool:
        """Call before starting work, suspending or succeeding. Returns whether that may be done."""
        if self.checked:
            return True
        if missed := self.missed():
            if not self.may_yet_get_there():
                self._fault(self.explain(missed[0]))
            return False
        self.checked, self._new = True, []
        return True

    def explain(self, record: Record) -> str:
        waiting = [each for each in self._new if is_new_work(each)]
        namesakes = [each for each in self._new if each.matches(record)]
        if (instead := next(iter(namesakes + waiting), None)) is not None:
            self.blamed_id = instead.id
            asked = f"It asks for the {instead}{' at another position' * bool(namesakes)}."
        elif tasks := self._checkpointer.loop.workflow_tasks():
            asked = f"{where(tasks)} If a body or a child context set what it awaits, that is skipped on replay."
        else:
            asked = "It returns first."
        return (
            f"History has the {describe(record.subtype, record.name)} ({record.status}), which the workflow never "
            f"reaches. {asked} {_SAME_CALLS} {_FIX}"
        )

    def _fault(self, message: str) -> Exception:
        return self._checkpointer.termination.fault(NonDeterminismError(message))


def is_new_work(operation: Deliverable) -> bool:
    """Whether it is awaited and has no record, though its kind always gets one."""
    return operation.record is None and not operation.settled and operation.subtype not in _OFTEN_UNRECORDED


def _correction_stem(operation: Deliverable) -> str:
    return digest(f"{operation.stem}/arguments")


def _is_skipped(context: Record) -> bool:
    return context.type == "CONTEXT" and context.status in OUTCOMES and not context.replay_children


def _signatures(operation: Deliverable, own: Fingerprint, other: Fingerprint) -> list[_Signature]:
    """One for each digest that the other fingerprint does not share."""
    return [
        (index, operation.subtype, operation.name, part)
        for index, part in enumerate(own)
        if part and part != other[index]
    ]
