import asyncio
import uuid
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Generic, Literal, TypeVar

import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from durable_execution import (
    CancellationTokenSource,
    InboxClosedError,
    InboxFullError,
    MessageRefusedError,
    NoReplyError,
    OperationCanceledError,
    SerializationError,
    durable_execution,
)
from durable_execution.testing import LocalRunner, WorkflowStuckError, explore, replay

from .support import Add, Calls, Leave, counter, log_lines, notes, once_at, open_slots

DAY = timedelta(days=1)
SEAL = "send_durable_execution_callback_failure"


def collector(kind=None, *, count, after=0):
    @durable_execution
    async def handler(event, ctx):
        inbox = ctx.inbox() if kind is None else ctx.inbox(kind)
        if after:
            await ctx.wait(after)
        return [repr((await inbox.receive()).body) for _ in range(count)]

    return handler


async def test_messages_are_typed_and_answered_in_order():
    execution = await LocalRunner(counter(), strict=True).start(0)

    assert [await execution.ask(Add(amount)) for amount in (1, 2, 3)] == [1, 3, 6]
    assert await execution.ask({"amount": 4}, result_type=Decimal) == Decimal(10)
    await execution.send(Leave())

    assert (execution.status, execution.result) == ("SUCCEEDED", 10)


async def test_a_message_costs_one_operation_and_a_reply_another():
    @durable_execution
    async def handler(event, ctx):
        async for message in ctx.inbox(bool):
            if message.body:
                message.reply("yes")

    execution = await LocalRunner(handler).start()
    counts = [len(execution.operations)]
    for wants_reply in (False, True):
        for _ in range(20):
            await execution.send(wants_reply)
        counts.append(len(execution.operations))

    assert counts == [8, 28, 68]


async def test_messages_wait_while_the_workflow_is_busy_elsewhere():
    execution = await LocalRunner(collector(count=30, after=DAY)).start()
    for number in range(30):
        await execution.send(number)

    assert (await execution.wait()).result == [str(number) for number in range(30)]


async def test_messages_arrive_while_a_step_keeps_the_invocation_open():
    @durable_execution
    async def handler(event, ctx):
        inbox = ctx.inbox(int)
        working = asyncio.create_task(ctx.step(lambda step, token: asyncio.sleep(600)))
        got = [(await inbox.receive()).body for _ in range(20)]
        return got, working.done()

    execution = await LocalRunner(handler).start()
    for number in range(20):
        await execution.send(number)

    assert ((await execution.wait()).result, execution.invocations) == ([list(range(20)), False], 1)


async def test_a_repeated_id_is_dropped_and_gets_the_first_reply():
    execution = await LocalRunner(counter()).start(0)

    assert [await execution.ask(Add(amount), id="same") for amount in (5, 7)] == [5, 5]
    # A sender that knows nothing of the first try lands it again.
    execution._service.succeed_callback(open_slots(execution)[0], '{"id": "same", "body": {"amount": 9}}')

    assert await execution.ask(Add(1)) == 6


async def test_a_cancelled_receive_consumes_nothing():
    @durable_execution
    async def handler(event, ctx):
        inbox, stopped = ctx.inbox(str), []
        try:
            await asyncio.wait_for(inbox.receive(), 60)
        except TimeoutError:
            stopped.append("timeout")
        source = CancellationTokenSource()
        source.cancel_after(60)
        try:
            await inbox.receive(token=source.token)
        except OperationCanceledError:
            stopped.append("token")
        await ctx.wait(DAY)
        with pytest.raises(OperationCanceledError):
            await inbox.receive(token=source.token)
        return stopped, (await inbox.receive()).body

    execution = await LocalRunner(handler).start()
    await execution.advance(200)
    await execution.send("kept")

    assert (await execution.wait()).result == [["timeout", "token"], "kept"]


async def test_a_cancel_reaches_a_receive_and_cleanup_can_still_read():
    @durable_execution(cancellable=True)
    async def handler(event, ctx):
        inbox = ctx.inbox()
        try:
            await inbox.receive()
        except OperationCanceledError:
            async with ctx.shield():
                (await inbox.receive()).reply("goodbye")
            raise

    execution = await LocalRunner(handler).start()
    await execution.cancel("enough")

    assert await execution.ask("anyone?") == "goodbye"
    assert (await execution.wait()).error.type == "ExecutionCanceled"


