"""Powertools Idempotency for a whole execution."""

import contextlib
import functools
import inspect
import json
import os
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, TypeVar, cast

from aws_lambda_powertools.shared.functions import strtobool
from aws_lambda_powertools.utilities.idempotency import BasePersistenceLayer, IdempotencyConfig, exceptions
from aws_lambda_powertools.utilities.idempotency.persistence.datarecord import DataRecord

from ...cancellation import CancellationToken
from ...context import DurableContext
from ...handler import DURABLE_MARK
from ...operations.step import StepContext
from ...protocol.ids import digest
from ...retry import Retry
from ...serialization import declared_type, external_codec, plain

Event = TypeVar("Event")
Result = TypeVar("Result")

_RETRY = Retry(on=exceptions.IdempotencyPersistenceLayerError)
_FAR_FUTURE_MS = 1 << 52


def idempotent(
    *, persistence_store: BasePersistenceLayer, config: IdempotencyConfig | None = None, key_prefix: str | None = None
) -> Callable[
    [Callable[[Event, DurableContext], Awaitable[Result]]],
    Callable[[Event, DurableContext], Coroutine[Any, Any, Result]],
]:
    """Runs a workflow once for each key, however many executions are started. It goes below `@durable_execution`.

    A duplicate gets the stored result, or fails with `IdempotencyAlreadyInProgressError` while the first is running or
    suspended. A failure or a cancellation frees the key. The store is used in steps, so a replay never asks it again.
    """
    if not isinstance(persistence_store, BasePersistenceLayer):
        raise TypeError(f"persistence_store= takes a Powertools persistence layer, not {persistence_store!r}.")
    if config is not None and not isinstance(config, IdempotencyConfig):
        raise TypeError(f"config= takes an IdempotencyConfig, not {config!r}.")
    settings = config or IdempotencyConfig()

    def decorate(
        workflow: Callable[[Event, DurableContext], Awaitable[Result]],
    ) -> Callable[[Event, DurableContext], Coroutine[Any, Any, Result]]:
        if hasattr(workflow, DURABLE_MARK) or not inspect.iscoroutinefunction(inspect.unwrap(workflow)):
            raise TypeError("@idempotent goes on an `async def` workflow, below @durable_execution.")
        name = f"{workflow.__module__}.{workflow.__qualname__}"
        configure = functools.partial(persistence_store.configure, settings, name, key_prefix)

        @functools.wraps(workflow)
        async def run_once(event: Event, ctx: DurableContext) -> Result:
            codec = external_codec(declared_type(workflow, "return"), None)
            data = json.loads(plain.write(event))  # only hashed, so a masked secret is not refused
            key = _Key(persistence_store, settings, configure, data, ctx.execution_arn)
            async with ctx.saga() as saga:
                async with ctx.shield():  # a claim that was made must be known of, so that it is released
                    claim = await ctx.step(key.claim, name="idempotency-claim", retry=_RETRY)
                    if claim["held"]:
                        saga.on_failure(key.release, name="idempotency-release", retry=_RETRY)
                if "response" in claim:
                    return cast(Result, codec.decode(claim["response"]))
                result = await workflow(event, ctx)
                response = codec.encode(result)
            if claim["held"]:
                async with ctx.shield():
                    await ctx.step(key.save, response, name="idempotency-save", retry=_RETRY)
            return result

        return run_once

    return decorate


class _Key:
    """One execution's dealings with one record. Each is a step's body, and safe to repeat."""

    def __init__(
        self, store: BasePersistenceLayer, config: IdempotencyConfig, configure: Callable[[], None], data: Any, arn: str
    ) -> None:
        self._store = store
        self._config = config
        self._configure = configure
        self._data = data
        # A record has no field for its owner. But a claim must outlast any invocation, so the time at which it would
        # lapse is free to name the execution. The record's own expiry still ends it.
        self._mark = _FAR_FUTURE_MS + int(digest(arn)[:13], 16)

    def claim(self, step: StepContext, token: CancellationToken) -> dict[str, Any]:
        if strtobool(os.environ.get("POWERTOOLS_IDEMPOTENCY_DISABLED") or "false"):
            return {"held": False}
        with self._using_store("claim the key") as store:
            if (key := store._get_hashed_idempotency_key(self._data)) is None:
                return {"held": False}
            expiry = int(time.time()) + store.expires_after_seconds
            payload_hash = store._get_hashed_payload(self._data)
            try:
                store._put_record(DataRecord(key, "INPROGRESS", expiry, self._mark, payload_hash=payload_hash))
            except exceptions.IdempotencyItemAlreadyExistsError:
                record = store.get_record(self._data)
                if record is None or record.is_expired:
                    raise  # it lapsed just now, and the next attempt takes it
            else:
                return {"held": True}
        if record.status == "COMPLETED":
            response = record.response_json_as_dict()
            hook = self._config.response_hook
            return {"held": False, "response": json.dumps(hook(response, record) if hook else response)}
        if not self._is_ours(record):
            raise exceptions.IdempotencyAlreadyInProgressError(f"Another execution holds the idempotency key {key}.")
        return {"held": True}  # a crash came between the claim and its checkpoint

    def save(self, step: StepContext, token: CancellationToken, response: str) -> None:
        with self._using_store("save the result") as store:
            store.save_success(self._data, json.loads(response))

    def release(self, step: StepContext, token: CancellationToken) -> None:
        not_ours = exceptions.IdempotencyItemNotFoundError, exceptions.IdempotencyValidationError
        with self._using_store("release the key") as store, contextlib.suppress(*not_ours):
            if (record := store.get_record(self._data)) is not None and self._is_ours(record):
                store.delete_record(self._data, RuntimeError("The execution did not succeed."))

    def _is_ours(self, record: DataRecord) -> bool:
        return record.status == "INPROGRESS" and int(record.in_progress_expiry_timestamp or 0) == self._mark

    @contextlib.contextmanager
    def _using_store(self, purpose: str) -> Iterator[BasePersistenceLayer]:
        self._configure()
        try:
            yield self._store
        except (exceptions.IdempotencyKeyError, exceptions.IdempotencyValidationError):
            raise
        except Exception as error:
            message = f"The idempotency store could not {purpose}: {error!r}"
            raise exceptions.IdempotencyPersistenceLayerError(message) from error
