"""The `durable-execution` command."""
