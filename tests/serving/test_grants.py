"""The server warns of what a template would not let a function do, and only where the template makes that plain."""

import re
from pathlib import Path

import pytest

from durable_execution.client import DurableClient
from durable_execution.local.serving.template import load_template
from tests.serving.harness import Server

FOLDER = Path(__file__).with_name("chains")
INVOKE, FAIL = "lambda:InvokeFunction", "lambda:SendDurableExecutionCallbackFailure"
ALIAS, EXECUTION = ":live", ":1/durable-execution/"
TEMPLATE = """
Parameters:
  Unset: {Type: String}
Conditions:
  Never: !Equals [a, b]
Globals:
  Function: {Runtime: python3.13, Handler: app.handler, AutoPublishAlias: live}
Resources:
  Other: {Type: AWS::Serverless::Function}
  Main: {Type: AWS::Serverless::Function, Properties: {%s}}
  %s
"""


def document(action=INVOKE, resource="!Sub '${Main.Arn}:*'", effect="Allow"):
    return f"{{Statement: [{{Effect: {effect}, Action: {action}, Resource: {resource}}}]}}"


def attached(role="!Ref MainRole", more="", **statement):
    properties = f"{{RoleName: {role}, PolicyDocument: {document(**statement)}}}"
    return f"Grant: {{Type: AWS::IAM::RolePolicy, {more}Properties: {properties}}}"


@pytest.fixture
def permissions(tmp_path):
    def permissions(properties="", resources=""):
        (tmp_path / "template.yaml").write_text(TEMPLATE % (properties, resources))
        return load_template(tmp_path / "template.yaml")["Main"].permissions

    return permissions


def test_each_missing_grant_is_named_once_and_the_work_goes_on():
    with Server("--template", "template.yaml", cwd=FOLDER) as server:
        client = DurableClient(server.client())
        chain = client.wait(client.start("Sender:live", ["a", "b", None]), timeout=60)

        assert client.wait(chain, timeout=60) == ["a", "b"]

    warnings = [line for line in server.output().splitlines() if line.startswith("Warning: ")]
    assert sorted(re.match(r"Warning: (.*?),", line)[1] for line in warnings) == [
        "Bare calls GetDurableExecution on itself",
        "Bare calls InvokeFunction on itself",
        "Bare calls SendDurableExecutionCallbackFailure on itself",
        "Bare starts itself",
        "Sender calls GetDurableExecution on Bare",
        "Sender calls GetDurableExecutionHistory on Bare",
        "Sender calls InvokeFunction on Bare",
        "Sender calls SendDurableExecutionCallbackSuccess on Bare",
    ]
    assert "Add `RecursiveLoop: Allow`" in server.output()
    assert "allow it lambda:InvokeFunction on the ARN of Bare followed by `:*`." in server.output()
    assert "directory" not in server.output()  # the collector has one, and the server no table


@pytest.mark.parametrize(
    ("setting", "is_allowed"),
    [
        ("", False),
        ("RecursiveLoop: Terminate", False),
        ("RecursiveLoop: Allow", True),
        ("RecursiveLoop: !Ref Unset", True),
    ],
)
def test_recursion(permissions, setting, is_allowed):
    assert permissions(setting).allows_recursion() is is_allowed


@pytest.mark.parametrize(
    ("resource", "covered"),
    [
        ("'*'", {"", ALIAS, EXECUTION}),
        ("!GetAtt Main.Arn", {""}),
        ("!Ref Main.Alias", {ALIAS}),
        ("!Sub '${Main.Arn}:*'", {ALIAS, EXECUTION}),
        ("!Sub '${Main.Arn}:7/durable-execution/order-*'", {EXECUTION}),
        ("!Sub '${Other.Arn}:*'", set()),
        ("'arn:aws:lambda:*:*:function:shop-Main-*'", {"", ALIAS, EXECUTION}),  # may be its deployed name
    ],
)
def test_what_a_resource_covers(permissions, resource, covered):
    granted = permissions(resources=attached(resource=resource))

    assert {suffix for suffix in ("", ALIAS, EXECUTION) if granted.allows(INVOKE, "Main", suffix)} == covered
    assert not granted.allows(FAIL, "Main", EXECUTION)


ROLE = "Role: {Type: AWS::IAM::Role, Properties: {%s}}"
OWN_ROLE = "Role: !GetAtt Role.Arn"


@pytest.mark.parametrize(
    ("properties", "resources", "is_allowed"),
    [
        ("", "", False),
        ("", attached(action="'LAMBDA:invoke*'"), True),
        ("", attached(effect="Deny"), False),
        ("", attached(role="!Ref OtherRole"), False),
        ("", attached(more="Condition: Never, "), False),
        (f"Policies: [{document()}]", "", True),
        ("Policies: [{LambdaInvokePolicy: {FunctionName: !Ref Main}}]", "", True),
        ("Policies: [{LambdaInvokePolicy: {FunctionName: !Ref Other}}]", "", False),
        ("Policies: [AWSLambdaBasicExecutionRole, {DynamoDBCrudPolicy: {TableName: t}}]", "", False),
        (
            "Policies: !Ref Own",
            f"Own: {{Type: AWS::IAM::ManagedPolicy, Properties: {{PolicyDocument: {document()}}}}}",
            True,
        ),
        (OWN_ROLE, ROLE % "", False),
        (OWN_ROLE, ROLE % f"Policies: [{{PolicyName: p, PolicyDocument: {document()}}}]", True),
        # What the template does not settle.
        ("Role: 'arn:aws:iam::123456789012:role/shared'", "", True),
        ("Policies: [AdministratorAccess]", "", True),
        ("Policies: [{Statement: 5}]", "", True),
        ("Policies: !Ref Unset", "", True),
        ("", "Link: {Type: AWS::Serverless::Connector}", True),
        ("", "Open: {Type: AWS::Lambda::Permission, Properties: {Principal: '123456789012'}}", True),
        ("", "Far: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: 's3://b/t.yaml'}}", True),
    ],
)
def test_where_a_grant_may_come_from(permissions, properties, resources, is_allowed):
    assert permissions(properties, resources).allows(INVOKE, "Main", ALIAS) is is_allowed
