"""The cases. Each is a spec for drive.py, plus `handler`, `replay` (resume a history) and `models` (use pydantic)."""

from typing import Any

Spec = dict[str, Any]

LATENCY_MS = 10
SLEEP_S = 0.05


def case(handler: str, event: dict[str, Any], latency_ms: int = LATENCY_MS, **spec: object) -> Spec:
    warm = {**event, "n": 1, "sleeps_s": [0], "items": 1}
    return {"handler": handler, "input": event, "latency_ms": latency_ms, "warm": warm, **spec}


def fanout(n: int, concurrency: int | None, **spec: Any) -> Spec:
    return case("fanout", {"n": n, "sleep_s": SLEEP_S, "concurrency": concurrency}, **spec)


def replay(n: int, **spec: Any) -> Spec:
    return case("steps_then_wait", {"n": n, "wait_s": 60}, replay=True, **spec)


def faulty(kind: str, **when: int) -> list[dict[str, object]]:
    return [{"kind": kind, **when}]


def warm(handler: str, event: dict[str, Any]) -> Spec:
    # Growth is counted after the first tenth, which leaves 1,000 executions.
    return case(handler, event, 0, repeat=1112, count_tasks=True)


SPEED: dict[str, Spec] = {
    "cold": {"handler": "seq", "input": {"n": 1}, "latency_ms": LATENCY_MS},
    "cold-models": {"handler": "seq", "input": {"n": 1}, "latency_ms": LATENCY_MS, "models": True},
    "seq-200-0ms": case("seq", {"n": 200}, 0),
    "seq-200-10ms": case("seq", {"n": 200}),
    "fanout-1000-c100": fanout(1000, 100),
    "fanout-1000-all": fanout(1000, None),
    "bulk-2000-c100": case("bulk", {"n": 2000, "sleep_s": SLEEP_S, "concurrency": 100}),
    "replay-300": replay(300),
    "replay-3000": replay(3000),
    "replay-3000-models": replay(3000, models=True),
    "suspend-step-wait": case("steps_then_wait", {"n": 1, "wait_s": 60}),
    "suspend-2-waits": case("parallel_waits", {"n": 2, "wait_s": 60}),
    "cancel": case("cancel", {"sleeps_s": [SLEEP_S, 5, 5]}, stops=3),
    "local-5-wait-real": case("steps_then_wait", {"n": 5, "wait_s": 1}, local={"skip_time": False}),
    "local-5-wait-skip": case("steps_then_wait", {"n": 5, "wait_s": 1}, local={"skip_time": True}),
    "local-200": case("seq", {"n": 200}, local={"skip_time": True}),
}
STRESS = {
    "big-seq-2000": case("seq", {"n": 2000}, 0),
    "big-fanout-10000-c100": fanout(10000, 100),
    "big-fanout-10000-all": fanout(10000, None),
    "big-replay-30000": replay(30000),
    "big-local-2000": case("seq", {"n": 2000}, local={"skip_time": True}),
    "fault-none": case("seq", {"n": 50}),
    "fault-delayed-ack": case("seq", {"n": 50}, delayed_ack=True),
    "fault-429-every-10": case("seq", {"n": 50}, faults=faulty("throttle", every=10)),
    "fault-500-every-10": case("seq", {"n": 50}, faults=faulty("500", every=10)),
    "fault-500-six-in-a-row": case("seq", {"n": 50}, faults=faulty("500", at=20, count=6)),
    "fault-lost-reply": case("seq", {"n": 50}, faults=faulty("lost", at=20)),
    "fault-stale-token": case("seq", {"n": 50}, faults=faulty("stale", at=20)),
    "fault-map-429-every-5": fanout(200, 20, faults=faulty("throttle", every=5)),
    "fault-map-500-six-in-a-row": fanout(200, 20, faults=faulty("500", at=8, count=6)),
    "warm-200-seq": case("seq", {"n": 5}, 0, repeat=200),
    "warm-200-map": case("fanout", {"n": 20, "sleep_s": 0, "concurrency": None}, 0, repeat=200),
    "warm-200-suspend": case("parallel_waits", {"n": 2, "wait_s": 60}, 0, repeat=200),
}
WARM = {
    "warm-1000-seq": warm("seq", {"n": 5}),
    "warm-1000-map": warm("fanout", {"n": 20, "sleep_s": 0, "concurrency": None}),
    "warm-1000-suspend": warm("parallel_waits", {"n": 2, "wait_s": 60}),
    "warm-1000-cancel": warm("cancel", {"sleeps_s": [0.002, 5, 5]}),
    "warm-1000-blocking": warm("blocking", {"n": 1}),
}
MANY_ITEMS = {f"items-{items}": case("many_items", {"items": items}) for items in (100_000, 1_000_000)}
# Each large case, and the case of a tenth its size.
TENFOLD = {
    "big-replay-30000": "replay-3000",
    "big-fanout-10000-c100": "fanout-1000-c100",
    "big-local-2000": "local-200",
}
CASES = SPEED | STRESS | WARM | MANY_ITEMS
