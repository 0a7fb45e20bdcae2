"""Contexts, the positions in them, and tokens. Nothing here builds a request to the service."""
