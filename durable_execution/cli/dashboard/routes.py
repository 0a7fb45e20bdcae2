"""The page's files and calls, which `serve` adds to the Lambda API on the same port."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib.resources import files
from string import Template

from aiohttp import web
from aiohttp.typedefs import Handler

from ...local.records import Json
from ...local.serving.dispatcher import Dispatcher
from ...local.serving.functions import DEFAULT_MEMORY_MB
from ...local.serving.requests import read_object
from ...protocol.limits import ASYNC_PAYLOAD_BYTES
from ...protocol.qualifiers import function_name_of
from ...protocol.transport import ServiceError
from ..drawing.page import asset
from .chains import Chains
from .forms import Fields, FormError, Forms
from .timeline import Snapshot

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FORM_BYTES = 8 * ASYNC_PAYLOAD_BYTES
"""The largest input, with room for JSON's escapes."""


def page_routes(dispatcher: Dispatcher) -> list[web.RouteDef]:
    chains = Chains(dispatcher.service)
    forms, views = Forms(dispatcher, chains), _Views(dispatcher, chains)
    texts = {name: asset(name) for name in ("page.css", "page.js")}
    texts |= {name: _own(name) for name in ("site.css", "site.js", "calls.js", "list.js", "forms.js", "icon.svg")}
    actions = (forms.start, forms.answer, forms.reject, forms.send, forms.reply, forms.cancel)
    return [
        web.get("/", _file(Template(_own("site.html")).substitute(chart=asset("chart.html")), "text/html")),
        *(web.get(f"/page/{name}", _file(text, _TYPES[name.rpartition(".")[2]])) for name, text in texts.items()),
        web.get("/page/executions", views.executions),
        web.get("/page/execution", views.execution),
        *(web.post(f"/page/{action.__name__}", _form(action)) for action in actions),
    ]


class _Views:
    def __init__(self, dispatcher: Dispatcher, chains: Chains) -> None:
        self._functions, self._chains = dispatcher.catalog.functions, chains
        self._drawing = asyncio.Lock()

    async def executions(self, request: web.Request) -> web.Response:
        query = request.query
        number = int(text) if (text := query.get("page", "")[:9]).isdecimal() else 0
        targets = [
            f"{name}:{qualifier}"
            for name, function in self._functions.items()
            if function.execution_timeout is not None
            for qualifier in ("$LATEST", *function.aliases)
        ]
        page = self._chains.page(query.get("text", ""), query.get("state", ""), number)
        return web.json_response(page | {"functions": targets}, headers=_HEADERS)

    async def execution(self, request: web.Request) -> web.Response:
        """Gives 204 if the page has this version already."""
        chain = self._chains.find(request.query.get("arn", ""))
        if (snapshot := Snapshot(chain)).version == request.query.get("version"):
            return web.Response(status=204, headers=_HEADERS)
        function = self._functions.get(function_name_of(chain.origin))
        async with self._drawing:  # one at a time and off the loop, so that a long history does not hold up workers
            text = await asyncio.to_thread(snapshot.to_json, function.memory_mb if function else DEFAULT_MEMORY_MB)
        return web.json_response(text=text, headers=_HEADERS)


def _own(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _file(text: str, content_type: str) -> Handler:
    async def answer(request: web.Request) -> web.Response:
        return web.Response(text=text, content_type=content_type, headers=_HEADERS)

    return answer


def _form(action: Callable[[Fields], Awaitable[Json]]) -> Handler:
    async def answer(request: web.Request) -> web.Response:
        # Even a browser that sends no Origin lets no other site post this type.
        if request.content_type != "application/json":
            raise ServiceError(415, "UnsupportedMediaTypeException", "The page's calls take application/json.")
        try:
            reply = await action(Fields(await read_object(request, _FORM_BYTES)))
        except FormError as error:
            return web.json_response({"message": str(error), "field": error.field}, status=400, headers=_HEADERS)
        return web.json_response(reply, headers=_HEADERS)

    return answer
