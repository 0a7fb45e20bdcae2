"""The errors with which the service refuses a call."""

from durable_execution.protocol.transport import ServiceError


def invalid(message: str) -> ServiceError:
    return ServiceError(400, "InvalidParameterValueException", message)


def outside_model(message: str) -> ServiceError:
    """For a value that breaks a pattern, range or enum of the API model. AWS checks those before anything else."""
    return ServiceError(400, "ValidationException", message)


def stale_token() -> ServiceError:
    return invalid("Invalid checkpoint token")


def callback_closed() -> ServiceError:
    return ServiceError(
        400, "CallbackTimeoutException", "The callback has already timed out or closed, or its execution is gone."
    )


def not_found(message: str) -> ServiceError:
    return ServiceError(404, "ResourceNotFoundException", message)


def conflict(message: str) -> ServiceError:
    return ServiceError(409, "ResourceConflictException", message)


def already_started(message: str) -> ServiceError:
    return ServiceError(409, "DurableExecutionAlreadyStartedException", message)


def too_large(message: str) -> ServiceError:
    return ServiceError(413, "RequestTooLargeException", message)
