import shutil
from pathlib import Path

import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, with a user's app.py in it."""
    shutil.copy(Path(__file__).with_name("shop.py"), tmp_path / "app.py")
    monkeypatch.chdir(tmp_path)
    return tmp_path
