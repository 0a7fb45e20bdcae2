"""The function's code, zipped from this environment. All of it is plain Python, so nothing needs building."""

import io
import os
import zipfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

# The runtime has a botocore of its own, which may be too old to pause an execution.
_PACKAGES = ("first_run", "durable_execution", "boto3", "botocore", "dateutil", "jmespath", "s3transfer", "urllib3")
_IF_INSTALLED = ("six", "tzdata")
"""Which of these dateutil needs depends on its version."""


def bundle() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, name in _files():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16  # Lambda reads the code as another user, whatever the umask here
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _files() -> Iterator[tuple[Path, str]]:
    for package in (*_PACKAGES, *filter(find_spec, _IF_INSTALLED)):
        spec = find_spec(package)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(f"{package} is not installed. Run `make first-run`, which installs it.")
        origin = Path(spec.origin)
        if origin.name != "__init__.py":
            yield origin, origin.name
            continue
        for folder, children, files in os.walk(origin.parent):
            # Of the services' models, only Lambda's is needed.
            is_models = Path(folder) == origin.parent / "data"
            children[:] = [each for each in children if (each == "lambda" if is_models else each != "__pycache__")]
            for file in files:
                path = Path(folder, file)
                yield path, path.relative_to(origin.parent.parent).as_posix()
