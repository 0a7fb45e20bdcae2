"""Warns of what workflow code does that a replay cannot repeat."""
