"""Powertools for AWS Lambda, made aware of replay, concurrency and cancellation."""

try:
    import aws_lambda_powertools as _powertools  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "The Powertools integration needs an extra: pip install 'lambda-durable-asyncio[powertools]'"
    ) from error

from .idempotency import idempotent
from .logger import LoggerPlugin
from .metrics import MetricsPlugin
from .tracer import TracerPlugin

__all__ = ["LoggerPlugin", "MetricsPlugin", "TracerPlugin", "idempotent"]
