"""A stand-in for the service that is independent of every SDK, and cheap enough not to hide their costs."""
