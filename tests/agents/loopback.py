"""What the fixtures of all four frameworks do for the clients that their tests make."""

import gc
import warnings
from contextlib import contextmanager
from pathlib import Path

import certifi


@contextmanager
def clients_reach(server, monkeypatch, tmp_path):
    # Each new client loads every trusted certificate, although there is no TLS.
    first = Path(certifi.where()).read_bytes().partition(b"-----END CERTIFICATE-----\n")[:2]
    (authority := tmp_path / "authority.pem").write_bytes(b"".join(first))
    settings = {"SSL_CERT_FILE": str(authority), "OPENAI_API_KEY": "none", "OPENAI_BASE_URL": server.url}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)  # no client is closed, as in a hurried user's code
        yield
        gc.collect()
