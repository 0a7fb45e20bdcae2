import json
import random
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID

import pytest

from durable_execution.errors import SerializationError
from durable_execution.serialization import UNDECLARED, decode_error, encode_error, external_codec, stored_codec
from tests.serialization.samples import Access, Box, Color, Declined, Order, Point, Status, described

pytestmark = pytest.mark.parametrize("seed", range(4))

PIECES = ["$t", '"$t":', "v", "a", "é", "😀", '"', "\\", "\0", "\n", "\ud83d", "\ude00"]


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(4)))


def hashable(rng, depth):
    if depth and rng.random() < 0.3:
        return rng.choice([tuple, frozenset, lambda items: Box(tuple(items))])(some(hashable, rng, depth))
    zone = rng.choice([None, timezone(timedelta(minutes=rng.randrange(-900, 900)))])
    return rng.choice(
        [
            *(None, True, False, -0.0, float("inf"), float("nan"), Color.GREEN, Status.FAILED, Access(3), date.max),
            *(text(rng), text(rng), rng.randbytes(3), rng.random() * 10 ** rng.randrange(-300, 300)),
            rng.getrandbits(rng.choice([4, 70, 20_000])) - 8,
            Decimal(rng.randrange(1000)).scaleb(rng.randrange(-9, 9)),
            UUID(int=rng.getrandbits(128)),
            timedelta(microseconds=rng.randrange(-(10**15), 10**15)),
            time(rng.randrange(24), tzinfo=zone),
            datetime(2000, 1, 1, tzinfo=zone) + timedelta(microseconds=rng.getrandbits(50)),
        ]
    )


def some(make, rng, depth):
    return [make(rng, depth - 1) for _ in range(rng.randrange(4))]


def value(rng, depth):
    match rng.randrange(10) if depth else None:
        case 0 | 1:
            return rng.choice([list, tuple, Box, Point])(some(value, rng, depth))
        case 2 | 3:
            return {text(rng): item for item in some(value, rng, depth)}
        case 4:
            return {hashable(rng, 1): item for item in some(value, rng, depth)}
        case 5:
            return set(some(hashable, rng, depth))
        case 6:
            return Order(id=1, meta={"a": value(rng, depth - 1)})
        case 7:
            return Declined("51", amount=value(rng, depth - 1))
    return hashable(rng, depth)


def damaged(rng, tree):
    """The same JSON with one part replaced or removed."""
    if not tree or not isinstance(tree, (dict, list)) or rng.random() < 0.2:
        return rng.choice([None, 1, "", "tuple", "builtins:int", [], [[]], {}, {"$t": "error", "v": {}}])
    key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if rng.random() < 0.1:
        del tree[key]
    else:
        tree[key] = damaged(rng, tree[key])
    return tree


def test_any_value_round_trips_as_valid_utf8_json(seed):
    rng = random.Random(seed)
    for _ in range(300):
        item = value(rng, 4)
        for declared, whole in ((UNDECLARED, item), (Box, Box(item)), (tuple[int, Any], (1, item))):
            codec = stored_codec(declared, None)
            encoded = codec.encode(whole)

            json.loads(encoded.encode(), parse_constant=pytest.fail)
            assert described(codec.decode(encoded)) == described(whole)
            assert codec.encode(codec.decode(encoded)) == encoded


def test_any_value_is_written_as_valid_external_json_or_refused(seed):
    rng = random.Random(seed)
    written = 0
    for _ in range(300):
        try:
            encoded = external_codec(rng.choice([UNDECLARED, Box]), None).encode(Box(value(rng, 3)))
        except SerializationError:
            continue
        assert json.loads(encoded.encode(), parse_constant=pytest.fail, parse_int=str).keys() == {"content"}
        written += 1
    assert written > 100


def test_a_damaged_value_is_read_or_refused(seed):
    rng = random.Random(seed)
    codec = stored_codec(UNDECLARED, None)
    refused = 0
    for _ in range(500):
        try:
            codec.decode(json.dumps(damaged(rng, json.loads(codec.encode(value(rng, 3))))))
        except SerializationError:
            refused += 1
    assert refused > 50


def test_any_error_fits_its_limit_and_decodes_even_when_damaged(seed):
    rng = random.Random(seed)
    for _ in range(200):
        error = Declined(text(rng) * rng.randrange(200), amount=value(rng, 3))
        error.__cause__ = ExceptionGroup(text(rng), [KeyError(value(rng, 2))])
        limit = rng.randrange(1000, 8000)
        obj = encode_error(error, limit=limit)

        assert len(json.dumps(obj, ensure_ascii=False).encode()) <= len(json.dumps(obj)) <= limit
        assert isinstance(decode_error(obj), Declined)
        obj["ErrorData"] = json.dumps(damaged(rng, json.loads(obj["ErrorData"])))
        assert isinstance(decode_error(obj), Exception)
