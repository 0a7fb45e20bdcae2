"""Blocking work that never looks at its token."""

import time


def spin(until=lambda: False):
    """Runs Python code for 20 s, or until the condition holds."""
    end = time.monotonic() + 20
    while time.monotonic() < end and not until():
        time.sleep(0)


def cancel_when(ctx, ready, source):
    """A step that cancels once the other bodies are under way."""

    def cancel(step, token):
        spin(until=ready)
        source.cancel("stop")

    return ctx.step(cancel)