async def test_several_tasks_share_the_messages_alike_on_every_replay():
    @durable_execution
    async def handler(event, ctx):
        inbox = ctx.inbox(int)

        async def worker():
            got = []
            for _ in range(2):
                got.append(await ctx.step(lambda step, token, n: n, (await inbox.receive()).body, name="echo"))
                await asyncio.sleep(3)
            return got

        return sorted(number for got in await asyncio.gather(worker(), worker()) for number in got)

    async def drive(execution):
        for number in range(4):
            await execution.send(number)

    report = await explore(handler, drive=drive, idempotent=["echo"], timings=4)

    assert report.ok, report
    assert report.runs > 10


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("plain text", "A message is JSON of the form"),
        ("", "A message is JSON of the form"),
        ('{"body": 1}', "a message's id is text"),
        ('{"id": "", "body": 1}', "1 to 128 bytes"),
        ('{"id": "a", "body": NaN}', "NaN is not a JSON value"),
        ('{"id": "a", "body": 1} trailing', "not one JSON object"),
        ('{"id": "a"}', 'no "body"'),
        ('{"id": "a", "type": 3, "body": 1}', '"type" must be text'),
        ('{"id": "a", "body": ' + "[" * 5000 + "]" * 5000 + "}", "nested more than 128 deep"),
        ('{"id": "a", "body": "' + "x" * 70_000 + '"}', "the limit is 65,536"),
        ('{"id": "a", "body": "seven"}', "Cannot read the payload as int"),
        ('{"id": "a", "body": ' + "9" * 5000 + "}", "Cannot read the payload as int"),
        (None, "Its slot was failed"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_bad_message_is_logged_once_and_never_fails_the_workflow(text, reason, capsys):
    execution = await LocalRunner(collector(int, count=2)).start()
    service, slot = execution._service, open_slots(execution)[0]
    service.fail_callback(slot) if text is None else service.succeed_callback(slot, text)
    await execution.send(1)
    await execution.send(2)

    assert execution.result == ["1", "2"]
    assert [reason in line["message"] for line in log_lines(capsys)] == [True]


async def test_a_sender_in_another_language_may_space_and_order_its_json_freely():
    execution = await LocalRunner(collector(Decimal, count=1)).start()
    text = ' {\n "extra": ["}", {"id": 1}],\t"body" : 0.10000000000000000001e1 , "id":"caf\\u00e9 \\"1\\"" }\n'
    execution._service.succeed_callback(open_slots(execution)[0], text)

    assert (await execution.wait()).status == "SUCCEEDED"
    assert await replay(collector(Decimal, count=1), execution.history)


@dataclass
class Pause:
    pass


@dataclass
class Resume:
    note: str = ""


class Rename(BaseModel):
    new_name: str = Field(alias="newName")


T = TypeVar("T")


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Box(BaseModel, Generic[T]):
    item: T


class AddKeys(TypedDict):
    amount: int


class LeaveKeys(TypedDict, total=False):
    why: str


@pytest.mark.parametrize(
    ("kind", "body", "outcome"),
    [
        (Leave | Pause, Pause(), "Pause()"),
        (Leave | Pause, {}, "could be Leave or Pause"),
        (Resume | Leave, {}, "Leave()"),
        (Add | Leave, Pause(), "sent as Pause"),
        (Add | Leave, {"amount": "lots"}, "valid integer"),
        (Add | Leave, {"amuont": 3}, "are not those of Add or Leave"),
        (Add | Leave | int, 3, "3"),
        (Add | Leave | dict, {"other": 1}, "{'other': 1}"),
        (Rename | Leave, {"newName": "x"}, "Rename(new_name='x')"),
        (Rename | Leave, Rename(newName="x"), "Rename(new_name='x')"),
        (Leave, Add(1), "sent as Add"),
        (Leave | None, Add(1), "sent as Add"),
        (Leave | str, Add(1), "sent as Add"),
        (Leave | dict, Add(1), "{'amount': 1}"),
        (dict, Add(1), "{'amount': 1}"),
        (Add, {"amount": 1, "other": 2}, "Add(amount=1)"),
        (Annotated[Add | Leave, "note"], Pause(), "sent as Pause"),
        (Annotated[Add | Leave, "note"], {"amount": "lots"}, "valid integer"),
        (Annotated[Add, "note"] | Leave, {"amount": "lots"}, "valid integer"),
        (Annotated[Cat | Dog, Field(discriminator="kind")], Dog(), "Dog(kind='dog')"),
        (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "cat"}, "Cat(kind='cat')"),
        (Box[int] | Leave, Box[int](item=1), "Box[int](item=1)"),
        (AddKeys | LeaveKeys, {"amount": "lots"}, "valid integer"),
        (AddKeys | LeaveKeys, Add(1), "{'amount': 1}"),
    ],
)
async def test_a_message_is_never_taken_for_another_class_of_the_union(kind, body, outcome):
    @durable_execution
    async def handler(event, ctx):
        message = await ctx.inbox(kind).receive()
        message.reply(repr(message.body))

    execution = await LocalRunner(handler).start()
    try:
        assert await execution.ask(body) == outcome
    except MessageRefusedError as refusal:
        assert outcome in str(refusal)
        assert execution.status == "RUNNING"


