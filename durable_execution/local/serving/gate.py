"""What every request passes through: the check of its sender, the commit, and errors in AWS's form."""

import re
import uuid
from collections.abc import Callable, Container

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from durable_execution.protocol.transport import ServiceError

_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::[0-9]{1,5})?", re.IGNORECASE)
_NOT_FOR_OTHER_SITES = {"X-Content-Type-Options": "nosniff", "Cross-Origin-Resource-Policy": "same-origin"}
# The API model spells the member `message` in these, and `Message` in the others.
_LOWER_CASE = {
    "InvalidParameterValueException",
    "InvalidRequestContentException",
    "RequestTooLargeException",
    "ResourceConflictException",
    "TooManyRequestsException",
    "ValidationException",
}


def gate(
    commit: Callable[[], None], on_failure: Callable[[BaseException], None], page: Container[object]
) -> Middleware:
    """`page` has the handlers of the server's own page."""

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _check_sender(request, is_for_page=request.match_info.handler in page)
            try:
                response = await handler(request)
            finally:
                commit()  # even a refused call may have fired timers
        except ServiceError as refusal:
            response = _error_response(request, refusal)
        except (ConnectionError, web.RequestPayloadError):
            cut_short = ServiceError(400, "InvalidRequestContentException", "The body was cut short.")
            response = _error_response(request, cut_short)
        except Exception as error:
            on_failure(error)
            fault = ServiceError(500, "ServiceException", f"{type(error).__name__}: {error}")
            response = _error_response(request, fault)
        response.headers.setdefault("x-amzn-RequestId", str(uuid.uuid4()))
        response.headers.update(_NOT_FOR_OTHER_SITES)
        return response

    return middleware


def _check_sender(request: web.Request, *, is_for_page: bool) -> None:
    """No signature is checked, so another site must not get through, whether directly or by rebinding its name.

    The server's own page gets only its own routes.
    """
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if not _LOOPBACK.fullmatch(host):
        raise ServiceError(403, "AccessDeniedException", "The Host is foreign. Call 127.0.0.1 or localhost.")
    site = request.headers.get("Sec-Fetch-Site", "none")  # a page's images and links come with no Origin
    if is_for_page:
        if origin not in (None, f"http://{host}") or site not in ("none", "same-origin"):
            message = f"Requests from other sites are refused. Type http://{host}/ into the address bar."
            raise ServiceError(403, "AccessDeniedException", message)
    elif origin is not None or site != "none":
        raise ServiceError(403, "AccessDeniedException", "Requests from web pages are refused. Use an AWS SDK or CLI.")


def _error_response(request: web.Request, error: ServiceError) -> web.Response:
    body = {"__type": error.code}
    if "X-Amz-Target" in request.headers:  # Logs speaks another protocol than Lambda
        body["message"] = error.message
    else:
        body["Type"] = "User" if error.status < 500 else "Service"
        body["message" if error.code in _LOWER_CASE else "Message"] = error.message
    return web.json_response(body, status=error.status, headers={"x-amzn-ErrorType": error.code})
