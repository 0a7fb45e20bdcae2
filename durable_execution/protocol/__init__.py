"""The service's wire format, limits and transports."""
