"""OpenTelemetry spans for an execution, however many invocations and processes it takes."""

try:
    import opentelemetry.sdk.trace as _sdk  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "The OpenTelemetry integration needs an extra: pip install 'lambda-durable-asyncio[otel]'"
    ) from error

from .plugin import OpenTelemetryPlugin

__all__ = ["OpenTelemetryPlugin"]
