"""Checks, on AWS or on `serve`, what the SDK assumes of the service. See docs/first-run.md."""
