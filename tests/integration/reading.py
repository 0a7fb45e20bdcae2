"""What the tests read from an execution."""

import asyncio


def events(execution, event_type):
    """The details of each event of that type."""
    return [event[f"{event_type}Details"] for event in execution.history if event["EventType"] == event_type]


def states(execution, kind):
    """The name, status and finished attempts of each operation of that type."""
    return [(each.name, each.status, each.attempts) for each in execution.operations if each.type == kind]


def failure(execution):
    assert execution.status == "FAILED"
    return execution.error.type, execution.error.message


async def messages(execution, until):
    return [line["message"] for line in await execution.logs(until=until)]


async def reaches(execution, event_type):
    """`start` gives up waiting for a slow cold start."""
    async with asyncio.timeout(120):
        while not events(execution, event_type):
            assert execution.status == "RUNNING"
            await execution.advance(0.2)
