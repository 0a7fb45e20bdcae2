import importlib.util
import json
import sys
from types import ModuleType
from typing import Any

import pytest

from durable_execution.errors import SerializationError, StepError
from durable_execution.serialization import UNDECLARED, decode_error, external_codec, stored_codec
from tests.serialization.samples import Box, Order

KINDS = ["enum", "flag", "namedtuple", "dataclass", "model", "modeljson"]
CALLS = []


class Trap:
    def __new__(cls, *args, **kwargs):
        CALLS.append("class")


def trap(*args, **kwargs):
    CALLS.append("function")


def assert_never_built(name):
    for kind in KINDS:
        with pytest.raises(SerializationError, match="is loaded"):
            stored_codec(UNDECLARED, None).decode(json.dumps({"$t": kind, "c": name, "v": {}}))
    assert type(decode_error({"ErrorData": json.dumps({"durable_execution": 1, "class": name})})) is StepError


@pytest.mark.parametrize("name", [f"{__name__}:Trap", f"{__name__}:trap", "builtins:object", "builtins:tuple", ":"])
def test_only_a_class_of_the_right_kind_is_built(name):
    assert_never_built(name)
    assert CALLS == []


def test_a_named_module_is_not_imported(tmp_path, monkeypatch):
    marker = tmp_path / "imported"
    (tmp_path / "unloaded.py").write_text(f"open({str(marker)!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    assert_never_built("unloaded:Thing")

    spec = importlib.util.find_spec("unloaded")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    monkeypatch.setitem(sys.modules, "unloaded", importlib.util.module_from_spec(spec))
    spec.loader.exec_module(sys.modules["unloaded"])
    assert_never_built("unloaded:Thing")

    assert not marker.exists()


def test_a_modules_getattr_is_not_called(monkeypatch):
    module = ModuleType("hooked")
    module.__getattr__ = trap
    monkeypatch.setitem(sys.modules, "hooked", module)

    assert_never_built("hooked:Thing")
    assert CALLS == []


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        "Infinity",
        "9" * 5000,
        '{"$t":"later","v":1}',
        '{"$t":[],"v":1}',
        '{"$t":"tuple"}',
        '{"$t":"tuple","v":"ab"}',
        '{"$t":"set","v":[[]]}',
        '{"$t":"dict","v":["ab"]}',
        '{"$t":"bytes","v":"!"}',
        '{"$t":"decimal","v":"x"}',
        '{"$t":"datetime","v":"2025-01-02T00:00:00[No/Where]"}',
        '{"$t":"defaultdict","c":"eval","v":[]}',
        '{"$t":"enum","c":"tests.serialization.samples:Color","v":"__class__"}',
        '{"$t":"error","v":[]}',
    ],
    ids=lambda text: text[:40],
)
def test_malformed_stored_text_is_a_serialization_error(text):
    with pytest.raises(SerializationError, match="Cannot read the payload"):
        stored_codec(UNDECLARED, None).decode(text)


@pytest.mark.parametrize("make_codec", [stored_codec, external_codec])
@pytest.mark.parametrize("declared", [UNDECLARED, list[Any], Order, Box])
@pytest.mark.parametrize("opening", ["[", '{"content":', '{"$t":"tuple","v":['])
def test_endless_nesting_gives_a_short_error(make_codec, declared, opening):
    with pytest.raises(SerializationError) as caught:
        make_codec(declared, None).decode(opening * 200_000)
    assert len(str(caught.value)) < 400


def test_tags_nested_deeper_than_any_writer_goes_are_refused():
    with pytest.raises(SerializationError, match="nested too deeply"):
        stored_codec(UNDECLARED, None).decode('{"$t":"tuple","v":[' * 200 + "]}" * 200)


@pytest.mark.parametrize(
    "obj",
    [
        None,
        {},
        "text",
        {"ErrorType": 1, "ErrorMessage": [], "ErrorData": {}, "StackTrace": "a"},
        {"StackTrace": [None]},
        {"ErrorData": "[" * 200_000},
        {"ErrorData": "1"},
        {"ErrorData": '{"durable_execution":1}'},
        {"ErrorData": '{"durable_execution":2,"class":"builtins:KeyError"}'},
        {"ErrorData": '{"durable_execution":1,"class":"builtins:KeyError","args":1}'},
        {"ErrorData": '{"durable_execution":1,"class":"builtins:ExceptionGroup"}'},
        {"ErrorData": '{"durable_execution":1,"class":"builtins:KeyError","cause":' * 400 + "{}" + "}" * 400},
    ],
    ids=range(12),
)
def test_a_malformed_error_object_is_a_step_error(obj):
    assert type(decode_error(obj)) is StepError
