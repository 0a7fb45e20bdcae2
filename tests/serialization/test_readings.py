"""Values from outside: what validation gave the first time is what every invocation sees."""

import dataclasses
import itertools
import uuid
from typing import Annotated

import pydantic
import pytest
from pydantic import BaseModel, Field, FilePath, SecretStr

from durable_execution import DeterminismWarning, SerializationError, durable_execution
from durable_execution.serialization import UNDECLARED, external_codec
from durable_execution.testing import LocalRunner, replay
from tests.serialization.samples import Box, Fee

numbers = itertools.count()


class Request(BaseModel):
    sku: str
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    password: SecretStr | None = None


@dataclasses.dataclass
class Stamped:
    sku: str

    def __post_init__(self):
        self.number = next(numbers)


class Reshaped(BaseModel):
    code: str

    @pydantic.model_validator(mode="before")
    @classmethod
    def number(cls, data):
        return {"code": f"{data['sku']}-{next(numbers)}"}


class Tidy(BaseModel):
    sku: Annotated[str, pydantic.AfterValidator(str.upper)]
    tags: list[str] = Field(default_factory=list)
    _seen: int = 0

    @pydantic.field_validator("sku")
    @classmethod
    def not_empty(cls, sku):
        if not sku.strip():
            raise ValueError("it is empty")
        return sku


class Upload(BaseModel):
    path: FilePath


def watcher(declared, seen, **options):
    async def workflow(event, ctx):
        seen.append(event)
        await ctx.wait(60)

    workflow.__annotations__ = {"event": declared}
    return durable_execution(workflow, **options)


def readings(execution):
    return [each.payload for each in execution.operations if each.subtype == "Reading"]


@pytest.mark.parametrize("declared", [Request, Stamped, Reshaped])
async def test_what_validation_drew_for_the_input_is_kept(declared):
    seen = []
    handler = watcher(list[declared], seen)

    execution = await LocalRunner(handler).run([{"sku": "mug", "password": "tulip-42"}] * 2)

    first, second = ([vars(item) for item in event] for event in seen)
    assert first == second
    assert first[0] != first[1]
    assert ["tulip" in payload for payload in readings(execution)] == [False]


@pytest.mark.parametrize(
    ("declared", "event"),
    [(Request, {"sku": "mug", "id": str(uuid.UUID(int=1))}), (Tidy, {"sku": "mug"}), (Fee, {"cents": 1})],
)
async def test_validation_that_cannot_vary_costs_no_record(declared, event):
    execution = await LocalRunner(watcher(declared, [])).run(event)

    assert (execution.status, readings(execution)) == ("SUCCEEDED", [])


async def test_an_inputs_file_may_go(tmp_path):
    (file := tmp_path / "a.csv").touch()

    @durable_execution(cancellable=True)
    async def handler(upload: Upload, ctx):
        await ctx.step(lambda step, token: file.unlink(), name="clean_up")
        await ctx.wait(60)
        return upload.path.name

    execution = await LocalRunner(handler).run({"path": str(file)})

    assert execution.result == "a.csv"
    assert [each.subtype for each in execution.operations] == ["CancelRequest", "Reading", "Step", "Wait"]


async def test_a_step_that_is_repeated_after_a_crash_gets_the_same_default():
    seen = []

    @durable_execution
    async def handler(request: Request, ctx):
        await ctx.step(lambda step, token: seen.append(request.id), name="reserve")

    await LocalRunner(handler).crash(before="reserve").run({"sku": "mug"})

    assert seen == [seen[0]] * 2


async def test_answers_and_the_results_of_invokes_are_kept():
    seen = []

    @durable_execution
    async def handler(event, ctx):
        async def inside(ctx, token):
            found = await ctx.invoke("orders:live", result_type=Request)
            seen.append(("inner", found.id))
            await ctx.wait(60)

        callback = await ctx.create_callback(name="open", result_type=Request)
        seen.extend([("open", (await callback.result()).id), ("open", (await callback.result()).id)])
        seen.append(("sent", (await ctx.wait_for_callback(lambda *_: None, name="sent", result_type=Request)).id))
        await ctx.run_in_child_context(inside)
        await ctx.wait(60)

    runner = LocalRunner(handler)
    runner.mock_invoke("orders", {"sku": "mug"})
    execution = await runner.start()
    for name in ("open", "sent"):
        await (await execution.callback(name)).succeed({"sku": "mug"})
    await execution.wait()

    assert execution.status == "SUCCEEDED"
    assert len(seen) > len(set(seen)) == 3


async def test_an_answer_that_was_refused_stays_refused(tmp_path):
    file, seen = tmp_path / "a.csv", []

    @durable_execution
    async def handler(event, ctx):
        with pytest.raises(SerializationError) as refusal:
            await ctx.invoke("files:live", result_type=Upload)
        seen.append(str(refusal.value))
        await ctx.step(lambda step, token: file.touch(), name="touch")
        await ctx.wait(60)

    runner = LocalRunner(handler)
    runner.mock_invoke("files", {"path": str(file)})

    assert (await runner.run()).status == "SUCCEEDED"
    assert seen[0] == seen[1]


async def test_a_history_without_the_record_still_replays():
    execution = await LocalRunner(watcher(dict, [])).run({"sku": "mug"})

    assert (await replay(watcher(Request, []), execution.history)).divergence is None


async def test_what_is_too_large_to_keep_is_warned_of():
    class Padded(BaseModel):
        text: str = Field(default_factory=lambda: uuid.uuid4().hex * 10_000)

    with pytest.warns(DeterminismWarning, match="What validation made of the input cannot be stored"):
        execution = await LocalRunner(watcher(Padded, [])).run({})

    assert execution.status == "SUCCEEDED"


def test_a_unions_order_is_its_own():
    class Charge(BaseModel):
        cents: int

    class Refund(BaseModel):
        cents: int

    unions = (list[Charge | Refund], list[Refund | Charge])

    assert [type(external_codec(each, None).decode('[{"cents":5}]')[0]) for each in unions] == [Charge, Refund]


def test_writing_does_not_run_a_models_validators():
    assert external_codec(list[Fee], None).encode([Fee(cents=1000)]) == '[{"cents":1050}]'


SECRET = Request(sku="mug", password="tulip-42")


@pytest.mark.parametrize(
    ("declared", "value"),
    [(Request, SECRET), (UNDECLARED, {"a": [Box(SECRET)]}), (UNDECLARED, pydantic.SecretBytes(b"tulip-42"))],
    ids=range(3),
)
def test_a_secret_is_not_sent_as_asterisks(declared, value):
    with pytest.raises(SerializationError, match=r"would be sent as .*get_secret_value") as refusal:
        external_codec(declared, None).encode(value)

    assert "tulip" not in str(refusal.value)


def test_a_secret_may_be_revealed_or_left_out():
    class Login(BaseModel):
        password: SecretStr
        pin: SecretStr = Field(exclude=True)

        @pydantic.field_serializer("password", when_used="json")
        def reveal(self, password):
            return password.get_secret_value()

    assert external_codec(Login, None).encode(Login(password="a", pin="b")) == '{"password":"a"}'


@pytest.mark.parametrize("name", ["pay:live:2", "a:b:c:d", "us-east-1:pay:live"])
async def test_a_bad_function_name_can_be_caught(name):
    @durable_execution
    async def handler(event, ctx):
        with pytest.raises(ValueError, match=name):
            await ctx.invoke(name)

    assert (await LocalRunner(handler).run()).status == "SUCCEEDED"
