"""Keeps executions and queued events in the database."""

import sqlite3
from collections.abc import Iterable, Iterator

from durable_execution.local.execution import Execution
from durable_execution.local.serving import formats
from durable_execution.local.serving.formats import Queued


class Store:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._saved_events: dict[str, int] = {}
        self._behind = False

    def executions(self) -> Iterator[Execution]:
        """Oldest first."""
        for arn, text in self._db.execute("SELECT arn, json FROM executions ORDER BY position").fetchall():
            execution = formats.load_execution(
                text,
                self._column("SELECT json FROM operations WHERE arn = ? ORDER BY position", arn),
                self._column("SELECT json FROM events WHERE arn = ? ORDER BY number", arn),
            )
            self._saved_events[arn] = len(execution.events)
            yield execution

    def save(self, executions: Iterable[Execution]) -> None:
        """Writes what is new in each, in one transaction: a child's end is never saved without its parent's news."""
        if self._behind:  # nothing that rests on the lost change may be acknowledged
            raise sqlite3.OperationalError("an earlier change could not be saved")
        self._behind = True
        with self._db:
            for execution in executions:
                if execution.status == "DELETING":
                    self._delete(execution.arn)
                else:
                    self._write(execution)
        self._behind = False

    def queue(self) -> list[Queued]:
        return [formats.load_queued(text) for text in self._column("SELECT json FROM queue ORDER BY position")]

    def enqueue(self, queued: Queued) -> None:
        with self._db:
            self._db.execute(
                "REPLACE INTO queue (request_id, json) VALUES (?, ?)", (queued.request_id, formats.dump_queued(queued))
            )

    def dequeue(self, queued: Queued) -> None:
        with self._db:
            self._db.execute("DELETE FROM queue WHERE request_id = ?", (queued.request_id,))

    def _write(self, execution: Execution) -> None:
        arn, saved = execution.arn, self._saved_events.get(execution.arn, 0)
        self._db.execute(
            "INSERT INTO executions (arn, json) VALUES (?, ?) ON CONFLICT (arn) DO UPDATE SET json = excluded.json",
            (arn, formats.dump_execution(execution)),
        )
        self._db.executemany(
            "INSERT INTO operations (arn, id, json) VALUES (?, ?, ?) "
            "ON CONFLICT (arn, id) DO UPDATE SET json = excluded.json",
            ((arn, id, formats.dump_operation(execution, id)) for id in execution.unsaved),
        )
        self._db.executemany(
            "INSERT INTO events VALUES (?, ?, ?)",
            ((arn, n, formats.dump_event(event)) for n, event in enumerate(execution.events[saved:], saved + 1)),
        )
        execution.unsaved.clear()
        self._saved_events[arn] = len(execution.events)

    def _delete(self, arn: str) -> None:
        for table in ("executions", "operations", "events"):
            self._db.execute(f"DELETE FROM {table} WHERE arn = ?", (arn,))
        self._saved_events.pop(arn, None)

    def _column(self, query: str, *parameters: str) -> list[str]:
        return [value for (value,) in self._db.execute(query, parameters)]
