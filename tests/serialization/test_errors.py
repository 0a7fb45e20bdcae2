import asyncio
import dataclasses
import json
import subprocess
import threading
from decimal import Decimal
from urllib.error import URLError

import botocore.session
import pydantic
import pytest
from botocore.exceptions import ClientError, EndpointConnectionError

from durable_execution.errors import InvokeError, OperationCanceledError, SerializationError, StepError
from durable_execution.serialization import decode_error, encode_error
from tests.serialization.samples import LIMIT, Box, Declined, PaymentError, described, raised, recorded


class Slotted(Exception):
    __slots__ = ("code", "unset")

    def __new__(cls, code):
        return super().__new__(cls)

    def __init__(self, code):
        self.code = code


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: int


class Busy(Exception):
    def __init__(self):
        self.lock = threading.Lock()
        self.details = {"status": 503, "body": object()}

    def __str__(self):
        return f"locked: {self.lock.locked()}"


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


class Failures(ExceptionGroup):
    def __new__(cls, errors):
        return super().__new__(cls, "failures", errors)


def caught(function, *args):
    with pytest.raises(Exception) as info:
        function(*args)
    return info.value


@pytest.mark.parametrize(
    ("error", "fields"),
    [
        (Exception(), ["args"]),
        (Declined("51", amount=Decimal("9.90")), ["args", "code", "amount"]),
        (Slotted(3), ["code"]),
        (Frozen(3), ["code"]),
        (KeyError(("a", 1)), ["args"]),
        (ValueError("\ud800 é"), ["args"]),
        (OSError("plain"), ["args", "errno", "filename"]),
        (OSError(2, "missing", "a", None, "b"), ["args", "errno", "strerror", "filename", "filename2"]),
        (TimeoutError(), ["args"]),
        (URLError(ConnectionRefusedError(111, "refused")), ["reason"]),
        (caught(b"a\xff".decode), ["encoding", "object", "start", "end", "reason"]),
        (caught(json.loads, "[1,"), ["msg", "doc", "pos", "lineno"]),
        (caught(compile, "a b", "file", "exec"), ["msg", "filename", "lineno"]),
        (caught(getattr, object(), "missing"), ["name"]),
        (subprocess.CalledProcessError(1, ["ls"], b"out"), ["returncode", "cmd", "output"]),
        (EndpointConnectionError(endpoint_url="http://127.0.0.1"), ["kwargs"]),
        (OperationCanceledError("stop"), ["reason"]),
        (InvokeError("no", error_type="X", status="STOPPED"), ["error_type", "data", "status"]),
    ],
    ids=lambda part: type(part).__name__,
)
def test_an_error_comes_back_with_its_class_message_and_fields(error, fields):
    obj = encode_error(error, limit=LIMIT)
    back = decode_error(json.loads(json.dumps(obj, ensure_ascii=False).encode()))

    assert obj["ErrorType"] == type(error).__name__
    assert (type(back), str(back)) == (type(error), str(error))
    assert [described(getattr(back, name)) for name in fields] == [described(getattr(error, name)) for name in fields]


def test_a_local_class_comes_back_without_being_initialised():
    calls = []

    class Local(Exception):
        def __init__(self):
            calls.append("init")

    assert type(recorded(Local())) is Local
    assert calls == ["init"]


def test_three_contexts_deep_there_is_one_traceback_and_it_is_the_original():
    error = raised(Declined("51", amount=1))
    error.add_note("mine")
    first = recorded(error)
    notes = list(first.__notes__)

    third = recorded(raised(recorded(raised(first))))

    assert third.__notes__ == notes
    assert notes[0] == "mine"
    assert notes[1].startswith("Original traceback") and notes[1].count("in raised") == 1


def test_causes_and_groups_come_back():
    inner = raised(Declined("51", amount=1), KeyError("card"))
    back = recorded(raised(Failures([inner, ExceptionGroup("more", [ValueError("v")])]), OSError("disk")))

    assert (type(back), back.message, type(back.__cause__)) == (Failures, "failures", OSError)
    assert back.exceptions[0].code == "51"
    assert repr(back.exceptions[0].__cause__) == "KeyError('card')"
    assert repr(back.subgroup(ValueError).exceptions) == "(ExceptionGroup('more', [ValueError('v')]),)"


def test_a_field_that_cannot_be_stored_says_so_and_the_message_stays():
    back = recorded(recorded(Busy()))

    assert isinstance(back, Busy)
    assert (str(back), back.details["status"]) == ("locked: False", 503)
    assert "attribute lock was not stored" in str(caught(getattr, back, "lock", None))
    assert "details['body'] was not stored" in str(caught(bool, back.details["body"]))
    assert back.__notes__ == ["Not kept when this error was stored: lock, details['body']"]
    assert (type(back).__name__, repr(back)) == ("Busy", "Busy()")


def test_a_class_that_refuses_subclasses_has_a_field_that_says_so_when_it_is_used():
    class Final(Exception):
        def __init_subclass__(cls):
            raise TypeError("final")

    error = Final()
    error.lock = threading.Lock()
    back = recorded(error)

    assert (type(back), repr(back.lock)) == (Final, "<attribute lock was not stored>")
    for use in (bool, len, lambda lock: lock == 1, lambda lock: lock.locked(), lambda lock: lock["a"]):
        assert type(caught(use, back.lock)) is SerializationError


