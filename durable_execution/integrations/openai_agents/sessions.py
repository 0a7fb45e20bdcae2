"""Each read or write of a session is a step named `session.METHOD`, whose payload is the method's result."""

import inspect
from collections import deque
from typing import Any

from agents import OpenAIConversationsSession, Session, SQLiteSession

from ...errors import SerializationError
from ...retry import HttpRetry
from .run import NotDurableError, Run

_FIX = "Use a session in a database, or pass result.to_input_list() as the next run's input."


class StepSession:
    def __init__(self, inner: Session, run: Run) -> None:
        if isinstance(inner, SQLiteSession) and str(inner.db_path) in (":memory:", ""):
            raise NotDurableError(f"A session in memory is empty again in the next invocation. {_FIX}")
        if isinstance(inner, OpenAIConversationsSession) and inner._session_id is None:
            raise NotDurableError(
                "An OpenAIConversationsSession with no conversation_id would begin another conversation in each "
                "invocation. Create the conversation in a step, and pass its id."
            )
        if hasattr(inner, "run_compaction"):
            raise NotDurableError(f"A compacting session keeps state in memory, which a replay would lose. {_FIX}")
        self._inner, self._run = inner, run
        self.session_id, self.session_settings = inner.session_id, getattr(inner, "session_settings", None)

    async def get_items(self, limit: int | None = None, *, wrapper: Any = None) -> Any:
        return await self._call("get_items", wrapper, **({} if limit is None else {"limit": limit}))

    async def add_items(self, items: list[Any], *, wrapper: Any = None) -> None:
        await self._call("add_items", wrapper, items)

    async def pop_item(self, *, wrapper: Any = None) -> Any:
        return await self._call("pop_item", wrapper)

    async def clear_session(self, *, wrapper: Any = None) -> None:
        await self._call("clear_session", wrapper)

    async def _call(self, name: str, wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        method = getattr(self._inner, name)
        if wrapper is not None and "wrapper" in inspect.signature(method).parameters:
            kwargs["wrapper"] = wrapper

        async def work() -> Any:
            held = self._items_in_memory()
            result = await method(*args, **kwargs)
            if self._items_in_memory() > held and name == "add_items":
                kind = type(self._inner).__name__
                raise SerializationError(f"The {kind} keeps its items in memory, where a replay loses them. {_FIX}")
            return result

        return await self._run.step(f"session.{name}", "session", work, {"retry": HttpRetry()})

    def _items_in_memory(self) -> int:
        lists = [each for each in getattr(self._inner, "__dict__", {}).values() if isinstance(each, list | deque)]
        return sum(isinstance(item, dict) for each in lists for item in each)
