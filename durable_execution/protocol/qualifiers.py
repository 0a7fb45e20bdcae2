"""The versions and aliases of a function."""


def is_alias(qualifier: str) -> bool:
    return not qualifier.isdigit() and not qualifier.startswith("$")


def version_of(arn: str) -> str:
    """The function version in a function's or an execution's ARN."""
    return arn.rpartition(":")[2].partition("/")[0]
