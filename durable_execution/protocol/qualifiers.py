"""The parts of a function's or an execution's ARN."""

import re

EXECUTION_ARN = r"arn:[\w-]+:lambda:[\w-]+:\d{12}:function:([\w.-]+):[\w$.]+/durable-execution/[\w-]+/[\w-]+"
EXECUTION_NAME = r"[\w-]{1,64}"


def is_alias(qualifier: str) -> bool:
    return not qualifier.isdigit() and not qualifier.startswith("$")


def version_of(arn: str) -> str:
    """The function version in a function's or an execution's ARN."""
    return arn.rpartition(":")[2].partition("/")[0]


def split_qualifier(function: str) -> tuple[str, str | None]:
    """A function's name or ARN without its version or alias, and that."""
    function = function.partition("/")[0]
    prefix = re.match(r"(?:[\w-]*:)*?function:|\d{12}:|", function)
    name, _, qualifier = function[prefix.end() if prefix else 0 :].partition(":")
    return (prefix[0] if prefix else "") + name, qualifier or None


def function_name_of(function: str) -> str:
    """The bare name, from any form of a function's name or from an execution's ARN."""
    return split_qualifier(function)[0].rpartition(":")[2].replace(".", "-")


def execution_name_of(arn: str) -> str:
    return arn.partition("/durable-execution/")[2].partition("/")[0]
