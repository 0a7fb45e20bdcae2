"""A user's file. The tests copy it to app.py in a folder of their own."""

import asyncio
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

from durable_execution import CallbackRejectedError, CallbackTimeoutError, durable_execution


def charge(step, token):
    with Path("charges").open("a") as charges:
        charges.write("x")
    return "receipt"


def submit(callback_id, step, token):
    print("submitted")


@durable_execution
async def handler(order, ctx):
    receipt = await ctx.step(charge)
    await ctx.wait(30 * 86_400, name="returns")
    return {"order": order, "receipt": receipt}


@durable_execution
async def changed(order, ctx):
    receipt = await ctx.step(charge)
    await ctx.step(lambda step, token: "clear", name="fraud_check")
    await ctx.wait(30 * 86_400, name="returns")
    return {"order": order, "receipt": receipt}


@durable_execution
async def echo(event, ctx):
    return event


@durable_execution
async def declined(event, ctx):
    raise ValueError(event)


@durable_execution
async def noisy(event, ctx):
    def shout(step, token):
        print("by print")
        os.write(1, b"by descriptor\n")
        subprocess.run([sys.executable, "-S", "-c", "print('by a child')"], check=True)

    logging.basicConfig(stream=sys.__stdout__)
    logging.warning("by logging")
    ctx.logger.info("by ctx.logger")
    await ctx.step(shout)
    return "done"


@durable_execution
async def named(text, ctx):
    return await ctx.step(lambda step, token: text, name=text)


async def approval(ctx, name, timeout):
    try:
        return await ctx.wait_for_callback(submit, name=name, timeout=timeout)
    except CallbackRejectedError as error:
        return f"rejected: {error}"
    except CallbackTimeoutError:
        return "timed out"


@durable_execution
async def approvals(names, ctx):
    return [await approval(ctx, name, 3600) for name in names]


@durable_execution
async def patient(event, ctx):
    return await approval(ctx, "boss", None)


@durable_execution
async def race(event, ctx):
    tasks = [asyncio.create_task(approval(ctx, name, 1)) for name in ("first", "second")]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    return done.pop().result()


@durable_execution
async def busy(event, ctx):
    ctx.step(lambda step, token: time.sleep(3600), name="endless")
    return await approval(ctx, "boss", None)


@durable_execution
async def shipping(event, ctx):
    try:
        return await ctx.invoke("carrier:live", event)
    except Exception:
        await ctx.step(charge)


def label(event, context):
    return f"label for {event}"
