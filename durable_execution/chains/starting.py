"""Starts executions, and finds them by name."""

from functools import partial

from ..protocol.continuations import input_digest
from ..protocol.port import NOT_FOUND
from ..protocol.qualifiers import function_name_of, split_qualifier
from ..protocol.transport import ServiceError
from .directory import Listing
from .reader import Reader, logger

NAME_TAKEN = "DurableExecutionAlreadyStartedException"


class NotDurable(Exception):
    """The function was invoked, and has no executions."""


async def invoke(reader: Reader, function: str, name: str, payload: str, tenant_id: str | None) -> str:
    """With no version or alias in `function`, it runs `$LATEST`. A name that is taken gives the old ARN."""
    function, qualifier = split_qualifier(function)
    reply = await reader.call(
        "invoke",
        FunctionName=function,
        Qualifier=qualifier or "$LATEST",
        InvocationType="Event",
        DurableExecutionName=name,
        Payload=payload.encode(),
        TenantId=tenant_id,
        TraceHeader=reader.trace_header,
    )
    if not reply.get("DurableExecutionArn"):
        raise NotDurable(
            f"{function} was invoked, but no execution started. It needs a DurableConfig to be a durable function."
        )
    return reader.expect(reply["DurableExecutionArn"])


async def start_named(
    reader: Reader, function: str, name: str, payload: str, tenant_id: str | None, *, check_input: bool
) -> str:
    """For a name that the user chose, which may belong to an execution already."""
    stored: str | None
    # Lambda frees the name when the first execution's retention runs out, though its chain goes on. So a directory
    # that cannot be read must fail the start.
    if (listing := await _listing(reader, function, name)) is not None and await _exists(reader, listing.arn):
        is_kept = listing.arn == listing.origin.arn or await _exists(reader, listing.origin.arn)
        arn, stored = listing.origin.arn if is_kept else listing.arn, listing.origin.input_digest
    else:
        arn = await invoke(reader, function, name, payload, tenant_id)
        stored = await _stored_digest(reader, arn, name) if check_input else None
    if check_input and stored not in (None, input_digest(payload)):
        message = f"Nothing was started, as the name {name} belongs to an execution with another input: {arn}"
        raise ServiceError(409, NAME_TAKEN, message)
    return arn


async def _stored_digest(reader: Reader, arn: str, name: str) -> str | None:
    try:
        return input_digest((await reader.describe(arn)).get("InputPayload") or "null")
    except ServiceError as error:
        # The start has been accepted, so to raise would report a failure where there may be none.
        logger.warning(
            "Could not check that the execution %s has this start's input, and not an earlier one's. "
            "Allow lambda:GetDurableExecution, or pass check_input=False. %s",
            name,
            error,
        )
        return None


async def find(reader: Reader, function: str, name: str) -> str:
    """The last execution of the chain that began with this name."""
    try:
        listing = await _listing(reader, function, name)
    except Exception as error:
        if (arn := await reader.named(function, name)) is None:
            raise
        logger.warning("Could not read the directory, so executions are listed instead. %s", error)
    else:
        is_listed = listing is not None and await _exists(reader, listing.arn)
        arn = listing.arn if listing is not None and is_listed else await reader.named(function, name)
    if arn is None:
        expired = " Lambda forgets a name when its first execution's retention runs out; a directory= keeps it."
        raise LookupError(f"{function} has no execution named {name}.{expired * (reader.memory.directory is None)}")
    return str((await reader.last(arn))["DurableExecutionArn"])


async def _listing(reader: Reader, function: str, name: str) -> Listing | None:
    if (directory := reader.memory.directory) is None:
        return None
    return await reader.port.run(partial(directory._find, function_name_of(function), name))


async def _exists(reader: Reader, arn: str) -> bool:
    try:
        await reader.describe(arn)
    except ServiceError as error:
        if error.code == NOT_FOUND:
            return False
        raise
    return True
