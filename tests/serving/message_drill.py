"""Sender processes message one chain under `serve`, which is killed with SIGKILL as they go.

Exits with 1 unless the workflow received each message once, in its sender's order.
"""

import argparse
import multiprocessing
import os
import queue
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path

from botocore.exceptions import BotoCoreError

from durable_execution import InboxFullError
from durable_execution.client import DurableClient
from durable_execution.integrations.dynamodb import Directory
from tests.serving.harness import Server, environment

FOLDER = Path(__file__).with_name("chains")
ASK_EVERY = 10
STALL_SECONDS = 180
LOOPBACK = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def bodies_of(sender, args):
    count = len(range(sender, args.messages, args.senders))
    return [f"{sender}/{number}/{'?' * (number % ASK_EVERY == 0)}" for number in range(count)]


def send_all(bodies, arn, settings, reports, kills_are_over):
    """One sender. As the errors advise, it sends again with the same id when it cannot tell what happened."""
    import boto3
    from botocore.config import Config

    os.environ.clear()
    os.environ.update(settings)
    counts = Counter()
    # botocore's own retries would hide some lost replies from the SDK.
    with closing(boto3.client("lambda", config=Config(retries={"total_max_attempts": 1}))) as boto:
        boto.meta.events.register("before-call", lambda model, **_: counts.update([model.name]))
        boto.meta.events.register("after-call-error", lambda **_: counts.update(["unanswered"]))
        client = DurableClient(boto, directory=Directory(settings["TABLE"]) if "TABLE" in settings else None)
        for body in bodies:
            if body == bodies[-1]:
                kills_are_over.wait()  # so that every kill comes before the end
            while True:
                try:
                    reply = (client.ask if body.endswith("?") else client.send)(arn, body, id=body)
                    break
                except (TimeoutError, InboxFullError, BotoCoreError):
                    counts["repeated"] += 1
                    time.sleep(0.1)
            reports.put((body, reply, counts.copy()))
            counts.clear()


def faults_in(received, sent, replies):
    """`sent` has each sender's bodies, in order."""
    times, places = Counter(received), {body: place for place, body in enumerate(received)}
    expected = {body for bodies in sent for body in bodies}
    orders = [[places[body] for body in bodies if body in places] for bodies in sent]
    return {
        "lost": len(expected - times.keys()),
        "repeated": sum(times.values()) - len(times),
        "never sent": len(times.keys() - expected),
        "out of order": sum(a > b for order in orders for a, b in pairwise(order)),
        "wrong replies": sum(places.get(body) != reply for body, reply in replies.items()),
    }


def next_report(reports, senders):
    for _ in range(STALL_SECONDS):
        try:
            return reports.get(timeout=1)
        except queue.Empty:
            if any(sender.exitcode for sender in senders):
                raise SystemExit("A sender failed. Its traceback is above.") from None
    raise SystemExit(f"No message was delivered in {STALL_SECONDS} s.")


def deliver(server, arn, sent, settings, kill_at):
    """Returns the replies, and what the senders counted."""
    processes = multiprocessing.get_context("spawn")
    reports, kills_are_over = processes.Queue(), processes.Event()
    senders = [processes.Process(target=send_all, args=(each, arn, settings, reports, kills_are_over)) for each in sent]
    replies, counts = {}, Counter()
    with ExitStack() as stack:
        for sender in senders:
            sender.start()
            stack.callback(sender.join)
            stack.callback(sender.kill)
        for delivered in range(1, sum(map(len, sent)) + 1):
            if delivered > max(kill_at, default=0):
                kills_are_over.set()
            body, reply, counted = next_report(reports, senders)
            counts += counted
            if body.endswith("?"):
                replies[body] = reply
            if delivered in kill_at:
                killed = server.process
                server.restart()
                counts["kills"] += killed.returncode == -9
    return replies, counts


def drill(args):
    sent = [bodies_of(sender, args) for sender in range(args.senders)]
    kill_at = set(random.Random(args.seed).sample(range(1, args.messages - args.senders + 1), args.kills))
    with ExitStack() as stack:
        table_settings = {}
        if args.directory:
            from benchmarks.stub.table import start_table

            table = stack.enter_context(start_table())
            table_settings = {"TABLE": table.name, "AWS_ENDPOINT_URL_DYNAMODB": table.url}
        db = Path(stack.enter_context(tempfile.TemporaryDirectory()), "state.db")
        server = stack.enter_context(Server("collector:collect", cwd=FOLDER, db=db, env=table_settings))
        client = DurableClient(server.client())
        arn = client.start("collector", {"per_execution": args.messages // args.hand_overs}, name="drill")
        settings = environment({**LOOPBACK, **table_settings, "AWS_ENDPOINT_URL": server.url})
        replies, counts = deliver(server, arn, sent, settings, kill_at)
        client.send(arn, None, timeout=STALL_SECONDS)
        received = client.wait(arn, timeout=STALL_SECONDS)
        events = client.history(arn)
        executions = len(list(client.list("collector")))
        output = server.output()

    chain = sum(event["EventType"] == "ExecutionStarted" for event in events)
    cut_short = sum(bool(event.get("InvocationCompletedDetails", {}).get("Error")) for event in events)
    faults = faults_in(received, sent, replies) | {"executions outside the chain": executions - chain}
    print(output, end="", file=sys.stderr)
    print(f"Seed {args.seed}: {args.senders} senders sent {args.messages} messages, {len(replies)} of them asks.")
    print(f"The workflow received {len(received)}, through {chain - 1} hand-overs and {counts['kills']} kills.")
    print(f"Invocations cut short: {cut_short}. Calls unanswered: {counts['unanswered']}.", end=" ")
    print(f"Sends repeated: {counts['repeated']}. History reads: {counts['GetDurableExecutionHistory']}.")
    print(", ".join(f"{kind}: {count}" for kind, count in faults.items()))
    return int(any(faults.values()) or chain - 1 < args.hand_overs or counts["kills"] < args.kills)


def main(argv=None):
    parser = argparse.ArgumentParser(prog="message_drill", description=__doc__)
    for name, default in {"senders": 8, "messages": 2000, "hand-overs": 20, "kills": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="picks the messages to kill after")
    parser.add_argument("--directory", action="store_true", help="use a directory, with moto as its table")
    args = parser.parse_args(argv)
    if min(args.senders, args.hand_overs, args.kills + 1) < 1:
        parser.error("--senders and --hand-overs must be at least 1, and --kills at least 0")
    if args.messages < max(args.senders + args.kills, args.hand_overs):
        parser.error("--messages must be at least --hand-overs, and at least --senders and --kills together")
    return drill(args)


if __name__ == "__main__":
    sys.exit(main())
