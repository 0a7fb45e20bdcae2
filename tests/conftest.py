import functools
import gc
import os

import botocore.session
import pytest

FIRST = ("serialization/test_hostile.py", "serving/test_durability.py", "cli/test_show_page.py")
"""The first searches all loaded classes, so it is quickest in a new process. The others are the longest files."""
LAST = ("runtime/test_hangs.py",)
"""It leaves hundreds of tasks that can never be freed, and each later `asyncio.all_tasks()` goes through them."""


def pytest_configure(config):
    config.option.loadscopereorder = False  # or xdist would start the files with few tests, often the slowest, last


def pytest_collection_modifyitems(items):
    def turn(item):
        file = item.nodeid.partition("::")[0].removeprefix("tests/")
        return (file in LAST) - (file in FIRST)

    items.sort(key=turn)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Nearly all that the imports make lasts, so searching it for garbage meanwhile is wasted."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.enable()


@pytest.fixture(autouse=True, scope="module")
def short_collections():
    """Sets aside what is alive before a file's tests. Otherwise each full collection takes half a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def shared_service_models():
    """Each botocore session would parse the same megabytes of JSON again.

    A test that edits a model must load it with a `botocore.loaders.Loader` of its own.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(botocore.session, "create_loader", functools.cache(botocore.session.create_loader))
        yield


@pytest.fixture(autouse=True)
def no_real_aws(monkeypatch):
    """Leaves no setting through which a test could reach anything but loopback."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
