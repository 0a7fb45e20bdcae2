"""The messages that `run` sends: by option, or by asking."""

from __future__ import annotations

import argparse
import os
import re
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..protocol.messages import MESSAGE_BYTES
from .common import CliError, tell
from .inputs import parse_option, size_text
from .outcome import value_of
from .remote import UNITS

if TYPE_CHECKING:
    from ..testing.attended import AttendedRunner, Planned

_FORM = "[@TIME] [CLASS] JSON"
_PARTS = re.compile(r'\s*(?:@(\S*)\s*)?(?:([^\W\d]\w*)\s*(?=[{\["]))?(.*)', re.DOTALL)
_UNITS = {"y": 365 * UNITS["d"], **UNITS}
_LONGEST_YEARS = 100
_IDS_SHOWN = 10


def add_message_option(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "messages",
        f'A MESSAGE is {_FORM}, as in \'@45d Upgrade {{"plan": "pro"}}\'. TIME counts from the start, and is that\n'
        "of the message before by default. CLASS says which of the inbox's classes the body is. Replies go to stderr.\n"
        "When only a message can move the workflow on, one is asked for on the terminal.",
    )
    text = f"send this to the inbox ({size_text(MESSAGE_BYTES)} at most); may be repeated"
    group.add_argument("--message", action="append", default=[], metavar="MESSAGE", help=text)


def duration(text: str) -> int:
    """In seconds."""
    if not re.fullmatch(r"(?:[0-9]{1,12}[ydhms])+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90s, 15m, 1d12h or 5y")
    seconds = sum(int(count) * _UNITS[unit] for count, unit in re.findall(r"([0-9]+)(.)", text))
    if seconds > _LONGEST_YEARS * _UNITS["y"]:
        raise argparse.ArgumentTypeError(f"{text!r} is longer than {_LONGEST_YEARS}y")
    return seconds


class Outbox:
    """Checks every option when it is made, before any step runs. `seconds` is how long the run may last."""

    def __init__(self, options: list[str], seconds: int | None) -> None:
        self._seconds = seconds
        self.planned: list[Planned] = []
        for option in options:
            self._add(option, f"--message number {len(self.planned) + 1}" if len(options) > 1 else "--message")

    def _add(self, given: str, what: str) -> Planned:
        from ..client.arguments import message
        from ..client.errors import ArgumentError
        from ..testing.attended import Planned

        parts = _PARTS.fullmatch(given)
        assert parts is not None  # every part is optional
        time, class_name, body = parts.groups()
        try:
            at = duration(time) if time is not None else self.planned[-1].at if self.planned else 0
        except argparse.ArgumentTypeError as error:
            raise CliError(f"{what} has a bad time: {error}. The form is {_FORM}.") from None
        if self._seconds is not None and at > self._seconds:
            raise CliError(f"{what} is due at {time}, after the run has stopped. Pass a longer --for.")
        if body.strip().isidentifier() and body.strip() not in ("true", "false", "null"):
            word = body.strip()
            raise CliError(f'{what} has no JSON. Write {word} {{}} for a class with no fields, or "{word}" for text.')
        text = replace(parse_option(body, MESSAGE_BYTES, what), class_name=class_name)
        try:
            self.planned.append(Planned(at, *message(text, f"message-{len(self.planned) + 1}")))
        except ArgumentError as error:
            raise CliError(f"{what} cannot be sent. {error}") from None
        return self.planned[-1]

    def ask(self) -> Planned | None:
        """None if nobody would see the question, or at the end of the input."""
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return None
        tell(f"The workflow waits for a message. Type it as {_FORM}, or Ctrl-D for none.")
        while True:
            print("message> ", end="", file=sys.stderr, flush=True)
            if not (line := os.fsdecode(sys.stdin.buffer.readline())):
                tell("")
                return None
            try:
                if line.strip():
                    return self._add(line, "The message")
            except CliError as error:  # a slip must not cost the steps that have run
                tell(str(error))


def tell_unsent(runner: AttendedRunner) -> None:
    if not (ids := [message.id for message in runner.unsent]):
        return
    view = runner.progress.view
    if view.ending is not None:
        cause = "the workflow had ended"
    elif view.is_closed:
        cause = "the inbox was closed"
    elif not view.slots_opened:
        cause = "the workflow had not called ctx.inbox()"
    else:
        cause = "the run ended first" if runner.takes_messages else "the inbox was full"
    tell(f"Not sent, as {cause}: {', '.join(ids[:_IDS_SHOWN])}{', ...' if len(ids) > _IDS_SHOWN else ''}.")


def message_fields(runner: AttendedRunner) -> dict[str, Any]:
    """For `--json`. A run with no message and no published value has neither key."""
    progress, fields = runner.progress, dict[str, Any]()
    for place, message in enumerate([*runner.sent, *runner.unsent]):
        entry: dict[str, Any] = {"id": message.id, "sent": place < len(runner.sent)}
        if message.id in progress.replies:
            entry["reply"] = value_of(progress.replies[message.id])
        if message.id in progress.refusals:
            entry["refusal"] = progress.refusals[message.id]
        fields.setdefault("messages", []).append(entry)
    if progress.view.published is not None:
        fields["published"] = value_of(progress.view.published)
    return fields