async def test_an_id_that_is_used_again_with_another_body_is_never_dropped_silently(capsys):
    runner = LocalRunner(counter())
    execution = await runner.start(0)
    await execution.send("five", id="first")
    for body in ('{"amount": 5}', '{"amount": 5}', '{ "amount":5 }'):
        runner.client.succeed_callback(open_slots(execution)[0], f'{{"id": "second", "body": {body}}}')
    runner.client.succeed_callback(open_slots(execution)[0], '{"id": "first", "body": {"amount": 5}}')
    await execution.advance(1)

    assert execution.published == 5
    assert [line["message"] for line in log_lines(capsys)][1:] == [
        "A message was refused. Its id, 'first', was used before with another body."
    ]
    with pytest.raises(MessageRefusedError, match="with a new id"):
        runner.client.send(execution.arn, Add(5), id="first")


async def test_a_default_that_validation_draws_is_the_same_on_every_replay():
    class Order(BaseModel):
        id: uuid.UUID = Field(default_factory=uuid.uuid4)

    @durable_execution
    async def handler(event, ctx):
        message = await ctx.inbox(Order).receive()
        message.reply(message.body.id)
        await ctx.wait(DAY)
        return message.body.id

    execution = await LocalRunner(handler).start()

    assert await execution.ask({}) == (await execution.wait()).result


async def test_a_refusal_stands_when_the_type_widens_and_a_narrower_type_is_noticed():
    kinds = [int]

    @durable_execution
    async def handler(event, ctx):
        got = []
        async for message in ctx.inbox(kinds[0]):
            got.append(message.body)
            message.reply(got)

    execution = await LocalRunner(handler).start()
    await execution.send("refused")
    kinds[0] = int | str
    assert await execution.ask("taken") == ["taken"]
    kinds[0] = int
    await execution.send(1)

    assert execution.error.type == "NonDeterminismError"
    assert "no longer fits the inbox's type" in execution.error.message


async def test_the_sender_is_refused_what_cannot_be_a_message():
    execution = await LocalRunner(counter()).start(0)

    with pytest.raises(ValueError, match=r"the limit is 65,536"):
        await execution.send("é" * 40_000)
    with pytest.raises(ValueError, match="1 to 128 bytes"):
        await execution.send(1, id="x" * 129)
    with pytest.raises(TypeError, match="id is text"):
        await execution.send(1, id=7)
    with pytest.raises(SerializationError):
        await execution.send(object())

    assert len(open_slots(execution)) == 8


async def test_a_full_inbox_refuses_the_sender_and_loses_nothing():
    @durable_execution
    async def handler(generation, ctx):
        inbox = ctx.inbox(str)
        if generation == 0:
            await ctx.wait(DAY)
            return ctx.continue_as_new(1)
        return [(await inbox.receive()).id for _ in range(10)]

    execution = await LocalRunner(handler).start(0)
    accepted = [await execution.send('"\\' * 16_000) for _ in range(9)]
    with pytest.raises(InboxFullError, match="no room") as full:
        await execution.send("one more", id="late")
    await execution.send("one more", id="late", timeout=2 * DAY)

    assert (execution.result, full.value.message_id) == ([*accepted, "late"], "late")


async def test_a_sender_waits_for_the_inbox_to_open():
    @durable_execution
    async def handler(event, ctx):
        await ctx.wait(100)
        return (await ctx.inbox().receive()).body

    execution = await LocalRunner(handler).start()
    with pytest.raises(InboxFullError, match="has not opened an inbox"):
        await execution.send("early")
    await execution.send("patient", timeout=100)

    assert execution.result == "patient"


async def test_closing_refuses_senders_and_returns_the_unread_with_one_that_beat_the_seal():
    @durable_execution
    async def handler(event, ctx):
        inbox = ctx.inbox(int)
        await ctx.wait(DAY)
        unread, again = await asyncio.gather(inbox.close(), inbox.close())
        for message in unread:
            message.reply("seen")
        rest = [message async for message in inbox]
        with pytest.raises(InboxClosedError):
            await inbox.receive()
        await ctx.wait(DAY)
        return [message.body for message in unread + again + rest]

    runner = LocalRunner(handler)
    execution = await runner.start()
    await execution.send(1, id="first")
    slot = open_slots(execution)[0]
    Calls(runner, once_at(SEAL, lambda: execution._service.succeed_callback(slot, '{"id":"quick","body":2}')))
    await execution.advance(DAY)

    with pytest.raises(InboxClosedError, match="has closed its inbox"):
        await execution.send(3)
    assert await execution.ask(1, id="first") == "seen"
    assert (await execution.wait()).result == [1, 2]


