"""A new project's files, and the writing of all of them or none."""

import contextlib
import re
from collections.abc import Callable
from importlib.metadata import Distribution
from pathlib import Path

from . import sdk

_SOURCES = {
    ".gitignore": "gitignore.in",
    "README.md": "README.md.in",
    "pytest.ini": "pytest.ini.in",
    "requirements-dev.txt": "requirements-dev.txt.in",
    "samconfig.toml": "samconfig.toml.in",
    "template.yaml": "template.yaml.in",
    "src/app.py": "app.py",
    "src/requirements.txt": "requirements.txt.in",
    "tests/test_app.py": "test_app.py.in",
}


def render(name: str, installed: Distribution) -> dict[str, bytes]:
    """Each file's content, by its path in the project."""
    wheel, packed = sdk.pack(installed)
    values = {"name": name, "stack": name.replace("_", "-"), "wheel": wheel, "origin": sdk.origin(installed)}
    files = {}
    for path, source in _SOURCES.items():
        text = (Path(__file__).with_name("files") / source).read_text(encoding="utf-8")
        files[path] = re.sub(r"\{\{(\w+)}}", lambda field: values[field[1]], text).encode()
    return files | {f"vendor/{wheel}": packed}


def write(folder: Path, files: dict[str, bytes]) -> None:
    """Replaces no file. After a failure or a Ctrl-C, it removes what it has made, and only that."""
    with contextlib.ExitStack() as undo:
        for name, data in files.items():
            path = folder / name
            for parent in (folder, path.parent):
                if not parent.is_dir():
                    parent.mkdir()
                    undo.callback(_try, parent.rmdir)
            with path.open("xb") as file:
                undo.callback(_try, path.unlink)
                file.write(data)
        undo.pop_all()


def _try(remove: Callable[[], None]) -> None:
    with contextlib.suppress(OSError):  # the first error is the one to report
        remove()
