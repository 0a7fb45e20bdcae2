"""parallel and map: a context that runs each branch in a context of its own, a limited number at a time."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

from ..batch import (
    BatchItem,
    BatchItemStatus,
    BatchResult,
    Completion,
    CompletionReason,
    CompletionRule,
    Tally,
    require_count,
)
from ..cancellation import CancellationToken
from ..errors import OperationCanceledError
from ..protocol.kinds import MAP, MAP_ITERATION, PARALLEL, PARALLEL_BRANCH
from ..protocol.records import ErrorObject
from ..runtime import Call
from ..serialization import Codec
from ..serialization.offloading import OffloadingCodec
from .arguments import check_completion
from .child import ChildContext, ContextBody
from .outcomes import RawText, read_result, rebuilt_error, recorded_as_one

_SUBTYPES = {MAP: MAP_ITERATION, PARALLEL: PARALLEL_BRANCH}

Outcome = tuple[BatchItemStatus, str | ErrorObject | None]
"""A branch's status, with its payload or error as history holds it."""


class Job(NamedTuple):
    name: str
    body: ContextBody
    codec: Codec
    token: CancellationToken | None = None


class Rules(NamedTuple):
    max_concurrency: int | None
    completion: Completion | CompletionRule | None
    flat: bool

    def check(self, total: int) -> Rules:
        require_count(self.max_concurrency, "max_concurrency", 1)
        check_completion(self.completion, total)
        return self


class Batch:
    """Its bookkeeping is workflow code, which sees branches end in history's order. So a replay decides alike."""

    def __init__(self, call: Call, subtype: str, jobs: Sequence[Job], rules: Rules, whole_codec: Codec | None) -> None:
        self._kernel, self._jobs = call.kernel, jobs
        self._rules = rules
        self._custom = whole_codec is not None
        if isinstance(whole_codec, OffloadingCodec) and whole_codec.store._inner is None:
            # The usual payload, only kept elsewhere, so that each item is still read by its own codec.
            self._custom, whole_codec = False, OffloadingCodec(RawText(), whole_codec.store)
        self._context = ChildContext(call, subtype, self._coordinate, whole_codec or RawText())
        self._outcomes: list[Outcome] = []
        """One for each branch started so far. A running one counts as cancelled, in case the batch ends now."""
        self._running: dict[int, ChildContext] = {}
        self._tally = Tally(rules.completion, len(jobs))
        self._fault: Exception | None = None
        """What the user's `completion=` raised."""
        self._reason: CompletionReason | None = None
        self._unreported: list[Exception] = []
        """Failures that the caller would never hear of if the whole batch were cancelled."""

    async def result(self) -> Any:
        value = await self._context.result()
        if self._custom:
            return value
        stored = json.loads(value)
        reason = CompletionReason(stored["reason"])
        outcomes = [(BatchItemStatus(status), what) for status, what in stored["items"]]
        unstarted = len(self._jobs) - len(outcomes)
        if unstarted < 0 or (unstarted and reason is CompletionReason.ALL_COMPLETED):  # an id of format 1 cannot tell
            raise self._context.refuse_other_items()
        return self._checked(self._read(reason, outcomes))

    async def _coordinate(self, context: ChildContext, token: CancellationToken) -> Any:
        self._scope = scope = context.kernel.scope("A batch")
        self._token = token
        self._stop = scope.token = scope.token.derive()
        scope.context.engage()
        try:
            self._admit()
            await self._all_settled()
        finally:
            scope.context.disengage()
            self._stop.unlink()
        if token.is_cancelled:
            hidden = recorded_as_one(self._kernel, self._unreported, "Branches failed while being cancelled")
            raise OperationCanceledError(token.reason) from hidden
        if self._fault is not None:
            raise self._fault
        reason = self._reason or CompletionReason.ALL_COMPLETED
        if self._custom:
            return self._checked(self._read(reason, self._outcomes))
        return json.dumps({"reason": reason, "items": self._outcomes}, ensure_ascii=False, separators=(",", ":"))

    async def _all_settled(self) -> None:
        while self._running:
            self._none_running = asyncio.get_running_loop().create_future()
            try:
                await self._none_running
            except asyncio.CancelledError:
                if not self._kernel.is_running:
                    raise
                # The caller's task was cancelled, which the batch's token now says too. Pass it on, as gather would.
                for branch in list(self._running.values()):
                    branch.interrupt()

    def _admit(self) -> None:
        limit = self._rules.max_concurrency or len(self._jobs)
        while len(self._running) < limit and (index := len(self._outcomes)) < len(self._jobs) and not self._ended():
            job = self._jobs[index]
            # Only a context's START can tell a replay whether an outside token fired before the branch began.
            flat = self._rules.flat and (job.token is None or self._kernel.token.is_kin_of(job.token))
            kind = _FlatBranch if flat else ChildContext
            call = Call(self._kernel, self._scope, job.name, job.token)
            branch = kind(call, _SUBTYPES[self._context.subtype], job.body, job.codec)
            if index == 0:  # a later branch has no caller to raise to
                branch.require_storable()
            self._outcomes.append((BatchItemStatus.CANCELLED, None))
            self._running[index] = branch
            branch.settlement().add_done_callback(partial(self._on_settled, index))
            branch.begin()

    def _ended(self) -> bool:
        return self._reason is not None or self._fault is not None or self._token.is_cancelled

    def _on_settled(self, index: int, _: object) -> None:
        branch = self._running.pop(index)
        if not self._ended() and not branch.cancelled:
            self._count(index, branch)
        elif (failure := branch.failure() or branch.hidden_failure) is not None:
            self._unreported.append(failure)
            if not branch.kernel.is_replaying:
                branch.kernel.log.warning("The %s failed while being cancelled.", branch, exc_info=failure)
        # Only now is the slot free: the branch that ended may have decided the batch.
        self._admit()
        if not self._running and not self._none_running.done():
            self._none_running.set_result(None)

    def _count(self, index: int, branch: ChildContext) -> None:
        if (error := branch.stored_error()) is not None:
            self._outcomes[index] = BatchItemStatus.FAILED, error
            if self._rules.completion is None:
                self._unreported.append(rebuilt_error(branch, error))
        else:
            self._outcomes[index] = BatchItemStatus.SUCCEEDED, branch.stored_payload()
        try:
            self._reason = self._tally.count(
                self._outcomes[index][0], partial(self._item, index, self._outcomes[index])
            )
        except Exception as fault:
            self._fault = fault
            self._stop.fire(f"the batch failed with {type(fault).__name__}")
        if self._reason is not None:
            self._stop.fire(f"the batch ended: {self._reason}")

    def _item(self, index: int, outcome: Outcome) -> BatchItem[Any]:
        job, (status, stored) = self._jobs[index], outcome
        result = read_result(self._context, job.codec, stored) if isinstance(stored, str) else None
        error = rebuilt_error(self._context, stored) if isinstance(stored, dict) else None
        return BatchItem(index, job.name, status, result, error)

    def _read(self, reason: CompletionReason, outcomes: Sequence[Outcome]) -> BatchResult[Any]:
        skipped = [(BatchItemStatus.SKIPPED, None)] * (len(self._jobs) - len(outcomes))
        return BatchResult(tuple(starmap(self._item, enumerate([*outcomes, *skipped]))), reason)

    def _checked(self, result: BatchResult[Any]) -> BatchResult[Any]:
        if self._rules.completion is None:
            result.raise_for_errors()
        return result


class _FlatBranch(ChildContext):
    """Has no record. Its operations are filed under the batch, and it is replayed for as long as the batch is open."""

    observed = has_record = needs_start = False
