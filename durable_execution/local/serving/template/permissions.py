"""What a template would let a function do on AWS. Whatever cannot be told from the template counts as allowed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from durable_execution.local.serving.functions import ConfigError
from durable_execution.local.serving.template.faults import TemplateFault, section
from durable_execution.local.serving.template.references import STACK_TYPES, Absent
from durable_execution.local.serving.template.resources import Resource

_ROLE_TYPE = "AWS::IAM::Role"
_ROLE_KEYS = {"AWS::IAM::Policy": "Roles", "AWS::IAM::ManagedPolicy": "Roles", "AWS::IAM::RolePolicy": "RoleName"}
# These neither invoke a function nor answer a callback. Any other managed policy or SAM policy template might.
_UNRELATED_POLICY = re.compile(
    r"(arn:[\w-]+:iam::aws:policy/(service-role/)?)?(AWSLambdaBasicDurableExecutionRolePolicy"
    r"|AWSLambda(Basic|VPCAccess|SQSQueue|Kinesis)ExecutionRole|AWSXrayWriteOnlyAccess|AWSXRayDaemonWriteAccess)"
)
_UNRELATED_TEMPLATE = re.compile(r"(DynamoDB|S3|SQS|SNS|SES|SSM|KMS|Kinesis|EventBridge|AWSSecretsManager)\w*Policy")
_FUNCTION_ARN = re.compile(r"arn:[^:]*:lambda:[^:]*:[^:]*:function:(?P<name>[\w-]+)(?P<rest>(:.*)?)")


class _Unknown(Exception):
    """Something outside the template has a say."""


_CANNOT_TELL = (_Unknown, TemplateFault, ConfigError, RecursionError)


@dataclass(frozen=True)
class TemplatePermissions:
    """Evaluates nothing until it is asked, so no policy can keep a function from being served."""

    function: Resource

    def allows_recursion(self) -> bool:
        try:
            return self.function.text("RecursiveLoop") not in (None, "Terminate")
        except _CANNOT_TELL:
            return True

    def allows(self, action: str, target: str, suffix: str) -> bool:
        try:
            _require_whole_picture(self.function, action)
            statements = _statements(self.function, target)
            return any(_allows(holder, each, action, target, suffix) for holder, each in statements)
        except _CANNOT_TELL:
            return True


def _allows(holder: Resource, statement: dict[str, Any], action: str, target: str, suffix: str) -> bool:
    """A Condition is taken to hold, and a Deny is passed over."""
    if _texts(holder, statement.get("Effect")) == ["Deny"]:
        return False
    actions = _texts(holder, statement.get("Action", "*"))  # in place of NotAction
    if not any(isinstance(each, Absent) or fnmatchcase(action.lower(), each.lower()) for each in actions):
        return False
    return any(_covers(holder, each, target, suffix) for each in _texts(holder, statement.get("Resource", "*")))


def _covers(holder: Resource, pattern: str, target: str, suffix: str) -> bool:
    # A deployed function has another name, so only a pattern that spells out a local one can be judged.
    if (arn := _FUNCTION_ARN.fullmatch(pattern)) is None:
        return True
    if arn["name"] != target:
        return arn["name"] not in holder.stack.tree.wanted_names
    rest = re.sub(r"^:[0-9]+\b", ":1", arn["rest"])  # here, the only version is 1
    return fnmatchcase(suffix, re.sub("(?<=/durable-execution/).*", "*", rest))  # and any execution's name will do


def _require_whole_picture(function: Resource, action: str) -> None:
    """Grants can also come from connectors, from a function's own policy, and from what `serve` has not read."""
    tree = function.stack.tree
    if tree.unread:
        raise _Unknown
    for each in _resources_beside(function):
        if each.kind in (None, "AWS::Serverless::Connector", "AWS::Lambda::ResourcePolicy"):
            raise _Unknown
        if "Connectors" in section(each.stack.resources, each.logical_id):
            raise _Unknown
        if each.kind in STACK_TYPES and each.is_created() and each.stack.nested(each.logical_id) not in tree.stacks:
            raise _Unknown
        is_invitation = each.kind == "AWS::Lambda::Permission" and action == "lambda:InvokeFunction"
        if is_invitation and not (each.text("Principal") or "").endswith(".amazonaws.com"):
            raise _Unknown


def _statements(function: Resource, target: str) -> Iterator[tuple[Resource, dict[str, Any]]]:
    """Each statement of the function's role, with the resource that it is written in."""
    stack, given = function.stack, function.text("Role")
    if given is None and function.kind == "AWS::Serverless::Function":
        role_id = f"{function.logical_id}Role"
        yield from _in_policies(function, function.value("Policies"), target)
    elif isinstance(given, Absent) and given in stack.resources and Resource(stack, given).kind == _ROLE_TYPE:
        role = Resource(stack, role_id := given)
        yield from _in_policies(role, role.value("ManagedPolicyArns"), target)
        yield from _in_policies(role, role.value("Policies"), target)
    else:
        raise _Unknown
    for policy in _resources_beside(function):
        if policy.kind in _ROLE_KEYS and policy.is_created():
            roles = _texts(policy, policy.value(_ROLE_KEYS[policy.kind]))
            # A role that is named in any other way than by a reference may be this one.
            if any(each == role_id or not isinstance(each, Absent) for each in roles):
                yield from _in_document(policy, policy.value("PolicyDocument"))


def _in_policies(holder: Resource, policies: Any, target: str) -> Iterator[tuple[Resource, dict[str, Any]]]:
    for policy in _items(holder, policies):
        match policy:
            case Absent() if policy in holder.stack.resources:
                managed = Resource(holder.stack, policy)
                yield from _in_document(managed, managed.value("PolicyDocument"))
            case str() if _UNRELATED_POLICY.fullmatch(policy):
                pass
            case {"Statement": _}:
                yield from _in_document(holder, policy)
            case {"PolicyDocument": document}:
                yield from _in_document(holder, document)
            case {"LambdaInvokePolicy": {"FunctionName": name}}:
                named = holder.stack.references.text(name)  # SAM puts a * after it
                if target.startswith(named) or named not in holder.stack.tree.wanted_names:
                    yield holder, {"Action": "lambda:InvokeFunction"}
            case dict() if all(map(_UNRELATED_TEMPLATE.fullmatch, policy)):
                pass
            case _:
                raise _Unknown


def _in_document(holder: Resource, document: Any) -> Iterator[tuple[Resource, dict[str, Any]]]:
    if not isinstance(document := holder.stack.references.choose(document), dict):
        raise _Unknown
    for statement in _items(holder, document.get("Statement")):
        if not isinstance(statement, dict):
            raise _Unknown
        yield holder, statement


def _resources_beside(function: Resource) -> Iterator[Resource]:
    return (Resource(stack, logical_id) for stack in function.stack.tree.stacks for logical_id in stack.resources)


def _items(holder: Resource, value: Any) -> list[Any]:
    """IAM takes one item in place of a list."""
    choose = holder.stack.references.choose
    chosen = choose(value)
    return [item for item in map(choose, chosen if isinstance(chosen, list) else [chosen]) if item is not None]


def _texts(holder: Resource, value: Any) -> list[str]:
    return [holder.stack.references.text(item) for item in _items(holder, value)]
