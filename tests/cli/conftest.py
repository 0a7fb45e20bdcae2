import os
import shutil
from pathlib import Path

import pytest
from pytest_asyncio import fixture


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, with a user's app.py in it."""
    shutil.copy(Path(__file__).with_name("shop.py"), tmp_path / "app.py")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@fixture(scope="module", loop_scope="module")
async def browser():
    from playwright.async_api import async_playwright

    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("These tests need `chromium` on PATH.")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser
        await browser.close()
