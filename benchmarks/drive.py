"""Plays Lambda for one handler against the stub, and prints one JSON line. Stdlib only, Linux.

  PYTHON drive.py WORKLOAD_FILE HANDLER '{"port": 8000, "input": {"n": 5}}'

The JSON spec may hold: input, latency_ms, page, faults, clone, delayed_ack (for the stub's create);
  port             the stub's port
  warm             input for one unmeasured execution first
  repeat           executions to run in this process (the last one is reported)
  count_tasks      with repeat, also report the growth in asyncio tasks
  max_invocations  stop after this many, finished or not
  stops            after the run, wait up to 6 s for this many entries in the module's STOPS
  local            {"skip_time": bool}: use the module's run_local instead of the stub
"""

# Import nothing more here: a cold start must pay for its own modules, `typing` among them.
import json
import os
import socket
import sys
import threading
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Json = dict[str, Any]

MAX_THREADS = 1400
peak_threads = 1


def control(port: int, name: str, **args: object) -> bytes:
    """Returns the raw reply. A bare socket, so that cold starts still pay for their own HTTP imports."""
    body = json.dumps(args).encode()
    with socket.socket() as sock:
        sock.connect(("127.0.0.1", port))
        sock.sendall(b"POST /control/%s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (name.encode(), len(body), body))
        sock.shutdown(socket.SHUT_WR)
        head, _, reply = sock.makefile("rb").read().partition(b"\r\n\r\n")
    if not head.startswith(b"HTTP/1.1 200"):
        raise RuntimeError(f"stub refused {name}: {reply!r}")
    return reply


def memory_mb(field: str, pid: int | str = "self") -> float:
    with open(f"/proc/{pid}/status") as status:
        return next((int(line.split()[1]) / 1024 for line in status if line.startswith(field)), 0)


def watch_threads() -> None:
    """Counts threads as they start: exact, with no sampler competing for the GIL."""
    start = threading.Thread.start

    def counted_start(self: threading.Thread) -> None:
        global peak_threads
        peak_threads = max(peak_threads, threading.active_count() + 1)
        if peak_threads > MAX_THREADS:
            print(json.dumps({"status": f"stopped at {MAX_THREADS} threads"}), flush=True)
            os._exit(1)
        start(self)

    threading.Thread.start = counted_start  # type: ignore[method-assign]


class LambdaContext:
    function_name, function_version, memory_limit_in_mb = "bench", "$LATEST", "1024"
    invoked_function_arn = "arn:aws:lambda:us-east-1:123456789012:function:bench:$LATEST"
    log_group_name = log_stream_name = "bench"
    identity = client_context = tenant_id = None

    def __init__(self) -> None:
        self.aws_request_id, self.deadline = os.urandom(16).hex(), time.monotonic() + 900

    def get_remaining_time_in_millis(self) -> int:
        return int((self.deadline - time.monotonic()) * 1000)


def timed(function: "Callable[..., Any]", *args: object) -> "tuple[Any, float, float]":
    """Returns the value, the wall milliseconds, and the CPU milliseconds of all threads."""
    wall, cpu = time.monotonic(), time.process_time()
    value = function(*args)
    return value, (time.monotonic() - wall) * 1000, (time.process_time() - cpu) * 1000


def invoke(handler: "Any", event: bytes) -> "Any":
    try:
        return json.loads(json.dumps(handler(json.loads(event), LambdaContext())))
    except Exception as error:  # Lambda invokes again after an unhandled error
        return {"Status": "RAISED", "Error": repr(error)}


def execute(handler: object, port: int, spec: "Json") -> "Json":
    options = {k: spec[k] for k in ("input", "latency_ms", "page", "faults", "clone", "delayed_ack") if k in spec}
    arn = json.loads(control(port, "create", **options))["arn"]
    walls, cpus, errors = [], [], []
    for _ in range(spec.get("max_invocations", 20)):
        event = control(port, "event", arn=arn)
        output, wall, cpu = timed(invoke, handler, event)
        walls.append(wall)
        cpus.append(cpu)
        if output.get("Error"):
            errors.append(str(output["Error"])[:300])
        if output["Status"] == "PENDING":
            control(port, "advance", arn=arn)
        elif output["Status"] != "RAISED":
            break
    return {
        "arn": arn,
        "status": output["Status"],
        "result": json.loads(output.get("Result") or "null"),
        "errors": errors,
        "invocations": len(walls),
        "billed_ms": sum(walls),
        "cpu_ms": sum(cpus),
        "first_ms": walls[0],
        "first_cpu_ms": cpus[0],
        "checkpoints": 0,
        "updates": 0,
        "bytes_sent": 0,
        **json.loads(control(port, "stats", arn=arn)),
    }


def execute_locally(module: "Any", handler: object, spec: "Json") -> "Json":
    result, wall, cpu = timed(module.run_local, handler, spec["input"], spec["local"]["skip_time"])
    return {"status": "SUCCEEDED", "result": result, "billed_ms": wall, "cpu_ms": cpu}


def load(path: str) -> object:
    module = sys.modules["workload"] = type(sys)("workload")
    module.__file__ = path
    with open(path) as source:
        exec(compile(source.read(), path, "exec"), vars(module))
    return module


def live_tasks() -> int:
    """Counts through the collector, as asyncio.all_tasks() cannot see into a closed loop."""
    import asyncio
    import gc

    time.sleep(0.05)  # a thread that has just handed over its result is still ending
    gc.collect()
    return sum(issubclass(type(thing), asyncio.Task) for thing in gc.get_objects())


def usage(spec: "Json") -> dict[str, float]:
    return {
        **({"task_growth": live_tasks()} if spec.get("count_tasks") else {}),
        "rss_growth_mb": memory_mb("VmRSS"),
        "thread_growth": threading.active_count(),
        "fd_growth": len(os.listdir("/proc/self/fd")),
    }


def measure(path: str, name: str, spec: "Json") -> "Json":
    global peak_threads
    watch_threads()
    module, import_ms, import_cpu_ms = timed(load, path)
    handler, stops, port = getattr(module, name), getattr(module, "STOPS", []), spec["port"]

    def run(spec: "Json") -> "Json":
        return execute_locally(module, handler, spec) if "local" in spec else execute(handler, port, spec)

    if "warm" in spec:
        run({"input": spec["warm"], **({"local": {"skip_time": True}} if "local" in spec else {})})
    peak_threads, repeat, before, outcomes = threading.active_count(), spec.get("repeat", 1), {}, set()
    for turn in range(repeat):
        stops.clear()
        began = time.monotonic()
        report = run(spec)
        outcomes.add(json.dumps([report["status"], report["result"]]))
        if repeat > 1 and turn == repeat // 10:  # the first tenth is warm-up
            before = usage(spec)
    report.update(import_ms=import_ms, import_cpu_ms=import_cpu_ms, process_cpu_ms=time.process_time() * 1000)
    report.update(rss_mb=memory_mb("VmHWM"), threads=peak_threads, outcomes=len(outcomes))
    if before:
        report.update({key: after - before[key] for key, after in usage(spec).items()})
    if "stops" in spec:
        deadline = time.monotonic() + 6
        while len(stops) < spec["stops"] and time.monotonic() < deadline:
            time.sleep(0.01)
        report["last_stop_ms"] = (max(stops) - began) * 1000 if len(stops) >= spec["stops"] else float("inf")
    return report


if __name__ == "__main__":
    # For the workloads' shared models. Last on the path, so that the installed SDK is the one measured.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    print(json.dumps(measure(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))), flush=True)
