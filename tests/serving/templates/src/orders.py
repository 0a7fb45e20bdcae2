"""A workflow whose steps each report to the test, and go on only when it hangs up."""

import json
import os
import socket
import uuid

from durable_execution import durable_execution


def report(step, token, order, stage):
    run = {"order": order["id"], "stage": stage, "receipt": uuid.uuid4().hex, "pid": os.getpid()}
    with socket.create_connection(("127.0.0.1", order["port"])) as connection:
        connection.sendall(json.dumps(run).encode() + b"\n")
        connection.recv(1)
    return run["receipt"]


@durable_execution
async def handler(order, ctx):
    reserved = await ctx.step(report, order, 0, name="reserve")
    charged = await ctx.step(report, order, 1, name="charge")
    await ctx.wait(1)
    return [reserved, charged, await ctx.step(report, order, 2, name="ship")]
