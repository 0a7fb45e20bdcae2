"""One execution's state in the stub, with the faults that it was asked to inject."""

import copy
import json
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]

ARN = "arn:aws:lambda:us-east-1:123456789012:function:bench:$LATEST/durable-execution"
ACTIONS = {
    "STEP": {"START", "SUCCEED", "FAIL", "RETRY"},
    "WAIT": {"START", "CANCEL"},
    "CONTEXT": {"START", "SUCCEED", "FAIL"},
    "EXECUTION": {"SUCCEED", "FAIL"},
}
FINAL = {"SUCCEED": "SUCCEEDED", "FAIL": "FAILED", "CANCEL": "CANCELLED"}
INVALID = "InvalidParameterValueException"
FAULTS = {
    "throttle": (429, "TooManyRequestsException", "Rate exceeded"),
    "500": (500, "ServiceException", "Injected failure"),
    "lost": (500, "ServiceException", "Injected failure after applying the call"),
    "stale": (400, INVALID, "Invalid checkpoint token"),
}


class Refused(Exception):
    """args: HTTP status, error type, message."""


def in_millis(fields: Json) -> Json:
    """The API sends timestamps in seconds; invocation events send them in milliseconds."""
    return {
        k: in_millis(v) if isinstance(v, dict) else int(v * 1000) if k.endswith("Timestamp") else v
        for k, v in fields.items()
    }


