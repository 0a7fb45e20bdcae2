"""Puts the client's and botocore's errors into one line with a fix."""

from urllib.parse import urlsplit

from .common import SERVICE, CliError

_SIGN_IN = "Sign in again, or choose other credentials with --profile."
_FIXES = {
    "ResourceNotFoundException": "Check the name or ARN, and --region, --profile or --endpoint-url.",
    "DurableExecutionAlreadyStartedException": "Choose another --name.",
    "CallbackTimeoutException": "`durable-execution show ARN` says what became of the callback.",
    "AccessDeniedException": "Allow the action in IAM, or choose other credentials with --profile.",
    "ExpiredTokenException": _SIGN_IN,
    "InvalidSignatureException": _SIGN_IN,
    "UnrecognizedClientException": _SIGN_IN,
    "TooManyRequestsException": "Try again later.",
}


def explain(error: Exception) -> CliError | None:
    """None if the error is neither's."""
    from botocore import exceptions

    from ..client.errors import (
        ArgumentError,
        BulkStopError,
        NotCancellableError,
        OutdatedBotoError,
        UnexpectedReplyError,
    )
    from ..integrations.dynamodb import DirectoryError

    match error:
        case ArgumentError() | NotCancellableError() | OutdatedBotoError():
            return CliError(str(error))
        case UnexpectedReplyError() | BulkStopError():
            return CliError(str(error), SERVICE)
        case DirectoryError():
            return CliError(f"{error} (check --directory and --region)", SERVICE)
        case exceptions.ClientError():
            code, message = (error.response.get("Error", {}).get(key) or "" for key in ("Code", "Message"))
            unknown = "Check that the endpoint is Lambda's API." if code.isdigit() else ""
            said = f"{code}: {message.rstrip('.')}" if message else code
            line = f"The service refused {error.operation_name} ({said}). {_FIXES.get(code, unknown)}"
            return CliError(line.rstrip(), SERVICE)
        case exceptions.NoCredentialsError() | exceptions.PartialCredentialsError():
            return CliError(
                "No AWS credentials were found. Pass --profile, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY "
                "(`serve` takes any values)."
            )
        case exceptions.NoRegionError():
            return CliError("No AWS region is set. Pass --region, or set AWS_DEFAULT_REGION.")
        case exceptions.ProfileNotFound():
            return CliError(f"{error}. Check --profile and AWS_PROFILE; `aws configure list-profiles` lists them.")
        case exceptions.ParamValidationError() | exceptions.ConfigParseError():
            return CliError(" ".join(str(error).split()))
        case exceptions.SSLError():
            return CliError(f"{error}. Check AWS_CA_BUNDLE; the address of `serve` begins with http://.", SERVICE)
        case exceptions.ConnectionError() | exceptions.HTTPClientError():
            host = urlsplit(error.kwargs.get("endpoint_url") or "").netloc
            cause = f"There is no answer from {host}" if host else str(error)
            return CliError(
                f"{cause}. Check --endpoint-url, --region and the network, or start `durable-execution serve`.", SERVICE
            )
        case exceptions.BotoCoreError():
            return CliError(" ".join(str(error).split()), SERVICE)
    return None
