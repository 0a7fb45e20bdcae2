"""Decides what becomes of each callback in `run`: by option, or by asking."""

import argparse
import os
import shlex
import sys
from dataclasses import dataclass
from typing import TypeAlias

from ..protocol.limits import PAYLOAD_BYTES
from ..protocol.records import wire_name
from ..terminal import safe_text
from .common import CliError, tell
from .inputs import size_text, to_text

_ANY = "*"


@dataclass(frozen=True)
class Succeed:
    text: str | None


@dataclass(frozen=True)
class Fail:
    message: str | None


@dataclass(frozen=True)
class TimeOut:
    pass


Answer: TypeAlias = Succeed | Fail | TimeOut


def add_answer_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "callbacks",
        "A callback with no option is asked for on the terminal. The NAME * stands for any other.\n"
        "Options with the same NAME are used in turn, and the last one repeats.",
    )
    for option, parse, metavar, text in (
        ("--callback", _succeed, "NAME=ANSWER", f"answer it with text or JSON ({size_text(PAYLOAD_BYTES)} at most)"),
        ("--callback-fail", _fail, "NAME[=MESSAGE]", "reject it"),
        ("--callback-timeout", _time_out, "NAME", "leave it unanswered, so that it times out"),
    ):
        group.add_argument(option, dest="answers", action="append", default=[], type=parse, metavar=metavar, help=text)


def named(option: str) -> tuple[str, str]:
    name, equals, value = option.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"{option!r} needs a name, then =, then the value")
    return name, value


def _succeed(option: str) -> tuple[str, Answer]:
    name, text = named(option)
    return name, Succeed(to_text(os.fsencode(text), PAYLOAD_BYTES, f"The answer to {name!r}") or None)


def _fail(option: str) -> tuple[str, Answer]:
    name, _, message = option.partition("=")
    return name, Fail(message or None)


def _time_out(name: str) -> tuple[str, Answer]:
    return name, TimeOut()


class Answers:
    def __init__(self, given: list[tuple[str, Answer]]) -> None:
        self._queues: dict[str | None, list[Answer]] = {}
        for name, answer in given:
            self._queues.setdefault(wire_name(name) or "", []).append(answer)
        self.unused = list(self._queues)

    def take(self, name: str | None) -> Answer:
        key = name if name in self._queues else _ANY
        if (queue := self._queues.get(key)) is None:
            return _ask(name)
        if key in self.unused:
            self.unused.remove(key)
        return queue.pop(0) if len(queue) > 1 else queue[0]


def callback_label(name: str | None) -> str:
    return f"the callback {name!r}" if name else "a callback with no name"


def _ask(name: str | None) -> Answer:
    label = callback_label(name)
    line = b""
    if sys.stdin.isatty() and sys.stderr.isatty():  # else nobody would see the question
        tell(f"The workflow waits for {label}. Type its answer, or /fail [MESSAGE], or /timeout.")
        print(f"{safe_text(name or 'callback')}> ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.buffer.readline()
    if not line:
        key = name if name and "=" not in name else _ANY
        raise CliError(
            f"The workflow waits for {label}, which has no answer. Pass --callback {shlex.quote(f'{key}=ANSWER')}, "
            f"--callback-fail {shlex.quote(key)} or --callback-timeout {shlex.quote(key)}."
        )
    text = to_text(line.rstrip(b"\r\n"), PAYLOAD_BYTES, "The answer")
    command, _, message = text.partition(" ")
    if command == "/fail":
        return Fail(message or None)
    return TimeOut() if command == "/timeout" else Succeed(text or None)
