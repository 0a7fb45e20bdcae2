"""`serve`: the local service behind the Lambda HTTP API."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import json
import os
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING

from ..terminal import safe_text
from .common import OK, CliError, Subparsers, tell

if TYPE_CHECKING:
    from ..local.serving.functions import Function

_EXAMPLES = """\
examples:
  durable-execution serve app:handler
  durable-execution serve --template template.yaml --db state.db
"""


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "serve",
        help="serve functions behind the Lambda API, on this machine",
        description="Serves functions behind the Lambda API on 127.0.0.1, in real time, until Ctrl-C.\n"
        "The same address has a page on which to start, watch and answer executions.",
        epilog=_EXAMPLES,
    )
    add = parser.add_argument
    add("handlers", nargs="*", metavar="module:handler", help="a durable function, named after its module")
    add("--template", metavar="FILE", help="a SAM or CDK template whose Python functions to serve")
    add("--parameter", action="append", default=[], metavar="NAME=VALUE", help="a template's parameter; repeatable")
    add("--port", type=_between(0, 65535), default=9014, metavar="N", help="default 9014; 0 takes any free port")
    add("--db", type=Path, metavar="FILE", help="keep the state in this SQLite file (default: in memory)")
    add("--max-workers", type=_between(1, 1000), default=16, metavar="N", help="worker processes (default 16)")
    add("--json", action="store_true", help='once ready, print {"url": ...} as one line')
    parser.set_defaults(func=run)


def run(args: argparse.Namespace) -> int:
    if os.name != "posix":
        raise CliError("`serve` needs Linux or macOS. On Windows, run it in WSL.")
    if missing := [module for module in ("aiohttp", "yaml") if importlib.util.find_spec(module) is None]:
        raise CliError(f"`serve` needs {' and '.join(missing)}. Run: pip install 'lambda-durable-asyncio[serve]'")

    import asyncio

    from ..local.serving.functions import ConfigError
    from ..local.serving.server import serve
    from .dashboard.routes import page_routes

    def on_ready(url: str) -> None:
        names = [f"{name}:$LATEST" if each.execution_timeout else name for name, each in functions.items()]
        state = f"in {args.db}" if args.db else "in memory (--db keeps it)"
        text = f"Serving {', '.join(names)} at {url}, with the state {state}. Ctrl-C stops it."
        page = f"Open {url}/ in a browser to start and watch executions."
        print(json.dumps({"url": url}) if args.json else f"{safe_text(text)}\n{page}", flush=True)

    try:
        functions, left_out = _functions(args)
        asyncio.run(
            serve(
                functions,
                port=args.port,
                path=args.db,
                max_workers=args.max_workers,
                on_ready=on_ready,
                say=_say,
                left_out=left_out,
                page=page_routes,
            )
        )
    except ConfigError as error:
        raise CliError(str(error)) from None
    return OK


def _functions(args: argparse.Namespace) -> tuple[dict[str, Function], dict[str, str]]:
    """Those to serve, and why each of the others is left out."""
    from ..local.serving.functions import function_from_spec
    from ..local.serving.template import load_template

    if not args.template and not args.handlers:
        raise CliError("There is nothing to serve. Name a handler, as in app:handler, or give --template.")
    if args.parameter and not args.template:
        raise CliError("--parameter sets a template's parameter. Give --template too.")
    if malformed := [pair for pair in args.parameter if "=" not in pair]:
        raise CliError(f"--parameter {malformed[0]} has no value. Write NAME=VALUE.")
    functions = {}
    left_out: list[tuple[str, str]] = []
    notes: list[str] = []
    if args.template:
        parameters = dict(pair.split("=", 1) for pair in args.parameter)
        functions = load_template(
            args.template, parameters, on_skip=lambda name, why: left_out.append((name, why)), on_note=notes.append
        )
        # These are still served: an invocation reports the same, and works once the module is there.
        notes += [
            f"{name} cannot run yet: there is {lack}. Check its Handler."
            for name, each in functions.items()
            if (lack := _missing_module(each))
        ]
    for spec in args.handlers:
        function = function_from_spec(spec, Path.cwd())
        if lack := _missing_module(function):
            raise CliError(f"There is {lack}. Check its name and the current folder.")
        if functions.setdefault(function.name, function) is not function:
            raise CliError(f"Two functions would be named {function.name}. Move {spec} to a module of its own.")
    for line in [*(f"{name} is left out: {why}." for name, why in left_out), *notes]:
        tell(line)
    return functions, dict(left_out)


def _missing_module(function: Function) -> str | None:
    """Runs none of the user's code, which belongs in the workers."""
    module = function.handler.rpartition(".")[0]
    package, folders = module.partition(".")[0], [function.code_dir, *function.import_path, *function.fallback_path]
    for folder in folders:
        parent = folder.joinpath(*module.split(".")[:-1])
        if PathFinder.find_spec(module.rpartition(".")[2], [str(parent)]):
            return None
    if os.path.isdir(function.code_dir / package) or importlib.util.find_spec(package) is None:
        return f"no module {module} in {function.code_dir}"
    return None


def _say(line: str) -> None:
    with contextlib.suppress(OSError):  # a terminal that has gone must not stop executions
        tell(line)


def _between(least: int, most: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= (number := int(text)) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}")
        return number

    return integer