def is_missing(error, name):
    return type(caught(getattr, error, name)) is SerializationError


def test_a_field_whose_class_is_gone_costs_only_that_field():
    obj = encode_error(Declined("51", amount=Box(1)), limit=LIMIT)
    back = decode_error(obj | {"ErrorData": obj["ErrorData"].replace(":Box", ":Gone")})

    assert (isinstance(back, Declined), back.code, is_missing(back, "amount")) == (True, "51", True)


def test_errors_that_refer_to_each_other_are_stored():
    errors = [ValueError(index) for index in range(30)]
    for error in errors:
        vars(error).update({f"peer{index}": peer for index, peer in enumerate(errors)})
        error.__cause__ = errors[0]

    back = recorded(errors[0])

    assert (back.args, is_missing(back, "peer0"), back.peer1.args, back.__cause__) == ((0,), True, (1,), None)


def test_an_error_that_cannot_be_printed_is_stored():
    assert type(recorded(Unprintable())) is Unprintable


def test_a_class_that_is_not_loaded_gives_its_nearest_base_and_then_step_error():
    obj = encode_error(Declined("51", amount=1), limit=LIMIT)
    obj["ErrorData"] = obj["ErrorData"].replace(":Declined", ":Gone")
    base = decode_error(obj)
    obj["ErrorData"] = obj["ErrorData"].replace(":PaymentError", ":GoneToo")
    last = decode_error(obj)

    assert (type(base), str(base), base.code) == (PaymentError, "declined with 51", "51")
    assert (type(last), str(last), last.error_type) == (StepError, "declined with 51", "Gone")


@pytest.mark.parametrize(
    "error",
    [
        asyncio.CancelledError("x"),
        StopIteration("x"),
        SystemExit(3),
        KeyboardInterrupt(),
        BaseExceptionGroup("x", [GeneratorExit()]),
    ],
)
def test_an_error_that_would_steer_the_workflow_becomes_a_step_error(error):
    back = recorded(error)

    assert (type(back), back.error_type, str(back)) == (StepError, type(error).__name__, str(error))


def test_a_foreign_error_becomes_a_step_error():
    back = decode_error({"ErrorType": "ValueError", "ErrorMessage": "m", "ErrorData": "{}", "StackTrace": ["at f"]})

    assert (type(back), back.error_type, str(back), back.data) == (StepError, "ValueError", "m", "{}")
    assert back.__notes__[0].endswith("\nat f")


def test_a_validation_error_keeps_its_details():
    class Form(pydantic.BaseModel):
        age: int = pydantic.Field(gt=0)
        tags: list[int]
        name: str
        code: str

        @pydantic.field_validator("code")
        @classmethod
        def refuse(cls, code):
            raise ValueError("bad code")

    error = caught(Form.model_validate, {"age": 0, "tags": ["a"], "code": "c"})
    back = recorded(error)

    assert type(back) is pydantic.ValidationError
    assert (str(back), back.json()) == (str(error), error.json())


def test_a_client_error_is_caught_by_its_clients_class_among_namesakes():
    session = botocore.session.get_session()
    classes = [session.create_client(name).exceptions.ResourceNotFoundException for name in ("dynamodb", "lambda")]
    error = classes[0]({"Error": {"Code": "ResourceNotFoundException", "Message": "no table"}}, "GetItem")

    back = recorded(recorded(error))

    assert isinstance(back, classes[0]) and isinstance(back, ClientError)
    assert (str(back), back.response, back.operation_name) == (str(error), error.response, "GetItem")


def deep_traceback(depth=300):
    if not depth:
        raise Declined("51", amount=1)
    (deep_traceback if depth % 2 else lambda rest: deep_traceback(rest))(depth - 1)


LARGE = [
    ValueError("😀" * 100_000),
    ValueError('"\\' * 100_000),
    ValueError(*range(20_000)),
    Declined("51", amount=list(range(20_000))),
    ExceptionGroup("all", [*(raised(ValueError(index)) for index in range(2_000)), KeyError("last")]),
    caught(deep_traceback, 200),
    caught(pydantic.TypeAdapter(list[int]).validate_python, ["x" * 1000] * 1000),
]


@pytest.mark.parametrize("error", LARGE, ids=range(len(LARGE)))
def test_a_large_error_fits_any_limit_and_keeps_its_class_while_it_can(error):
    for limit in (2, 30, 100, 300, 2000, LIMIT):
        obj = encode_error(error, limit=limit)
        assert len(json.dumps(obj)) <= limit
        assert isinstance(decode_error(obj), type(error)) or limit < 2000


def test_small_parts_outlive_large_ones():
    assert (recorded(LARGE[3]).code, is_missing(recorded(LARGE[3]), "amount")) == ("51", True)
    assert repr(recorded(LARGE[4]).exceptions[-1]) == "KeyError('last')"
    assert str(recorded(LARGE[0])).startswith("😀" * 100)
