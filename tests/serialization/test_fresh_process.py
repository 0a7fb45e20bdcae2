"""What only a cold interpreter can show."""

import json
import subprocess
import sys
from pathlib import Path

import botocore.session

from durable_execution.serialization import encode_error
from tests.serialization.samples import LIMIT


def run(code, *args):
    command = [sys.executable, "-W", "error", "-c", code, *args]
    return subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True, check=True).stdout


def test_simple_values_and_errors_do_not_load_pydantic():
    loaded = run("""
import sys
from typing import Any
from durable_execution.serialization import *

cases = [(UNDECLARED, {"a": (1,)}), (Any, 1), (None, None), (str, "a"), (int, 1), (float, 1.5), (bool, True),
         (list[int] | None, [1]), (dict[str, Any], {"a": 1}), (dict, {})]
for declared, value in cases:
    for codec in stored_codec(declared, None), external_codec(declared, None):
        codec.decode(codec.encode(value))
decode_error(encode_error(ValueError("no"), limit=1000))
print(*sys.modules)
""").split()

    assert "durable_execution.serialization" in loaded
    assert not {"pydantic", "pydantic_core", "decimal"}.intersection(loaded)


def test_a_client_error_is_caught_on_a_replay_in_which_no_call_has_failed():
    client = botocore.session.get_session().create_client("s3")
    error = client.exceptions.NoSuchKey({"Error": {"Code": "NoSuchKey"}}, "GetObject")

    output = run(
        """
import json, sys
import boto3
from durable_execution.serialization import decode_error

s3 = boto3.client("s3")
try:
    raise decode_error(json.loads(sys.argv[1]))
except s3.exceptions.NoSuchKey as error:
    print(error.response["Error"]["Code"])
""",
        json.dumps(encode_error(error, limit=LIMIT)),
    )

    assert output == "NoSuchKey\n"


def test_a_local_class_is_found_by_a_process_that_never_stored_it():
    output = run("""
import dataclasses
from durable_execution.serialization import UNDECLARED, stored_codec

def define():
    @dataclasses.dataclass(slots=True)
    class Quote:
        price: int
    return Quote

old, new = define(), define()
text = '{"$t":"dataclass","c":"__main__:define.<locals>.Quote","v":{"price":1}}'
print(stored_codec(UNDECLARED, None).decode(text) == new(1))
""")

    assert output == "True\n"
