"""The event loop and its tasks. Nothing here knows of operations or history."""
