"""`init`: writes a new project."""

import argparse
import os
import re
from pathlib import Path

from .common import OK, CliError, Subparsers

# It names a CloudFormation stack too.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")

_NEXT = """\
Wrote {name}/: an expense claim that waits for approval, with its tests and a SAM template. Next:

  pytest {name}
  durable-execution serve --template {name}/template.yaml

Open the address that `serve` prints, and start Claims with {{"employee": "Ada", "cents": 4200}}.
Then answer its approval with {{"approved": true}}, or cancel it. {name}/README.md has the rest."""


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "init",
        help="write a new project",
        description="Writes a project into the folder NAME: a workflow, its tests, a SAM template and a README.",
        epilog="example:\n  durable-execution init expenses\n",
    )
    parser.add_argument("name", metavar="NAME", help="a new or empty folder in the current one")
    parser.set_defaults(func=run)


def run(args: argparse.Namespace) -> int:
    from importlib.metadata import PackageNotFoundError, distribution
    from importlib.util import find_spec

    from .scaffold.project import render, write

    name = args.name.removesuffix("/")  # as a shell completes a folder
    if not _NAME.fullmatch(name):
        raise CliError(
            f"{args.name!r} cannot name a project. Give a name such as expenses, not a path: "
            "up to 64 ASCII letters, digits, - and _, starting with a letter."
        )
    try:
        _require_vacant(folder := Path(name))
        write(folder, render(name, distribution("lambda-durable-asyncio")))
    except PackageNotFoundError:
        raise CliError("`init` copies the installed SDK, but this one is not installed. Install it with pip.") from None
    except OSError as error:
        raise CliError(f"{name} cannot be written: {error.strerror}. Nothing was changed.") from None
    print(_NEXT.format(name=name))
    if missing := [module for module in ("pytest", "aiohttp", "yaml") if find_spec(module) is None]:
        print(f"\nThis Python lacks {', '.join(missing)}. First run, in {name}/: pip install -r requirements-dev.txt")
    return OK


def _require_vacant(folder: Path) -> None:
    if folder.is_dir():
        if any(folder.iterdir()):
            raise CliError(f"The folder {folder} is not empty, so nothing was written. Choose another name.")
    elif os.path.lexists(folder):
        raise CliError(f"{folder} exists and is not a folder, so nothing was written. Choose another name.")
