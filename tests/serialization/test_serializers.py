from types import SimpleNamespace

import pytest

from durable_execution.errors import SerializationError
from durable_execution.serialization import UNDECLARED, external_codec, stored_codec

pytestmark = pytest.mark.parametrize("make_codec", [stored_codec, external_codec])


@pytest.mark.parametrize(("value", "text"), [("not json", "NOT JSON"), ("", "")])
def test_a_serializer_wins_and_may_write_any_text(make_codec, value, text):
    codec = make_codec(int, SimpleNamespace(serialize=str.upper, deserialize=str.lower))

    assert codec.encode(value) == text
    assert codec.decode(text) == value


@pytest.mark.parametrize("method", ["encode", "decode"])
def test_its_exception_is_the_cause(make_codec, method):
    codec = make_codec(UNDECLARED, SimpleNamespace(serialize=int, deserialize=int))

    with pytest.raises(SerializationError, match=r"serialize\(\) failed") as caught:
        getattr(codec, method)("x")
    assert type(caught.value.__cause__) is ValueError


@pytest.mark.parametrize(("output", "message"), [(b"a", "returned bytes"), ("\ud800", "lone surrogate")], ids=[0, 1])
def test_it_must_write_text(make_codec, output, message):
    with pytest.raises(SerializationError, match=message):
        make_codec(UNDECLARED, SimpleNamespace(serialize=lambda value: output)).encode(1)
