"""Reads the properties of one resource."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from durable_execution.local.serving.template.document import repetition
from durable_execution.local.serving.template.faults import TemplateFault, Unusable, section, show

if TYPE_CHECKING:
    from durable_execution.local.serving.template.stacks import Stack

_REMOTE = re.compile(r"(s3|https?)://|arn:")
_PROPERTIES = ("AutoPublishAlias", "CodeUri", "DurableConfig", "Environment", "FunctionName", "MemorySize", "Timeout")


@dataclass(frozen=True)
class Resource:
    stack: Stack
    logical_id: str

    @property
    def kind(self) -> str | None:
        body = self.stack.resources[self.logical_id]
        kind = body.get("Type") if isinstance(body, dict) else None
        return kind if isinstance(kind, str) else None

    @property
    def label(self) -> str:
        return self.stack.label(self.logical_id)

    def at(self, *place: str) -> AbstractContextManager[None]:
        return self.stack.at(self.logical_id, *place)

    def is_created(self) -> bool:
        with self.at():
            return "Condition" not in self._body or self.stack.references.condition(self._body["Condition"])

    def require_usable(self) -> None:
        if not self.is_created():
            raise Unusable(f"its condition {self._body['Condition']} is false")
        with self.at():
            if fault := repetition(self._body):
                raise TemplateFault(fault)

    def check_layout(self) -> None:
        with self.at():
            _check_nesting(self._body, _PROPERTIES, "Properties")
            _check_properties(section(self._body, "Properties"))

    def value(self, path: str) -> Any:
        """The value at a dotted path of properties, with its neighbours left unevaluated."""
        references = self.stack.references
        outer, _, inner = path.partition(".")
        with self.at(path):
            value = references.choose(references.setting(self.logical_id, outer))
            return references.choose(section({outer: value}, outer).get(inner)) if inner else value

    def text(self, path: str) -> str | None:
        with self.at(path):
            return self.stack.references.optional_text(self.value(path))

    def number(self, path: str, least: int, most: int) -> int | None:
        if (text := self.text(path)) is None:
            return None
        # No leading zero: YAML would make 030 octal.
        whole = re.fullmatch(r"([1-9][0-9_]{0,11})(?:\.0+)?", text.strip())
        if not whole or not least <= (number := int(whole[1].replace("_", ""))) <= most:
            raise TemplateFault(f"{path} is {show.repr(text)}. Write a whole number from {least} to {most}.")
        return number

    def one_of(self, path: str, choices: list[str]) -> str | None:
        if (text := self.text(path)) not in (None, *choices):
            raise TemplateFault(f"{path} is {show.repr(text)}. Write one of {', '.join(choices)}.")
        return text

    def metadata(self, key: str) -> Any:
        with self.at("Metadata", key):
            return self.stack.references.choose(section(self._body, "Metadata").get(key))

    def metadata_text(self, key: str) -> str | None:
        with self.at("Metadata", key):
            return self.stack.references.optional_text(self.metadata(key))

    def local_path(self, key: str) -> Path | None:
        """The file or folder that a property names, or that CDK made it from. None if it is elsewhere."""
        with self.at(key):
            written = self.stack.references.setting(self.logical_id, key)
            if isinstance(written, str) and written and not _REMOTE.match(written):
                return self.existing(written)  # `sam build` sets this, and leaves CDK's metadata behind
            given = self.metadata_text("aws:asset:path") or self.stack.assets.source(written).get("path")
            if not given and not isinstance(chosen := self.value(key), dict):
                given = self.stack.references.optional_text(chosen)
            if not isinstance(given, str) or not given or _REMOTE.match(given):
                return None
            return self.existing(given)

    def existing(self, given: str) -> Path:
        for spelling in (given, given.replace("\\", "/")):  # `sam build` on Windows writes backslashes
            if os.path.exists(path := self.stack.path.parent / spelling):
                return path
        if given.startswith(("asset.", "../asset.")):
            raise TemplateFault(
                f"there is no asset {show.repr(given)}. Run `cdk synth`, and serve the template in cdk.out."
            )
        what = "file" if re.search(r"\.(zip|jar|json|ya?ml|template)$", given) else "folder"
        raise TemplateFault(
            f"there is no {what} {show.repr(given)}. Build it, or give a path relative to the template."
        )

    @property
    def _body(self) -> dict[str, Any]:
        return section(self.stack.resources, self.logical_id)


def check_globals(settings: dict[str, Any]) -> None:
    _check_nesting(settings, _PROPERTIES, "Function")
    _check_properties(section(settings, "Function"))


def _check_nesting(mapping: dict[str, Any], keys: Iterable[str], parent: str) -> None:
    """A setting that is indented too little would otherwise be ignored in silence."""
    for key in keys:
        if key in mapping:
            raise TemplateFault(f"{key} is in the wrong place. Indent it under {parent}.")


def _check_properties(properties: dict[str, Any]) -> None:
    _check_nesting(properties, ["ExecutionTimeout", "RetentionPeriodInDays"], "DurableConfig")
    _check_nesting(properties, ["Variables"], "Environment")
    spellings = {key.lower(): key for key in _PROPERTIES}
    for key in properties:
        if (right := spellings.get(key.lower(), key)) != key:
            raise TemplateFault(f"{key} is not a property. Write {right}.")
        if key in _PROPERTIES and properties[key] is None:
            raise TemplateFault(f"{key} has no value. Give it one, or remove it.")
