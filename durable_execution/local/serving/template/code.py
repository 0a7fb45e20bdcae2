"""Finds where a function's code is, and its handler."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from durable_execution.local.serving.functions import has_module
from durable_execution.local.serving.template.dockerfile import Stage, read_dockerfile
from durable_execution.local.serving.template.faults import TemplateFault, Unusable, section, show
from durable_execution.local.serving.template.layers import is_foreign, layer_path
from durable_execution.local.serving.template.resources import Resource
from durable_execution.local.serving.template.unpacking import Unpacker, inline

_HANDLER = re.compile(r"([\w-]+\.)+\w+")
# These describe the image's own files, and would break a worker on this machine.
_IMAGE_ONLY = re.compile(r"\w*PATH|\w*HOME|LD_\w+|PYTHON\w+|VIRTUAL_ENV|TMPDIR|SSL_CERT_\w+|\w+_CA_BUNDLE")


@dataclass(frozen=True)
class Code:
    handler: str
    folder: Path
    import_path: list[Path]
    environment: dict[str, str] = field(default_factory=dict)
    fallback_path: list[Path] = field(default_factory=list)


def find_code(function: Resource, unpacker: Unpacker, warn: Callable[[str], None]) -> Code:
    if function.text("PackageType") == "Image":
        return _from_image(function)
    if not (runtime := function.text("Runtime")):
        raise TemplateFault("has no Runtime. Add one, such as python3.13.")
    if not runtime.startswith("python"):
        raise Unusable(f"its runtime is {show.repr(runtime)}, not Python")
    folder = _folder(function, unpacker)
    given = function.text("Handler") or ""
    if not _HANDLER.fullmatch(handler := _dotted(given)):
        raise TemplateFault(f"Handler is {show.repr(given)}. Write module.attribute, such as app.handler.")
    layers = layer_path(function, runtime, unpacker, warn)
    foreign = [each for each in layers if is_foreign(each)]
    for each in foreign:
        warn(f"{each} is compiled for another Python or system, so the server's packages come first. Install them.")
    return Code(handler, folder, [each for each in layers if each not in foreign], fallback_path=foreign)


def _folder(function: Resource, unpacker: Unpacker) -> Path:
    key = "CodeUri" if function.kind == "AWS::Serverless::Function" else "Code"
    source = function.text("InlineCode")
    if source is None and key == "Code" and isinstance(function.value(key), dict):
        source = function.text("Code.ZipFile")
    if source is not None:
        return inline(source)
    if (path := function.local_path(key)) is None and function.value(key):
        raise Unusable(f"its code is in S3. Set {key} to a local folder or zip file.")
    if path and path.suffix == ".py":  # SAM zips a lone file
        path = path.parent
    with function.at(key):
        return unpacker.folder(path or function.stack.path.parent)


def _from_image(function: Resource) -> Code:
    context, stage = _build(function)
    command = function.value("ImageConfig.Command") or stage.command or stage.entrypoint
    if not isinstance(command, list):
        raise TemplateFault(f"ImageConfig.Command is {show.repr(command)}. Write a list, such as [app.handler].")
    handler = _dotted(function.stack.references.text(command[-1])) if command else ""
    if not _HANDLER.fullmatch(handler) or handler.endswith((".py", ".sh")):
        raise Unusable(
            "it is a container image whose command names no Python handler. "
            "If it has one, set ImageConfig.Command to [module.attribute]."
        )
    workdir = posixpath.normpath(function.text("ImageConfig.WorkingDirectory") or stage.workdir)
    places = [workdir, *filter(None, stage.environment.get("PYTHONPATH", "").split(":"))]
    roots = list(dict.fromkeys(root for place in places for root in _roots(context, stage, place)))
    module = handler.rpartition(".")[0]
    if (folder := next((root for root in [*roots, context] if has_module(root, module)), None)) is None:
        raise Unusable(
            f"it is a container image, and {context} has no Python module {module} where the Dockerfile copies from. "
            "If it is Python, point DockerContext at the module's folder, or serve it from there as module:handler."
        )
    variables = {
        name: value
        for name, value in stage.environment.items()
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not _IMAGE_ONLY.fullmatch(name) and "\0" not in value
    }
    return Code(handler, folder, [root for root in roots if root != folder], variables)


def _build(function: Resource) -> tuple[Path, Stage]:
    """The context and the final stage, from SAM's metadata, CDK's, or CDK's manifest."""
    references = function.stack.references
    asset = function.stack.assets.source(references.setting(function.logical_id, "Code"))

    def setting(sam: str, cdk: str, manifest: str) -> object:
        return function.metadata(sam) or function.metadata(f"aws:asset:{cdk}") or asset.get(manifest)

    if not (given := references.optional_text(setting("DockerContext", "path", "directory"))):
        raise Unusable("it is a container image with no local source. Set Metadata.DockerContext to its folder.")
    context = function.existing(given).resolve()
    name = references.optional_text(setting("Dockerfile", "dockerfile-path", "dockerFile")) or "Dockerfile"
    if not os.path.isfile(context / name):
        if function.value("ImageConfig.Command"):
            return context, Stage()
        raise TemplateFault(
            f"{context} has no {name}. Set Metadata.Dockerfile, or ImageConfig.Command to [module.attribute]."
        )
    written = {"DockerBuildArgs": setting("DockerBuildArgs", "docker-build-args", "dockerBuildArgs")}
    arguments = {key: references.text(value) for key, value in section(written, "DockerBuildArgs").items()}
    target = references.optional_text(setting("DockerBuildTarget", "docker-build-target", "dockerBuildTarget"))
    return context, read_dockerfile(context / name, arguments, target)


def _roots(context: Path, stage: Stage, place: str) -> Iterator[Path]:
    """The local folders whose contents end up at `place` in the image. Later copies come first, as they overwrite."""
    for source, destination in reversed(stage.copies):
        path = Path(os.path.normpath(context / source.lstrip("/")))
        below = Path(posixpath.relpath(destination, posixpath.join("/", place))).parts
        if not os.path.isdir(path) and below[-1:] != (path.name,):
            path = path.parent  # a file or a pattern, copied into a folder
        if set(below) == {".."}:
            path = path / posixpath.relpath(posixpath.join("/", place), destination)
        elif below and path.parts[-len(below) :] == below:
            path = path.parents[len(below) - 1]
        elif below:
            continue
        if os.path.isdir(path):
            yield path


def _dotted(handler: str) -> str:
    return handler.removeprefix("./").replace("/", ".")
