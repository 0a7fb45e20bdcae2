"""Puts the server together, and runs it until it is told to stop."""

import asyncio
import errno
import os
import signal
import socket
import sqlite3
import traceback
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import Any

from aiohttp import web

from durable_execution.local.serving.catalog import Catalog
from durable_execution.local.serving.database import open_database
from durable_execution.local.serving.dispatcher import Dispatcher
from durable_execution.local.serving.functions import ConfigError, Function
from durable_execution.local.serving.gate import gate
from durable_execution.local.serving.lanes import Lanes
from durable_execution.local.serving.logs import Logs
from durable_execution.local.serving.routes import Routes
from durable_execution.local.serving.store import Store

_HOST = "127.0.0.1"
_BACKLOG = 1024


async def serve(
    functions: Mapping[str, Function],
    *,
    port: int,
    path: Path | None,
    max_workers: int,
    on_ready: Callable[[str], None],
    say: Callable[[str], None],
    left_out: Mapping[str, str] | None = None,
    page: Callable[[Dispatcher], list[web.RouteDef]] | None = None,
) -> None:
    """Returns on SIGINT or SIGTERM. `on_ready` gets the URL, and `say` each line for the terminal.

    `page` gives the routes of a web page, which are the only ones that a page may call.
    """
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    failures: list[sqlite3.Error] = []

    def on_failure(error: BaseException) -> None:
        if isinstance(error, sqlite3.Error):  # memory is now ahead of the file, so only a restart is safe
            failures.append(error)
            stop.set()
        else:
            for line in "".join(traceback.format_exception(error)).splitlines():
                say(line)

    def on_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        on_failure(context.get("exception") or RuntimeError(context["message"]))

    def on_log(function: str, request_id: str, line: str) -> None:
        say(f"[{function}] {line.expandtabs()}")
        try:
            logs.add(function, request_id, line)
            loop.call_soon(logs.flush)
        except sqlite3.Error as error:
            on_failure(error)

    loop.set_exception_handler(on_loop_error)
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)

    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(port))
        url = f"http://{_HOST}:{listener.getsockname()[1]}"
        db = stack.enter_context(closing(open_database(path)))
        logs = Logs(db, functions)
        catalog = Catalog(functions, left_out)
        dispatcher = Dispatcher(catalog, Store(db), Lanes(url, max_workers, on_log, on_failure), say)
        try:
            dispatcher.restore()
        except (sqlite3.Error, ValueError, LookupError, TypeError) as error:
            raise ConfigError(f"{path} is damaged ({error!r}). Restore a copy, or give another --db.") from None

        page_routes = page(dispatcher) if page else []
        app = web.Application(middlewares=[gate(dispatcher.commit, on_failure, {each.handler for each in page_routes})])
        app.add_routes([*page_routes, *Routes(dispatcher, logs).table()])
        runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        stack.push_async_callback(dispatcher.close)  # first, or workers would fail their executions for lack of us
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        loop.call_soon(dispatcher.commit)
        on_ready(url)
        await stop.wait()
    if failures:
        raise ConfigError(
            f"{path or 'The state'} cannot be written: {failures[0]}. Fix that and start again; "
            "every acknowledged change was saved."
        )


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_HOST, port), backlog=_BACKLOG)
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used: {os.strerror(error.errno or 0)}"
        raise ConfigError(f"Port {port} {reason}. Give another --port, or 0 for any free one.") from None
