"""Whether the calling code is being run again."""

from ...runtime import current_kernel


def is_repeat() -> bool:
    """True in workflow code that replays, or that is unwound now and runs for real in a later invocation."""
    return (kernel := current_kernel()) is not None and kernel.is_repeat()
