"""Lets the page's forms run the code in `chains/`, as the client does, with no call over the network."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn, TypeVar

from ...local.api import READS, LocalApi
from ...local.serving.dispatcher import Dispatcher
from ...protocol.port import Wire

T = TypeVar("T")


class ServerPort:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._api, self._commit = LocalApi(dispatcher.service, time.time), dispatcher.commit

    async def call(self, method: str, parameters: Wire) -> Wire:
        reply = self._api.call(method, parameters, _no_start)
        if not method.startswith(READS):
            self._commit()  # the caller may go on to wait for what this sets going
        await asyncio.sleep(0)  # workers' checkpoints get their turn between the pages of a long history
        return reply

    async def run(self, blocking: Callable[[], T]) -> T:
        return await asyncio.to_thread(blocking)

    async def pause(self, seconds: float, longest: float) -> None:
        await asyncio.sleep(seconds)

    def monotonic(self) -> float:
        return time.monotonic()


def _no_start(*_: object) -> NoReturn:
    raise RuntimeError("The page starts executions through the dispatcher, which knows their functions' settings.")
