"""Keeps an MCP server connected for as long as any step uses it. No connection could outlast the invocation."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agents.mcp import MCPServer

_open: dict[int, "_Connection"] = {}


class _Connection:
    """Has a task of its own, since anyio wants a connection closed by the task that opened it."""

    def __init__(self, server: MCPServer) -> None:
        self.users = 0
        self.ready = asyncio.Event()
        self.unwanted = asyncio.Event()
        self.task = asyncio.create_task(self._hold(server))
        self.task.add_done_callback(lambda _: self._forget(server))

    async def _hold(self, server: MCPServer) -> None:
        try:
            await server.connect()  # type: ignore[no-untyped-call]
            self.ready.set()
            await self.unwanted.wait()
        finally:
            await server.cleanup()  # type: ignore[no-untyped-call]

    def _forget(self, server: MCPServer) -> None:
        del _open[id(server)]
        self.ready.set()


def is_open_elsewhere(server: MCPServer) -> bool:
    return id(server) not in _open and getattr(server, "session", None) is not None


@asynccontextmanager
async def connected(server: MCPServer) -> AsyncIterator[None]:
    while (connection := _open.get(id(server))) is not None and connection.unwanted.is_set():
        await asyncio.wait([connection.task])
    if connection is None:
        connection = _open[id(server)] = _Connection(server)
    connection.users += 1
    try:
        await connection.ready.wait()
        if connection.task.done():
            raise ConnectionError("The MCP server could not be connected.") from _error_of(connection.task)
        yield
    finally:
        connection.users -= 1
        if not connection.users:
            connection.unwanted.set()
            if not connection.ready.is_set():
                connection.task.cancel()
            await asyncio.wait([connection.task])
            _error_of(connection.task)  # a failure to close must not lose a call that was made


def _error_of(task: asyncio.Task[None]) -> BaseException | None:
    return None if task.cancelled() else task.exception()
