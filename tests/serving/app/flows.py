import asyncio
import os

from durable_execution import InvokeError, durable_execution


async def until_exists(step, token, path):
    while not os.path.exists(path):
        await asyncio.sleep(0.01)


@durable_execution
async def handler(event, ctx):
    """Invokes a function, beside a step that keeps the worker busy if `busy_until` names a file."""
    try:
        calls = [ctx.invoke(event["function"], event.get("payload"), tenant_id=event.get("tenant"))]
        if "busy_until" in event:
            calls.append(ctx.step(until_exists, event["busy_until"]))
        return (await asyncio.gather(*calls))[0]
    except InvokeError as error:
        return f"failed: {error}"
