"""What an execution does after its handler has returned: it seals its inbox, and may start its successor."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ...chains import starting
from ...chains.reader import NEW_SECONDS, Reader
from ...errors import DurableError
from ...protocol import kinds, messages
from ...protocol.continuations import Envelope, read_envelope, successor_name, write_pointer
from ...protocol.limits import ASYNC_PAYLOAD_BYTES, KB
from ...protocol.port import NOT_FOUND, is_denied
from ...protocol.qualifiers import execution_name_of, split_qualifier
from ...protocol.transport import ServiceError
from ...retry import Retry
from ...runtime import Call, Operation, Reply, failure
from ...serialization.json_text import dump
from ..cancel_request import CancelRequest
from ..continuation import Continuation
from ..errands import Errand, Fact, explained
from .mailbox import Mailbox
from .sealing import BRIEFLY, seal

if TYPE_CHECKING:
    from .office import Office

_FOR_A_DAY = Retry(attempts=36, delay=1, max_delay=3600, jitter=False)
"""Even after a refusal: a grant or an alias can be added meanwhile, and to fail would end the chain."""
_INPUT_BYTES = ASYNC_PAYLOAD_BYTES - messages.PUBLISHED_BYTES - 32 * KB
"""The 32 KB hold the inherited ids and the envelope itself."""
_LOGGED_IDS = 20


class HandOverError(DurableError):
    """The successor could not be started."""


def check_input(text: str, mailbox: Mailbox) -> None:
    """The limit does not depend on how much is unread, or a workflow could pass its tests and fail under load."""
    messages.within(text, "The successor's input", _INPUT_BYTES - messages.UNREAD_BYTES * mailbox.is_used)


async def close_down(office: Office, reply: Reply) -> Reply:
    """Ends the chain. The seal shows which messages were accepted too late."""
    try:
        await seal(Call.at(office.kernel, office.scope, "end/seal"), office.mailbox.open_ones(), BRIEFLY)
    except DurableError as error:  # the handler's outcome stands all the same
        office.kernel.log.logger().error("A message that comes as the execution ends may go unreported. %s", error)
    return _report_unread(office.mailbox, reply)


def _report_unread(mailbox: Mailbox, reply: Reply) -> Reply:
    if ids := [each.id for each in mailbox.unread()]:
        more = f", and {len(ids) - _LOGGED_IDS} more" if len(ids) > _LOGGED_IDS else ""
        warning = (
            f"The execution ends with unread messages: {', '.join(map(repr, ids[:_LOGGED_IDS]))}{more}. "
            "`await inbox.close()` gives them to the workflow."
        )
        mailbox.post("end/unread", kinds.UNREAD, dump({"ids": ids}), warning)
    return reply


async def hand_over(
    office: Office, to: Continuation, request: CancelRequest | None, cancellation: Callable[[], Reply]
) -> Reply:
    kernel, mailbox = office.kernel, office.mailbox
    if request is not None and request.was_asked:
        return await close_down(office, cancellation())
    try:
        check_input(to._input, mailbox)
    except DurableError as error:
        return await close_down(office, failure(error))
    callbacks: list[Operation] = [*mailbox.open_ones(), *([request] if request and not request.settled else [])]
    try:
        await seal(Call.at(kernel, office.scope, "end/seal"), callbacks, _FOR_A_DAY)
        if request is not None and request.was_asked:
            return _report_unread(mailbox, cancellation())
        return {"Status": "SUCCEEDED", "Result": await _start_successor(office, to)}
    except DurableError as error:
        return _report_unread(mailbox, failure(error))


async def _start_successor(office: Office, to: Continuation) -> str:
    kernel, mailbox, inherited = office.kernel, office.mailbox, office.kernel.envelope
    invoked = split_qualifier(getattr(kernel.lambda_context, "invoked_function_arn", None) or kernel.arn)[1]
    chosen = {
        "name": successor_name(execution_name_of(office.origin.arn), kernel.arn, kernel.started_ms),
        "qualifier": to._alias or (inherited and inherited.qualifier) or invoked or "$LATEST",
    }
    # Once this is stored, whoever finds the execution ended knows where to look for a successor.
    named = await Fact(Call.at(kernel, office.scope, "end/successor"), kinds.SUCCESSOR, dump(chosen)).outcome()
    chosen = json.loads(named.result)
    envelope = Envelope(
        office.origin,
        inherited.generation + 1 if inherited else 1,
        kernel.arn,
        kernel.started_ms,
        chosen["qualifier"],
        to._input,
        [each.text for each in mailbox.unread()],
        mailbox.settled_ids(),
        office.publisher.stored,
    )
    start = partial(_start, office, chosen["name"], envelope)
    call = Call.at(kernel, office.scope, "end/hand-over")
    arn: str = await Errand(call, kinds.HAND_OVER, start, _FOR_A_DAY, seconds=NEW_SECONDS + 5).result()
    if office.lister is not None:
        office.lister.successor = arn, envelope
    return write_pointer(arn, envelope)


async def _start(office: Office, name: str, envelope: Envelope, reader: Reader, _key: str) -> str:
    kernel = office.kernel
    function = f"{split_qualifier(kernel.arn)[0]}:{envelope.qualifier}"
    tenant_id = getattr(kernel.lambda_context, "tenant_id", None)
    try:
        arn = await starting.invoke(reader, function, name, envelope.write(), tenant_id)
    except ServiceError as error:
        cause = explained(error, f"lambda:InvokeFunction on {function}")
        raise HandOverError(f"The successor could not be started. {cause}") from error
    try:
        given = (await reader.describe(arn)).get("InputPayload")
    except ServiceError as error:
        if is_denied(error):  # Lambda has accepted the start, so to fail would more likely be wrong
            kernel.log.warning(
                "Could not check that the successor exists. %s", explained(error, "lambda:GetDurableExecution")
            )
            return arn
        hint = " The function needs RecursiveLoop: Allow, or Lambda drops such a start." * (error.code == NOT_FOUND)
        raise HandOverError(f"The successor was started, but cannot be found. {explained(error, '')}{hint}") from error
    if read_envelope(given, name) is None:
        raise HandOverError(f"The successor's name belongs to another execution. Delete that one: {arn}")
    return arn
