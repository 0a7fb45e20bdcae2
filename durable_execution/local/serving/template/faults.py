"""What can be wrong in a template, by how much of it is lost."""

import reprlib
from typing import Any

from durable_execution.local.serving.functions import ConfigError

show = reprlib.Repr()
show.maxstring, show.maxlevel = 80, 2


class TemplateFault(Exception):
    """A cause and its fix. `Stack.at` adds the file and the place."""


class Undeployable(TemplateFault):
    """A fault that no missing local value could explain."""


class Unusable(ConfigError):
    """Why one function, layer or nested stack cannot be used. The rest of the template still can."""


def section(parent: dict[str, Any], key: str) -> dict[str, Any]:
    value = parent.get(key)
    if value is not None and not isinstance(value, dict):
        raise TemplateFault(f"{key} must be a mapping, not {show.repr(value)}. Check its indentation.")
    return value or {}
