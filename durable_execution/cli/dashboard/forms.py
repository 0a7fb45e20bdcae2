"""What the page's forms do. Each refusal names its cause, its fix and the field that is at fault."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ...chains import answers, cancelling, sending
from ...chains.memory import Memory
from ...chains.reader import Reader
from ...client import arguments
from ...client.errors import ArgumentError
from ...errors import InboxClosedError, InboxFullError, MessageError, MessageRefusedError
from ...local.records import Json
from ...local.serving.dispatcher import Dispatcher
from ...protocol.limits import ASYNC_PAYLOAD_BYTES, PAYLOAD_BYTES
from ...protocol.messages import MESSAGE_BYTES
from ...protocol.port import is_closed
from ...protocol.transport import ServiceError
from ...testing.readable import readable_json
from ..common import CliError
from ..inputs import parse_text
from .chains import Chains
from .port import ServerPort

_PATIENCE_SECONDS = 5
"""For a new execution's first checkpoint, or for room in an inbox."""
_REPLY_SECONDS = 2
"""The page asks again for as long as there is no reply."""


class FormError(Exception):
    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Fields:
    """What was typed. A field that is left out is empty."""

    def __init__(self, given: Json) -> None:
        self._given = given

    def __getitem__(self, name: str) -> str:
        if not isinstance(text := self._given.get(name, ""), str):
            raise FormError(f"The field {name} must be text. Reload the page.")
        return text


class Forms:
    def __init__(self, dispatcher: Dispatcher, chains: Chains) -> None:
        self._dispatcher, self._service, self._chains = dispatcher, dispatcher.service, chains
        self._port, self._memory = ServerPort(dispatcher), Memory(None)

    async def start(self, fields: Fields) -> Json:
        with _blaming("function"):
            target = self._dispatcher.catalog.find_to_invoke(fields["function"])
        if not target.durable:
            raise FormError(f"{target} is not durable. Choose another, or give it a DurableConfig.", "function")
        with _blaming("name"):
            name = arguments.execution_name(fields["name"].strip()) if fields["name"].strip() else None
        with _blaming("input"):
            payload = parse_text(fields["input"].strip() or "null", ASYNC_PAYLOAD_BYTES, "The input").text
        namesakes = {each.arn for each in self._service.executions() if each.name == name}
        if (arn := self._dispatcher.start(target, payload, None, name=name).arn) in namesakes:
            raise FormError(
                f"Nothing was started, as {target.function.name} already has an execution named {name}. "
                "Choose another name, or leave it empty for a random one.",
                "name",
            )
        return {"arn": arn}

    async def answer(self, fields: Fields) -> Json:
        text = fields["answer"]
        with _blaming("answer", fix=' Or tick "Plain text".' * (not fields["plain"])):
            if not fields["plain"]:
                text = text.strip() and parse_text(text, PAYLOAD_BYTES, "The answer").text
            arguments.answer(text)
        with _callback(fields) as callback_id:
            self._service.succeed_callback(callback_id, text or None)
        return {"said": "The callback was answered."}

    async def reject(self, fields: Fields) -> Json:
        with _blaming("reason"):
            error = arguments.error_object(fields["reason"] or None)
        with _callback(fields) as callback_id:
            self._service.fail_callback(callback_id, error or None)
        return {"said": "The callback was rejected."}

    async def send(self, fields: Fields) -> Json:
        class_name = fields["type"].strip() or None
        if class_name and not class_name.partition("[")[0].isidentifier():
            raise FormError(f"{class_name[:200]!r} is not a class's name. Write it with no module: Upgrade.", "type")
        with _blaming("body"):
            body = replace(parse_text(fields["body"], MESSAGE_BYTES, "The message"), class_name=class_name)
            message_id, text = arguments.message(body, uuid.uuid4().hex[:12])
        try:
            holder = await sending.send(self._reader(_PATIENCE_SECONDS), self._latest(fields), message_id, text)
        except InboxClosedError as error:
            raise FormError(f"{error} Start another execution, and send it there.") from None
        except InboxFullError as error:
            raise FormError(str(error).replace(", or pass a longer timeout=", "")) from None
        except TimeoutError:
            raise FormError(f"The message may not have been delivered. Look for {message_id} below.") from None
        return {"said": f"The message {message_id} was delivered. It has no reply yet.", "id": message_id, "in": holder}

    async def reply(self, fields: Fields) -> Json:
        """Takes what `send` gave. Gives nothing if there is no reply yet."""
        try:
            reply = await answers.reply_to(self._reader(_REPLY_SECONDS), fields["in"], fields["id"])
        except MessageRefusedError as error:
            raise FormError(f"{error} Correct the message or its class, and send it again.", "body") from None
        except MessageError as error:
            return {"said": f"The message was delivered. {error}"}
        except TimeoutError:
            return {}
        return {"said": "The workflow replied:", "reply": readable_json(reply)}

    async def cancel(self, fields: Fields) -> Json:
        arn = self._latest(fields)
        with _blaming("reason"):
            reason = arguments.reason(fields["reason"])
        try:
            is_asked = await cancelling.cancel(self._reader(_PATIENCE_SECONDS), arn, reason)
        except cancelling.NotCancellable:
            raise FormError(
                "This workflow is not cancellable. For later executions, give its handler "
                "@durable_execution(cancellable=True). To end this one with no cleanup, run: "
                f"durable-execution stop '{arn}'"
            ) from None
        except TimeoutError as error:
            raise FormError(str(error)) from None
        if is_asked:
            return {"said": "The workflow was asked to stop and clean up."}
        if (chain := self._chains.find(arn)).executions[-1].closed:
            raise FormError(f"The execution has already ended ({chain.state}), so there is nothing to cancel.")
        raise FormError(
            "The workflow was asked before, and is still cleaning up. Wait for it, or end it at once with: "
            f"durable-execution stop '{arn}'"
        )

    def _latest(self, fields: Fields) -> str:
        return self._chains.find(fields["arn"]).executions[-1].arn

    def _reader(self, seconds: float) -> Reader:
        return Reader(self._port, self._memory, seconds)


@contextmanager
def _blaming(field: str, fix: str = "") -> Iterator[None]:
    try:
        yield
    except (CliError, ArgumentError) as error:
        raise FormError(f"{error}{fix * (' is not JSON' in str(error))}", field) from None
    except ServiceError as error:
        raise FormError(f"{error.message.rstrip('.')}. Reload the page for what is served now.", field) from None


@contextmanager
def _callback(fields: Fields) -> Iterator[str]:
    if not fields["callback"]:
        raise FormError("No callback is open. Wait until the workflow opens one.", "callback")
    try:
        yield fields["callback"]
    except ServiceError as error:
        if not is_closed(error):
            raise
        raise FormError(
            "Nothing was sent, as this callback is closed: it was answered, it timed out, or its execution ended. "
            "The timeline says which. Choose an open callback, or start another execution.",
            "callback",
        ) from None
