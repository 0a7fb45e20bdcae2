import itertools
from collections import Counter

import pytest

from durable_execution.chains import cancelling, sending
from durable_execution.operations.office import ending, mailbox
from durable_execution.protocol.transport import ServiceError

from .simulation import sweep
from .trial import Breach


async def test_no_schedule_breaks_a_rule():
    total, problems = Counter(), []
    for seed in range(12):
        counts, found = await sweep(seed, every=0 if seed else 7)
        total.update(counts)
        problems += found

    assert problems == []
    met = ("hand-overs", "messages handed over", "cancels", "lost reply", "stale read", "crash at checkpoint")
    assert all(total[what] for what in met), total


async def no_seal(*_):
    pass


async def move_on_when_unsure(sender, callback_id):
    try:
        await sender._reader.port.call(
            "send_durable_execution_callback_success", {"CallbackId": callback_id, "Result": sender._text.encode()}
        )
    except ServiceError as error:
        return error.status == 429
    return True


async def cancel_nothing(*_):
    return True


_numbers = itertools.count()
BROKEN = {
    "no seal": (ending, "seal", no_seal, {Breach.LOST, Breach.CANCEL, Breach.HANG}),
    "repeats are kept": (mailbox, "id_digest", lambda _: str(next(_numbers)), {Breach.REPEATED}),
    "a refusal counts as delivery": (sending._Sending, "_offer", move_on_when_unsure, {Breach.LOST, Breach.HANG}),
    "a cancel is dropped": (cancelling, "cancel", cancel_nothing, {Breach.CANCEL}),
}


@pytest.mark.parametrize("rule", BROKEN)
async def test_the_simulation_notices_a_broken_rule(monkeypatch, rule):
    *change, breaches = BROKEN[rule]
    monkeypatch.setattr(*change)

    for seed in range(200):
        if problems := (await sweep(seed, every=0))[1]:
            break

    assert {breach for _, breach, _ in problems} & breaches, problems
