"""The installed SDK, packed as a wheel again.

It is on no index, and what it was installed from may be gone, private or a path on one machine. A project that carries
this wheel builds anywhere, with the very code that was tested.
"""

import base64
import csv
import hashlib
import io
import json
import zipfile
from importlib.metadata import Distribution
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

_PACKAGE = Path(__file__).parents[2]
_WHEEL = "Wheel-Version: 1.0\nGenerator: durable-execution init\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def pack(installed: Distribution) -> tuple[str, bytes]:
    """The wheel's file name and its content, which is the same for the same code."""
    stem = f"{installed.name.replace('-', '_')}-{installed.version}"
    # Not the distribution's own list of files: that of an editable install has none of the code.
    files = {
        path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file() and not any(map(_is_litter, path.relative_to(_PACKAGE).parts))
    }
    for name in ("METADATA", "entry_points.txt"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{stem}.dist-info/RECORD"
    files[record] = _record(files, record)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as wheel:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # dated 1980
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return f"{stem}-py3-none-any.whl", packed.getvalue()


def origin(installed: Distribution) -> str:
    """Where it came from, in words for a file that will be shared: with no credentials and no local folders."""
    source = json.loads(installed.read_text("direct_url.json") or "{}")
    words = [f"version {installed.version}"]
    if "url" in source:
        url = urlsplit(source["url"])
        public = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
        words.append(f"from `{PurePosixPath(unquote(url.path)).name if url.scheme == 'file' else public}`")
    if commit := source.get("vcs_info", {}).get("commit_id"):
        words.append(f"at commit `{commit}`")
    return ", ".join(words)


def _is_litter(name: str) -> bool:
    return name == "__pycache__" or name.startswith(".")


def _record(files: dict[str, bytes], own_name: str) -> bytes:
    rows = csv.writer(text := io.StringIO(), lineterminator="\n")
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.writerow([name, f"sha256={digest}", len(data)])
    rows.writerow([own_name, "", ""])
    return text.getvalue().encode()
