"""Workflows that show the SDK at work."""
