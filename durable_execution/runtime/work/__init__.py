"""Runs the bodies of steps, submitters and checks. Nothing here stores an outcome."""
