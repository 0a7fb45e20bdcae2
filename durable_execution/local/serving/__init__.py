"""The local service behind the Lambda HTTP API, with functions in worker processes."""
