"""Finds the folders that a function's layers add to its import path."""

import os
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from durable_execution.local.serving.template.faults import TemplateFault, Unusable, show
from durable_execution.local.serving.template.resources import Resource
from durable_execution.local.serving.template.unpacking import Unpacker


def layer_path(function: Resource, runtime: str, unpacker: Unpacker, warn: Callable[[str], None]) -> list[Path]:
    """In Lambda's order: every site-packages before any python/, and a later layer before an earlier one.

    A layer that cannot be used costs only a warning, since its packages may be installed beside the server.
    """
    try:
        with function.at("Layers"):
            if not isinstance(entries := function.value("Layers") or [], list):
                raise TemplateFault(f"expected a list, but found {show.repr(entries)}. Write [first, second].")
    except Unusable as reason:
        warn(f"The layers are not loaded: {reason}")
        return []
    folders: list[Path] = []
    for entry in entries:
        name = "A layer"
        try:
            with function.at("Layers"):
                if (arn := function.stack.references.optional_text(entry)) is None:
                    continue
            layer = function.stack.tree.layers.get(arn)
            name = f"The layer {layer.label if layer else arn[:200]}"
            if layer is None:
                raise Unusable("it is not in the template. Install its packages beside the server, or set PYTHONPATH.")
            folders[:0] = _folders(layer, runtime, unpacker)
        except Unusable as reason:
            warn(f"{name} is not loaded: {reason}")
    return sorted(dict.fromkeys(folders), key=lambda folder: folder.name != "site-packages")


def is_foreign(folder: Path) -> bool:
    """Whether its compiled modules are all for another Python version, processor or system."""
    compiled = [path.name for pattern in ("*.cpython-*.so", "*/*.cpython-*.so") for path in folder.glob(pattern)]
    return bool(compiled) and not any(name.endswith(EXTENSION_SUFFIXES[0]) for name in compiled)


def _folders(layer: Resource, runtime: str, unpacker: Unpacker) -> list[Path]:
    layer.require_usable()
    key = "ContentUri" if layer.kind == "AWS::Serverless::LayerVersion" else "Content"
    if (path := layer.local_path(key)) is None:
        raise Unusable(f"its content is not local. Set {key} to a folder or a zip file.")
    with layer.at(key):
        root = unpacker.folder(path)
    python = root / "python"
    folders = [folder for folder in (python / "lib" / runtime / "site-packages", python) if os.path.isdir(folder)]
    method = layer.metadata_text("BuildMethod") or ""
    # `sam build` moves the sources under python/, and leaves BuildMethod in the template that it writes.
    if method.startswith("python") or (method and not folders and any(root.rglob("*.py"))):
        return [*folders, root]
    if not folders:
        fix = "Run `sam build`, and serve its template." if method else "Move its modules there, or add a BuildMethod."
        raise Unusable(f"it has no python/ folder, which is where Lambda imports from. {fix}")
    if len(folders) == 1 and (others := sorted(python.glob("lib/python*/site-packages"))):
        unseen = f"The packages of the layer {layer.label} in {others[0].relative_to(root)} are not loaded"
        layer.stack.tree.note(f"{unseen} for {runtime}, nor would Lambda load them. Move them to python/.")
    return folders
