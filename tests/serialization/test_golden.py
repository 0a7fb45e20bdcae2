"""Running executions hold these encodings. A line here may be added, never changed."""

from collections import Counter, OrderedDict, defaultdict
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from durable_execution.serialization import UNDECLARED, decode_error, encode_error, stored_codec
from durable_execution.serialization.signatures import Presumed
from tests.serialization.samples import (
    LIMIT,
    Access,
    Box,
    Color,
    Declined,
    Fee,
    Invoice,
    Line,
    Link,
    Locked,
    Order,
    PaidLink,
    Point,
    described,
)

HERE = "tests.serialization.samples"

UNTYPED = [
    (None, "null"),
    ("a", '"a"'),
    (42, "42"),
    ({"é": [True, 1.5, "日本"]}, '{"é":[true,1.5,"日本"]}'),
    ("\ud800", '"\\ud800"'),
    (chr(0xD83D) + chr(0xDE00), '{"$t":"str","v":["\\ud83d","\\ude00"]}'),
    (float("nan"), '{"$t":"float","v":"nan"}'),
    (float("-inf"), '{"$t":"float","v":"-inf"}'),
    (2**2048, '{"$t":"int","v":"0x1' + "0" * 512 + '"}'),
    (b"\xff\x00", '{"$t":"bytes","v":"/wA="}'),
    (bytearray(b"a"), '{"$t":"bytearray","v":"YQ=="}'),
    (datetime(2025, 1, 2, 3, 4, 5, 6), '{"$t":"datetime","v":"2025-01-02T03:04:05.000006"}'),
    (datetime(2025, 1, 2, tzinfo=UTC), '{"$t":"datetime","v":"2025-01-02T00:00:00+00:00"}'),
    (
        datetime(2025, 10, 26, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
        '{"$t":"datetime","v":"2025-10-26T02:30:00+01:00[Europe/Paris][fold]"}',
    ),
    (date(2025, 1, 2), '{"$t":"date","v":"2025-01-02"}'),
    (time(3, 4), '{"$t":"time","v":"03:04:00"}'),
    (timedelta(microseconds=-1), '{"$t":"timedelta","v":[-1,86399,999999]}'),
    (Decimal("1.10"), '{"$t":"decimal","v":"1.10"}'),
    (UUID(int=1), '{"$t":"uuid","v":"00000000-0000-0000-0000-000000000001"}'),
    ((1, "a"), '{"$t":"tuple","v":[1,"a"]}'),
    ({"b", "c", "a", 1}, '{"$t":"set","v":["a","b","c",1]}'),
    (frozenset({1}), '{"$t":"frozenset","v":[1]}'),
    ({1: "a"}, '{"$t":"dict","v":[[1,"a"]]}'),
    ({"$t": "set", "v": []}, '{"$t":"dict","v":[["$t","set"],["v",[]]]}'),
    (OrderedDict(a=1), '{"$t":"ordereddict","v":[["a",1]]}'),
    (Counter("aa"), '{"$t":"counter","v":[["a",2]]}'),
    (defaultdict(list, a=[]), '{"$t":"defaultdict","c":"list","v":[["a",[]]]}'),
    (Color.GREEN, f'{{"$t":"enum","c":"{HERE}:Color","v":"GREEN"}}'),
    (Access.READ | Access.WRITE, f'{{"$t":"flag","c":"{HERE}:Access","v":3}}'),
    (Point(1, 2), f'{{"$t":"namedtuple","c":"{HERE}:Point","v":{{"x":1,"y":2}}}}'),
    (Box(1), f'{{"$t":"dataclass","c":"{HERE}:Box","v":{{"content":1}}}}'),
    (
        Order(id=1, placed=None),
        f'{{"$t":"model","c":"{HERE}:Order","v":{{"id":1,"placed":null,"meta":{{}}}},"unset":["meta"]}}',
    ),
    (
        Link(url="https://example.com/"),
        f'{{"$t":"modeljson","c":"{HERE}:Link","v":"{{\\"url\\":\\"https://example.com/\\"}}"}}',
    ),
    (Invoice(cents=0), f'{{"$t":"modelstate","c":"{HERE}:Invoice","v":{{"cents":50}},"hidden":{{"_revision":0}}}}'),
    (
        PaidLink(url="https://example.com/", cents=0),
        f'{{"$t":"modeltyped","c":"{HERE}:PaidLink","v":{{"cents":50,"url":"https://example.com/"}}}}',
    ),
    (Locked(1), f'{{"$t":"dataclass","c":"{HERE}:Locked","v":{{"uses":2}},"lost":{{"event":"Event"}}}}'),
    (ValueError("no"), '{"$t":"error","v":{"class":"builtins:ValueError","message":"no","args":["no"]}}'),
]

TYPED = [
    (Line, Line("a", Decimal("1.10")), '{"$t":"typed","v":{"sku":"a","price":"1.10"}}'),
    (
        list[Order],
        [Order(id=1)],
        '{"$t":"typed","v":[{"id":1,"placed":null,"meta":{}}],"p":{"items":[[null,{"unset":["meta","placed"]}]]}}',
    ),
    (Invoice, Invoice(cents=0), '{"$t":"typed","v":{"cents":50},"p":{"hidden":{"_revision":0}}}'),
    (Locked, Locked(1), '{"$t":"typed","v":{"uses":2},"p":{"lost":{"event":"Event"}}}'),
    (
        tuple[Fee, dict[str, Any]],
        (Fee(cents=0), {"a": (1,)}),
        '{"$t":"typed","v":[{"cents":50},{"a":[1]}],'
        '"p":{"items":[[[1],{"entries":[["a",{"=":{"$t":"tuple","v":[1]}}]]}]]}}',
    ),
    (
        Point | Line,
        Point(b"\xff"),
        f'{{"$t":"fact","v":{{"$t":"namedtuple","c":"{HERE}:Point","v":{{"x":{{"$t":"bytes","v":"/w=="}},"y":0}}}}}}',
    ),
    (Presumed(Line), 1, '{"$t":"undeclared","v":1}'),
    (datetime, datetime(2025, 1, 2, tzinfo=UTC), '"2025-01-02T00:00:00Z"'),
    (set[str], {"b", "c", "a"}, '{"$t":"set","v":["a","b","c"]}'),
    (list[date | str], ["\ud800"], '{"$t":"value","v":["\\ud800"]}'),
]

# Release 0.1 wrote these. They are still read as it read them, with validators and `model_post_init`.
ONLY_READ = [
    (Line, Line("a", Decimal("1.10")), '{"sku":"a","price":"1.10"}'),
    (list[Order], [Order(id=1)], '[{"id":1,"placed":null,"meta":{}}]'),
    (Fee, Fee(cents=50), '{"cents":50}'),
    (UNDECLARED, Invoice(cents=50), f'{{"$t":"model","c":"{HERE}:Invoice","v":{{"cents":50}}}}'),
    (list[Fee], [Fee(cents=50)], f'[{{"$t":"model","c":"{HERE}:Fee","v":{{"cents":50}}}}]'),
]

CASES = [(UNDECLARED, *case) for case in UNTYPED] + TYPED


@pytest.mark.parametrize(("declared", "value", "text"), CASES, ids=range(len(CASES)))
def test_a_value_has_its_released_encoding(declared, value, text):
    codec = stored_codec(declared, None)

    assert codec.encode(value) == text
    assert described(codec.decode(text)) == described(value)


@pytest.mark.parametrize(("declared", "value", "text"), ONLY_READ, ids=range(len(ONLY_READ)))
def test_an_earlier_encoding_keeps_its_reading(declared, value, text):
    assert described(stored_codec(declared, None).decode(text)) == described(value)


def test_an_error_has_its_released_encoding():
    error = Declined("51", amount=Decimal(5))
    error.__cause__ = ExceptionGroup("both", [KeyError("k")])
    error.add_note("try later")
    golden = {
        "ErrorType": "Declined",
        "ErrorMessage": "declined with 51",
        "ErrorData": f'{{"durable_execution":1,"class":"{HERE}:Declined","bases":["{HERE}:PaymentError"],'
        '"args":["declined with 51"],'
        '"cause":{"class":"builtins:ExceptionGroup","message":"both (1 sub-exception)","args":["both"],'
        '"exceptions":[{"class":"builtins:KeyError","message":"\'k\'","args":["k"]}]},'
        '"fields":{"code":"51","amount":{"$t":"decimal","v":"5"}},"notes":["try later"]}',
    }

    assert encode_error(error, limit=LIMIT) == golden
    assert described(decode_error(golden)) == described(error)
    assert described(decode_error(golden).__cause__) == described(error.__cause__)
