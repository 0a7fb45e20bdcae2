"""Turns whatever went wrong in a call into a `ServiceError`, alike for every transport."""

from botocore.exceptions import NoCredentialsError, NoRegionError

from durable_execution.protocol.transport import ServiceError

EXPIRED_CREDENTIALS = frozenset({"ExpiredToken", "ExpiredTokenException"})
_EXPIRED_CODES = EXPIRED_CREDENTIALS | {"RequestExpired", "RequestTimeTooSkewed"}
_EXPIRED_SIGNATURE_MESSAGES = ("Signature expired", "Signature not yet current")


def refused(status: int, code: str, message: str) -> ServiceError:
    """The service answered with an error."""
    # These come as 4xx, which would fail the execution, yet a freshly signed call can succeed.
    if code in _EXPIRED_CODES or message.startswith(_EXPIRED_SIGNATURE_MESSAGES):
        status = 0
    return ServiceError(status, code, message)


def unreadable() -> ServiceError:
    return ServiceError(0, "UnreadableReply", "The reply is not the Lambda API's. Check the endpoint and any proxy.")


def unanswered(error: Exception) -> ServiceError:
    """The call could not be made, or got no whole reply."""
    if isinstance(error, NoRegionError):
        message = "No AWS region is set. Set AWS_DEFAULT_REGION, or pass durable_execution(client=...)."
    elif isinstance(error, NoCredentialsError):
        message = (
            "No AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, "
            "or pass durable_execution(client=...) a client that has credentials."
        )
    else:
        message = str(error)
    return ServiceError(0, type(error).__name__, message)
