"""pydantic-ai takes seconds to import, so only fixtures do that, in the process that runs these files."""

import gc
import warnings
from pathlib import Path

import pytest

from .server import serving


@pytest.fixture(scope="module")
def kit(pytestconfig):
    pytest.importorskip("pydantic_ai")
    pytestconfig.addinivalue_line("markers", "anyio: on pydantic-ai's suite, which runs here without that plugin")
    from . import kit

    gc.freeze()
    return kit


@pytest.fixture
def server(kit, monkeypatch, tmp_path):
    import certifi

    # Each new client loads every trusted certificate, although the model is served without TLS.
    first = Path(certifi.where()).read_bytes().partition(b"-----END CERTIFICATE-----\n")[:2]
    (path := tmp_path / "authority.pem").write_bytes(b"".join(first))
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    with serving() as server, warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)  # clients are left unclosed, as users leave them
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield server
        gc.collect()
