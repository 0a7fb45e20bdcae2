"""Reads what a Dockerfile says of the image's command, variables and files. Nothing in it is run."""

import json
import posixpath
import re
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path

from durable_execution.local.serving.template.faults import TemplateFault, show

DOCKERFILE_BYTES = 256 * 1024
TASK_ROOT = "/var/task"

_TEXT_CHARACTERS = 32 * 1024
_VARIABLE = re.compile(r"\\\$|\$(?:(\w+)|\{(\w+)(?::?-([^${}]*))?\})")
_HEREDOC = re.compile(r"(?<!<)<<-?[\"']?([A-Za-z_]\w*)")


@dataclass
class Stage:
    workdir: str = TASK_ROOT
    entrypoint: list[str] = field(default_factory=list)
    command: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    copies: list[tuple[str, str]] = field(default_factory=list)
    """A source in the context, and an absolute destination."""


def read_dockerfile(path: Path, arguments: dict[str, str], target: str | None) -> Stage:
    """The stage named `target`, or the last."""
    stages: dict[str, Stage] = {}
    stage = Stage()
    variables = {"LAMBDA_TASK_ROOT": TASK_ROOT}
    for instruction, rest in _instructions(path):
        if instruction not in ("FROM", "ARG", "ENV", "WORKDIR", "COPY", "ADD", "CMD", "ENTRYPOINT"):
            continue
        known = variables | stage.environment
        written = _words(rest)
        flags = [word for word in written if word.startswith("--")]
        words = [_expand(word, known) for word in written if not word.startswith("--")]
        match instruction, words:
            case "FROM", [image, *naming]:
                base = stages.get(image.lower(), Stage())
                stage = replace(base, environment=dict(base.environment), copies=list(base.copies))
                stages[naming[-1].lower() if naming else str(len(stages))] = stage
            case "ARG", _:
                for name, _, default in (word.partition("=") for word in words):
                    variables[name] = arguments.get(name, default or variables.get(name, ""))
            case "ENV", [name, *value] if "=" not in name:
                stage.environment[name] = " ".join(value)
            case "ENV", _:
                stage.environment |= {name: value for name, _, value in (word.partition("=") for word in words)}
            case "WORKDIR", [folder]:
                stage.workdir = _absolute(stage, folder)
            case "COPY" | "ADD", [*sources, destination]:
                origin = next((flag[7:].lower() for flag in flags if flag.startswith("--from=")), None)
                stage.copies += _copies(sources, _absolute(stage, destination), origin, stages)
                if len(stage.copies) > 1000:
                    raise TemplateFault(f"{path.name} copies more than 1,000 paths. Copy their folder instead.")
            case "CMD", _:
                stage.command = words
            case "ENTRYPOINT", _:
                stage.entrypoint = words
    if target and target.lower() not in stages:
        raise TemplateFault(f"{path.name} has no stage {show.repr(target)}. Use one of {show.repr(list(stages))}.")
    return stages[target.lower()] if target else stage


def _copies(
    sources: list[str], destination: str, origin: str | None, stages: dict[str, Stage]
) -> list[tuple[str, str]]:
    if origin is None:
        return [(source, destination) for source in sources]
    earlier = stages.get(origin, Stage())
    return [
        (source, posixpath.normpath(posixpath.join(destination, posixpath.relpath(place, folder))))
        for folder in (posixpath.normpath(posixpath.join("/", each)) for each in sources[:100])
        for source, place in earlier.copies
        if f"{place}/".startswith(f"{folder}/")
    ]


def _instructions(path: Path) -> list[tuple[str, str]]:
    try:
        with path.open("rb") as file:
            data = file.read(DOCKERFILE_BYTES + 1)
    except OSError as error:
        raise TemplateFault(f"{path}: {error.strerror}. Name the Dockerfile in Metadata.") from None
    if len(data) > DOCKERFILE_BYTES:
        raise TemplateFault(f"{path} is larger than 256 KB. Name the Dockerfile in Metadata.")
    lines = [line.rstrip() for line in data.decode("utf-8-sig", "replace").splitlines()]
    text = "\n".join(line for line in lines if line and not line.lstrip().startswith("#")).replace("\\\n", "")
    instructions = []
    heredoc = None
    for line in text.splitlines():
        if heredoc:
            heredoc = None if line.strip() == heredoc else heredoc
        elif line.lstrip()[:4].upper() in ("RUN ", "COPY") and (opening := _HEREDOC.search(line)):
            heredoc = opening[1]
        elif len(parts := line.split(None, 1)) == 2:
            instructions.append((parts[0].upper(), parts[1]))
    return instructions


def _words(text: str) -> list[str]:
    """Either form of an instruction's arguments: a JSON list, or words as in a shell."""
    flags, bracket, rest = text.partition("[")
    try:
        if bracket and all(flag.startswith("--") for flag in flags.split()):
            return [*flags.split(), *map(str, json.loads(bracket + rest))]
        return shlex.split(text.replace("\\$", "\\\\$"))
    except ValueError:
        return text.split()


def _expand(word: str, variables: dict[str, str]) -> str:
    produced = 0

    def value(found: re.Match[str]) -> str:
        nonlocal produced
        text = "$" if found[0] == "\\$" else variables.get(found[1] or found[2]) or found[3] or ""
        if (produced := produced + len(text)) > _TEXT_CHARACTERS:
            raise TemplateFault("a value in the Dockerfile expands to more than 32 KB. Shorten it.")
        return text

    return _VARIABLE.sub(value, word)


def _absolute(stage: Stage, path: str) -> str:
    return posixpath.normpath(posixpath.join(stage.workdir, path))
