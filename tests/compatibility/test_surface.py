"""What a program may rely on. A line of surface.txt may be added or gain an optional parameter, but not go."""

import importlib
from types import ModuleType

import pytest

from tests.compatibility.goldens import HERE
from tests.compatibility.surface import ABSENT, MODULES, surface


def test_the_public_surface_is_pinned():
    sections = (HERE / "surface.txt").read_text(encoding="utf-8").split("\n\n")
    pinned = "\n\n".join(each for each in sections if each.partition("\n")[0].removeprefix("# ") not in ABSENT)

    assert surface().splitlines() == pinned.splitlines()


@pytest.mark.parametrize("name", MODULES)
def test_a_public_module_offers_only_what_it_declares(name):
    module = importlib.import_module(name)
    offered = {name: value for name, value in vars(module).items() if name[0] != "_"}
    if hasattr(module, "__path__"):
        names = {name for name, value in offered.items() if not isinstance(value, ModuleType)}
    else:  # what a plain module imports for its own use is not on offer
        names = {name for name, value in offered.items() if getattr(value, "__module__", None) == module.__name__}

    assert names == set(module.__all__)