@pytest.mark.parametrize("ending", ["return", "raise", "cancel"])
async def test_messages_that_the_end_leaves_unread_are_reported(ending, capsys):
    @durable_execution(cancellable=True)
    async def handler(event, ctx):
        await ctx.inbox().receive()
        await ctx.wait(DAY)
        if ending == "raise":
            raise ValueError("no")

    execution = await LocalRunner(handler).start()
    for message_id in ("read", "unread"):
        await execution.send(None, id=message_id)
    await (execution.cancel() if ending == "cancel" else execution.wait())

    with pytest.raises(NoReplyError, match="without replying"):
        await execution.ask(None, id="read")
    with pytest.raises(NoReplyError, match="without reading the message"):
        await execution.ask(None, id="unread")
    with pytest.raises(InboxClosedError, match="has ended"):
        await execution.send(None)
    assert notes(execution, "Unread") == [{"ids": ["unread"]}]
    assert sum("ends with unread messages: 'unread'" in line["message"] for line in log_lines(capsys)) == 1


async def test_an_ask_does_not_hang_on_a_workflow_that_is_stopped_or_never_replies():
    execution = await LocalRunner(collector(count=5)).start()

    with pytest.raises(NoReplyError, match="waits for a message"):
        await execution.ask(1, id="a")
    with pytest.raises(TimeoutError, match="Ask again with id='a'"):
        await execution.ask(1, id="a", timeout=10)
    with pytest.raises(WorkflowStuckError, match=r"execution\.send"):
        await execution.wait()
    await execution.stop()
    with pytest.raises(NoReplyError, match=r"ended \(stopped\)"):
        await execution.ask(1, id="a")


async def test_a_result_stands_if_the_role_may_not_seal(capsys):
    runner = LocalRunner(collector(count=1))
    Calls(runner).denied.add(SEAL)
    execution = await runner.start()
    await execution.send(1)

    assert execution.result == ["1"]
    assert "needs lambda:SendDurableExecutionCallbackFailure" in log_lines(capsys)[-1]["message"]


async def test_slots_do_not_show_among_callbacks():
    @durable_execution
    async def handler(event, ctx):
        ctx.inbox()
        return await (await ctx.create_callback(name="approval")).result()

    runner = LocalRunner(handler)
    execution = await runner.start()

    assert [callback.name for callback in runner.client.callbacks(execution.arn)] == ["approval"]
    assert (await execution.callback()).name == "approval"


async def misuse_by_opening_twice(ctx):
    ctx.inbox()
    ctx.inbox()


async def misuse_by_reading_in_a_child(ctx):
    inbox = ctx.inbox()
    await ctx.run_in_child_context(lambda child, token: inbox.receive())


async def misuse_by_reading_in_a_step(ctx):
    inbox = ctx.inbox()
    await ctx.step(lambda step, token: inbox.receive())


async def misuse_by_replying_twice(ctx):
    message = await ctx.inbox().receive()
    message.reply(1)
    message.reply(2)


async def misuse_by_a_huge_reply(ctx):
    (await ctx.inbox().receive()).reply("x" * 300_000)


async def misuse_by_reopening_after_a_child(ctx):
    await ctx.run_in_child_context(lambda child, token: child.inbox() and None)
    await ctx.wait(1)
    ctx.inbox()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (misuse_by_opening_twice, "Call ctx.inbox() once"),
        (misuse_by_reading_in_a_child, "another context than the one that opened the inbox"),
        (misuse_by_reading_in_a_step, "whose body is skipped on replay"),
        (misuse_by_replying_twice, "Call reply() once"),
        (misuse_by_a_huge_reply, "The reply is 300,002 bytes"),
        (misuse_by_reopening_after_a_child, "Call ctx.inbox() once"),
    ],
)
async def test_misuse_is_named(misuse, message):
    @durable_execution
    async def handler(event, ctx):
        await misuse(ctx)

    execution = await LocalRunner(handler).start()
    if execution.status == "RUNNING":
        await execution.send(None)

    assert message in (await execution.wait()).error.message


async def test_what_a_finished_child_left_unread_goes_to_the_successor():
    async def take_one(ctx, token):
        return (await ctx.inbox(int).receive()).body

    @durable_execution
    async def handler(got, ctx):
        got.append(await ctx.run_in_child_context(take_one))
        await ctx.wait(DAY)
        return got if len(got) == 12 else ctx.continue_as_new(got)

    execution = await LocalRunner(handler).start([])
    for number in range(12):
        await execution.send(number)

    assert (await execution.wait()).result == list(range(12))
    assert await replay(handler, execution.history)


async def test_a_finally_block_does_not_reply_or_publish_at_a_suspension():
    @durable_execution
    async def handler(event, ctx):
        message, state = await ctx.inbox().receive(), "waiting"
        try:
            await ctx.wait(DAY)
            state = "done"
        finally:
            message.reply(state)
            ctx.publish(state)

    execution = await LocalRunner(handler).start()

    assert await execution.ask(None) == "done"
    assert notes(execution, "Publish") == [{"value": "done"}]
