"""Finds what CDK put in its output folder."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from durable_execution.local.serving.functions import ConfigError
from durable_execution.local.serving.template.document import read_document


def cdk_templates(folder: Path) -> list[Path]:
    """Those of the top-level stacks, if this is CDK's output folder."""
    if not os.path.isfile(folder / "cdk.out"):
        return []
    return [path for path in sorted(folder.glob("*.template.json")) if not path.name.endswith(".nested.template.json")]


class Assets:
    """CDK's manifests, which tell where the code is when a template was synthesized without asset metadata."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def source(self, location: Any) -> dict[str, Any]:
        """The manifest's `source` for the asset whose hash is in an S3 location or an image's URI, if any."""
        digest = re.search(r"\b[0-9a-f]{64}\b", str(location))
        return self._sources.get(digest[0], {}) if digest else {}

    @cached_property
    def _sources(self) -> dict[str, dict[str, Any]]:
        sources: dict[str, dict[str, Any]] = {}
        for path in sorted(self._folder.glob("*.assets.json")):
            try:
                manifest = read_document(path)
                for kind in ("files", "dockerImages"):
                    sources |= {key[:64]: dict(asset["source"]) for key, asset in manifest.get(kind, {}).items()}
            except (ConfigError, AttributeError, LookupError, TypeError, ValueError):
                continue  # not CDK's file; what needed it is then reported as not being local
        return sources
