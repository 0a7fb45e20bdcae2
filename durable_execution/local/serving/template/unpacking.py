"""Puts code that is not in a folder into one, which lasts until the process exits."""

import atexit
import lzma
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from durable_execution.local.serving.template.faults import TemplateFault

UNZIPPED_BYTES = 250 * 1024 * 1024  # Lambda's own limit
MAX_ENTRIES = 100_000


class Unpacker:
    def __init__(self) -> None:
        self._folders: dict[Path, Path] = {}

    def folder(self, path: Path) -> Path:
        """A folder as it is, or the contents of a zip file."""
        if (path := path.resolve()).is_dir():
            return path
        if path not in self._folders:
            try:
                self._folders[path] = _unzip(path)
            except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError) as error:
                raise TemplateFault(
                    f"{path.name} is not a usable zip file ({error}). Rebuild it, or give a folder."
                ) from None
            except OSError as error:
                raise TemplateFault(f"{path.name} cannot be unzipped ({error}). Fix that, or give a folder.") from None
        return self._folders[path]


def inline(source: str) -> Path:
    """CloudFormation puts inline code in a module named index."""
    folder = _temporary_folder()
    (folder / "index.py").write_text(source, encoding="utf-8", errors="backslashreplace")
    return folder


def _unzip(path: Path) -> Path:
    if not path.is_file():  # opening a pipe would wait for ever
        raise zipfile.BadZipFile("not a regular file")
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        if len(entries) > MAX_ENTRIES or sum(entry.file_size for entry in entries) > UNZIPPED_BYTES:
            raise TemplateFault(f"{path.name} holds more than 250 MB or {MAX_ENTRIES:,} files. Make it smaller.")
        folder = _temporary_folder()
        for entry in entries:
            extracted = Path(archive.extract(entry, folder))  # which keeps every name inside the folder
            if entry.external_attr >> 16 & 0o100:
                extracted.chmod(0o755)
    return folder


def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="durable-execution-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder).resolve()
