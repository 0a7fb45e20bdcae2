"""`callback`: lists, answers and keeps alive an execution's callbacks."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING

from ..protocol.limits import PAYLOAD_BYTES
from ..terminal import safe_text
from .common import OK, CliError, Subparsers, connect, print_json, tell
from .inputs import read_answer, size_text, to_text
from .remote import add_arn_argument, add_remote_parser, report, seconds

if TYPE_CHECKING:
    from ..client import CallbackInfo, DurableClient

_DESCRIPTION = """\
Lists, answers and keeps alive callbacks. Name one by its id, or by its execution's ARN:

  durable-execution callback list ARN
  durable-execution callback succeed ARN --name approval --answer '{"approved": true}'
  durable-execution callback fail ID --message 'Out of stock'"""
_NAMES_SHOWN = 10


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("callback", help="list or answer callbacks", description=_DESCRIPTION)
    actions = parser.add_subparsers(title="actions", required=True, metavar="ACTION")

    add_arn_argument(_add_action(actions, "list", "list an execution's open callbacks", _list))

    succeed = _add_sender(actions, "succeed", "answer a callback", _succeed).add_mutually_exclusive_group()
    limit = size_text(PAYLOAD_BYTES)
    succeed.add_argument(
        "--answer", metavar="TEXT", help=f"text or JSON, sent as it is ({limit} at most; default: none)"
    )
    succeed.add_argument("--answer-file", metavar="FILE", help="a file with the answer, or - for stdin")

    fail = _add_sender(actions, "fail", "reject a callback", _fail)
    fail.add_argument("--message", metavar="TEXT", help="the error's message")
    fail.add_argument("--error-type", metavar="NAME", help="the error's type")
    fail.add_argument("--data", metavar="TEXT", help="the error's data")

    _add_sender(actions, "heartbeat", "restart a callback's heartbeat timeout", _heartbeat)


def _add_action(
    actions: Subparsers, name: str, summary: str, run: Callable[[argparse.Namespace], int]
) -> argparse.ArgumentParser:
    parser = add_remote_parser(actions, name, summary, f"{summary.capitalize()}.", run)
    parser.add_argument("--name", help="with an ARN: the callback's name in the workflow")
    parser.add_argument(
        "--timeout", type=seconds, default=0, metavar="SECONDS", help="with an ARN: wait this long for it to open"
    )
    return parser


def _add_sender(
    actions: Subparsers, name: str, summary: str, run: Callable[[argparse.Namespace], int]
) -> argparse.ArgumentParser:
    parser = _add_action(actions, name, summary, run)
    parser.add_argument("target", metavar="ID|ARN", help="the callback's id, or its execution's ARN")
    return parser


def _list(args: argparse.Namespace) -> int:
    callbacks = connect(args).callbacks(args.arn, args.name, timeout=args.timeout)
    if args.json:
        print_json([asdict(callback) for callback in callbacks])
    elif callbacks:
        for callback in callbacks:
            print(safe_text(f"{callback.id}  {callback.name or ''}".rstrip()))
    else:
        tell("No such callback is open." if args.name else "No callback is open.")
    return OK


def _succeed(args: argparse.Namespace) -> int:
    if args.answer_file is None:
        answer = to_text(os.fsencode(args.answer or ""), PAYLOAD_BYTES, "The answer")
    else:
        answer = read_answer(args.answer_file, PAYLOAD_BYTES)
    client, callback = _find(args)
    client.succeed_callback(callback.id, answer)
    return _done(args, callback, "was answered")


def _fail(args: argparse.Namespace) -> int:
    client, callback = _find(args)
    client.fail_callback(callback.id, args.message, error_type=args.error_type, data=args.data)
    return _done(args, callback, "was rejected")


def _heartbeat(args: argparse.Namespace) -> int:
    client, callback = _find(args)
    client.heartbeat_callback(callback.id)
    return _done(args, callback, "got a heartbeat")


def _done(args: argparse.Namespace, callback: CallbackInfo, what: str) -> int:
    report(args, asdict(callback), f"The callback {callback.name or callback.id} {what}.")
    return OK


def _find(args: argparse.Namespace) -> tuple[DurableClient, CallbackInfo]:
    from ..client import CallbackInfo

    client = connect(args)
    if not args.target.startswith("arn:"):
        if args.name is not None:
            raise CliError("--name picks among an execution's callbacks. Pass the execution's ARN, or leave it out.")
        return client, CallbackInfo(args.target, None)
    found = client.callbacks(args.target, args.name, timeout=args.timeout)
    if len(found) == 1:
        return client, found[0]
    named = "" if args.name is None else f" named {args.name!r}"
    if found:
        by_name = "with --name, or " if len({callback.name for callback in found}) > 1 else ""
        raise CliError(
            f"{len(found)} callbacks{named} are open: {_names(found)}. Pick one {by_name}by its id from "
            "`durable-execution callback list ARN`, which puts the newest of a name first."
        )
    if args.name is not None and (others := client.callbacks(args.target)):
        raise CliError(f"No callback{named} is open. These are: {_names(others)}.")
    info = client.describe(args.target)
    fix = "Pass --timeout to wait for one." if info.ended_at is None else f"The execution has ended as {info.status}."
    raise CliError(f"No callback{named} is open. {fix}")


def _names(callbacks: list[CallbackInfo]) -> str:
    names = [repr(callback.name) if callback.name else "(no name)" for callback in callbacks[:_NAMES_SHOWN]]
    return ", ".join(names) + (", ..." if len(callbacks) > _NAMES_SHOWN else "")
