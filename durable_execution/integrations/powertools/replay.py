"""Whether the calling code is being run again."""

from ...runtime.scope import current_scope


def is_repeat() -> bool:
    """True in workflow code that replays, or that is unwound now and runs for real in a later invocation."""
    if (scope := current_scope()) is None:
        return False
    return scope.invocation.scheduler.replaying or scope.invocation.termination.reason is not None
