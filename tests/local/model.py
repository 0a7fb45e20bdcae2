"""Checks wire JSON against botocore's Lambda model, including the patterns and maximums that botocore skips."""

import functools
import re

import botocore.session

_TYPES = {
    "string": str,
    "integer": int,
    "long": int,
    "boolean": bool,
    "timestamp": float,
    "list": list,
    "structure": dict,
}


@functools.cache
def shape_for(name):
    return botocore.session.get_session().get_service_model("lambda").shape_for(name)


def check_shape(value, name):
    _check(value, shape_for(name), name)


def _check(value, shape, path):
    assert type(value) is _TYPES[shape.type_name], path
    if shape.type_name == "structure":
        assert set(shape.required_members) <= value.keys() <= shape.members.keys(), path
        for key, member in value.items():
            _check(member, shape.members[key], f"{path}.{key}")
    elif shape.type_name == "list":
        for item in value:
            _check(item, shape.member, f"{path}[]")
    else:
        rules = shape.metadata
        size = len(value) if isinstance(value, str) else value
        assert rules.get("min", size) <= size <= rules.get("max", size), path
        assert value in rules.get("enum", [value]), path
        assert "pattern" not in rules or re.fullmatch(rules["pattern"], value), path
