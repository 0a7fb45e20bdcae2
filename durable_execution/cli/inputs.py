"""Reads an execution's input, a message or a callback's answer from an option, a file or stdin."""

from __future__ import annotations

import argparse
import json
import math
import os
from typing import TYPE_CHECKING

from ..errors import SerializationError
from ..protocol.limits import KB, MB
from .common import CliError

if TYPE_CHECKING:
    from ..client.arguments import JsonText


def add_input_options(parser: argparse.ArgumentParser, limit: int) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--input", metavar="JSON", help=f"the input, of at most {size_text(limit)} (default: null)")
    group.add_argument("--input-file", metavar="FILE", help="a file with the input as JSON, or - for stdin")


def read_input(args: argparse.Namespace, limit: int) -> JsonText | None:
    if args.input_file is not None:
        return parse_file(args.input_file, limit, "The input")
    return None if args.input is None else parse_option(args.input, limit, "--input")


def parse_option(text: str, limit: int, what: str) -> JsonText:
    return _checked_json(_within(os.fsencode(text), limit, what), what)


def parse_text(text: str, limit: int, what: str) -> JsonText:
    return _checked_json(_within(text.encode(errors="surrogatepass"), limit, what), what)


def parse_file(path: str, limit: int, what: str) -> JsonText:
    return _checked_json(read_file(path, limit), f"{what} in {_source(path)}")


def read_answer(path: str, limit: int) -> str:
    """An answer may be any text. But it cannot be taken back, so a file that claims to be JSON must be."""
    text = to_text(data := read_file(path, limit), limit, "The answer")
    if path.lower().endswith(".json"):
        _checked_json(data, f"The answer in {path}")
    return text


def read_file(path: str, limit: int) -> bytes:
    """Never reads past the limit, so an endless or huge source is refused at once."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            return _within(file.read(limit + 1), limit, _source(path))
    except OSError as error:
        raise CliError(f"{_source(path)} cannot be read: {error.strerror}. Check the path.") from None


def to_text(data: bytes, limit: int, what: str) -> str:
    try:
        return _within(data, limit, what).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise CliError(f"{what} is not UTF-8 text (at byte {error.start}). Save it as UTF-8.") from None


def _checked_json(data: bytes, what: str) -> JsonText:
    from ..client.arguments import JsonText, to_json
    from ..client.json_faults import json_fault

    try:
        text = data.decode(json.detect_encoding(data))
        to_json(json.loads(text, parse_float=_finite, parse_constant=_finite))  # refuses what the client would
        return JsonText(text.strip())
    except SerializationError as error:
        raise CliError(f"{what} cannot be used. {error}") from None
    except UnicodeDecodeError as error:
        raise CliError(f"{what} is not UTF-8 text (at byte {error.start}). Save it as UTF-8.") from None
    except RecursionError:
        raise CliError(f"{what} is nested too deeply. Flatten it.") from None
    except ValueError as error:
        example = """Write one value, such as {"id": 7} or "text" with its quotes."""
        raise CliError(f"{what} is not JSON: {json_fault(error)}. {example}") from None


def size_text(size: int) -> str:
    return f"{size // MB} MB" if size >= MB else f"{size // KB} KB"


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number


def _within(data: bytes, limit: int, what: str) -> bytes:
    if len(data) > limit:
        raise CliError(
            f"{what} is over the service's limit of {size_text(limit)}. "
            "Keep the data elsewhere, such as in S3, and pass its key."
        )
    return data


def _source(path: str) -> str:
    return "stdin" if path == "-" else path
