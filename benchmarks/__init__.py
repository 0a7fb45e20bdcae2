"""Measures this SDK against the two other Python SDKs. Run it with `make bench`."""