class Execution:
    def __init__(
        self,
        input: object = None,
        latency_ms: float = 0,
        page: int = 1000,
        faults: Sequence[Json] = (),
        clone: str | None = None,
        delayed_ack: bool = False,
    ) -> None:
        self.latency, self.page, self.faults, self.delayed_ack = latency_ms / 1000, page, faults, delayed_ack
        self.stats: Counter[str] = Counter()
        self.token: str | None = None
        self.last: tuple[object, Json] = (None, {})
        self.id = str(uuid.uuid4())
        self.ops: dict[str, Json] = {}
        self.timers: dict[str, float] = {}
        self.unseen: dict[str, None] = {}  # an ordered set of ids
        if clone:
            source = EXECUTIONS[clone]
            self.id = source.id
            self.ops, self.timers, self.unseen = copy.deepcopy((source.ops, source.timers, source.unseen))
        else:
            self.ops = {
                self.id: {
                    "Id": self.id,
                    "Type": "EXECUTION",
                    "Status": "STARTED",
                    "StartTimestamp": time.time(),
                    "ExecutionDetails": {"InputPayload": json.dumps(input)},
                }
            }
        self.arn = f"{ARN}/run-{len(EXECUTIONS)}/{self.id}"

    def rotate(self) -> str:
        self.token = uuid.uuid4().hex
        return self.token

    def check(self, token: str | None) -> None:
        if token is None or token != self.token:
            self.stats["stale_tokens"] += 1
            raise Refused(*FAULTS["stale"])

    def fault(self) -> str | None:
        self.stats["calls"] += 1
        n = self.stats["calls"]
        for f in self.faults:
            if n % f["every"] == 0 if "every" in f else f["at"] <= n < f["at"] + f.get("count", 1):
                self.stats["faults"] += 1
                return str(f["kind"])
        return None

    def finish(self, op: Json, status: str) -> None:
        op.update(Status=status, EndTimestamp=time.time())
        self.timers.pop(op["Id"], None)
        self.unseen[op["Id"]] = None

    def fire_timers(self) -> int:
        now = time.time()
        due = sorted((at, id_) for id_, at in self.timers.items() if at <= now)
        for _, id_ in due:
            op = self.ops[id_]
            if op["Type"] == "STEP":
                op["Status"], self.unseen[id_] = "READY", None
                del self.timers[id_], op["StepDetails"]["NextAttemptTimestamp"]
            else:
                self.finish(op, "SUCCEEDED")
        return len(due)

    def validate(self, updates: list[Json]) -> None:
        """Checks the whole batch first, so that a refused batch changes nothing."""
        closed: dict[str, bool] = {}
        for u in updates:
            id_, action, parent = u["Id"], u["Action"], u.get("ParentId")
            problem = None
            if action not in ACTIONS.get(u["Type"], ()):
                problem = "unsupported action"
            elif closed.get(id_) or "EndTimestamp" in self.ops.get(id_, ()):
                problem = "already finished"
            elif parent and parent not in self.ops and parent not in closed:
                problem = "unknown parent"
            elif action == "CANCEL" and id_ not in self.ops and id_ not in closed:
                problem = "never started"
            if problem:
                self.stats["bad_updates"] += 1
                raise Refused(400, INVALID, f"{u['Type']} {action} {id_}: {problem}")
            closed[id_] = action in FINAL

    def apply(self, u: Json) -> None:
        kind, action, now = u["Type"], u["Action"], time.time()
        id_ = self.id if kind == "EXECUTION" else u["Id"]
        if id_ not in self.ops:
            self.ops[id_] = {k: u[k] for k in ("Id", "ParentId", "Name", "Type", "SubType") if k in u}
            self.ops[id_]["StartTimestamp"] = now
        op, self.unseen[id_] = self.ops[id_], None
        op["Status"] = "STARTED"
        outcome = {to: u[k] for k, to in (("Payload", "Result"), ("Error", "Error")) if k in u}
        if kind == "STEP":
            details = op.setdefault("StepDetails", {"Attempt": 0})
            if action != "START":
                details = op["StepDetails"] = {"Attempt": details["Attempt"] + 1, **outcome}
            if action == "RETRY":
                delay = u.get("StepOptions", {}).get("NextAttemptDelaySeconds", 1)
                op["Status"] = "PENDING"
                details["NextAttemptTimestamp"] = self.timers[id_] = now + delay
        elif kind == "CONTEXT" and action != "START":
            op["ContextDetails"] = {**outcome, **u.get("ContextOptions", {})}
        elif kind == "WAIT" and action == "START":
            self.timers[id_] = now + u.get("WaitOptions", {}).get("WaitSeconds", 1)
            op["WaitDetails"] = {"ScheduledEndTimestamp": self.timers[id_]}
        if action in FINAL:
            self.finish(op, FINAL[action])

    def checkpoint(self, body: Json) -> Json:
        key = (body.get("ClientToken"), body.get("CheckpointToken"))
        if key[0] and key == self.last[0]:  # an idempotent retry
            return self.last[1]
        self.check(key[1])
        updates = body.get("Updates", [])
        self.validate(updates)
        for update in updates:
            self.apply(update)
        self.fire_timers()
        self.stats.update(checkpoints=1, updates=len(updates))
        reply: Json = {"NewExecutionState": {"Operations": [self.ops[id_] for id_ in self.unseen]}}
        self.unseen, self.token = {}, None
        if self.ops[self.id]["Status"] == "STARTED":
            reply["CheckpointToken"] = self.rotate()
        self.last = (key, reply)
        return reply

    def slice(self, start: int, size: int) -> Json:
        page: Json = {"Operations": list(self.ops.values())[start : start + size]}
        if start + size < len(self.ops):
            page["NextMarker"] = str(start + size)
        return page

    def state(self, query: Json) -> Json:
        self.check(query.get("CheckpointToken"))
        self.stats["state_calls"] += 1
        return self.slice(int(query.get("Marker", 0)), min(int(query.get("MaxItems", 0)) or 100, self.page))

    def event(self) -> Json:
        self.fire_timers()
        state, updated = self.slice(0, self.page), list(self.unseen)
        state["Operations"] = [in_millis(op) for op in state["Operations"]]
        self.unseen, self.last = {}, (None, {})
        return {
            "DurableExecutionArn": self.arn,
            "CheckpointToken": self.rotate(),
            "InitialExecutionState": state,
            "UpdatedOperationIds": updated,
        }

    def advance(self) -> Json:
        if self.timers:  # timers within half a second of the earliest fire with it
            jump = max(0, min(self.timers.values()) - time.time()) + 0.5
            self.timers = {id_: at - jump for id_, at in self.timers.items()}
        return {"woke": self.fire_timers()}

    def report(self) -> Json:
        return {**self.stats, **Counter(f"{op['Type']}.{op['Status']}" for op in self.ops.values())}


EXECUTIONS: dict[str, Execution] = {}
