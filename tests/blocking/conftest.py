import gc
import sys
import threading
import warnings

import pytest


@pytest.fixture(autouse=True)
def no_stray_exception(monkeypatch):
    """Fails a test in which an exception escaped on any thread, or was raised where Python can only print it."""
    strays, before = [], set(threading.enumerate())
    monkeypatch.setattr(threading, "excepthook", strays.append)
    monkeypatch.setattr(sys, "unraisablehook", strays.append)
    yield
    started = set(threading.enumerate()) - before
    for thread in started:
        thread.join(10)
    assert [thread for thread in started if thread.is_alive()] == []
    assert strays == []


@pytest.fixture
def eager_switching():
    """By default a thread runs for 5 ms on end, which hides most races."""
    # An earlier test's garbage would be finalized on a body's thread, in the way of its interrupt.
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        gc.collect()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)
