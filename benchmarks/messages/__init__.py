"""What a message costs, and whether that grows along a chain. Run it with `python -m benchmarks.messages`."""
