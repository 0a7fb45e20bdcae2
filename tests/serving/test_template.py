"""What the server reads from a SAM template, and how it refuses a faulty one."""

import codecs
import textwrap
from pathlib import Path

import pytest

from durable_execution.local.names import ACCOUNT, REGION
from durable_execution.local.serving.functions import ConfigError, Function, function_from_spec
from durable_execution.local.serving.template import load_template

TEMPLATES = Path(__file__).with_name("templates").resolve()
ARN = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:"

SURROUNDINGS = """
Parameters:
  Stage: {Type: String, Default: dev, AllowedValues: [dev, prod]}
  Zones: {Type: CommaDelimitedList, Default: "a, b"}
  Secret: {Type: String}
Mappings:
  Sizes: {dev: {Queue: 5}}
Conditions:
  IsDev: !Equals [!Ref Stage, dev]
  IsProd: !Not [!Condition IsDev]
  Either: !Or [!Condition IsProd, !And [!Condition IsDev, !Equals [1, "1"]]]
  Circular: !Not [!Condition Circular]
Globals:
  Function: {Runtime: python3.13, Handler: app.handler}
Resources:
  Table: {Type: AWS::DynamoDB::Table}
  Target:
    Type: AWS::Serverless::Function
    Properties: {FunctionName: target, AutoPublishAlias: live}
  Blue:
    Type: AWS::Lambda::Alias
    Properties: {FunctionName: !GetAtt Target.Arn, Name: blue}
  Pinned:
    Type: AWS::Lambda::Version
    Properties: {FunctionName: !Ref Target}
  Main:
    Type: AWS::Serverless::Function
    Properties:
"""


def template(properties="Timeout: 3", resources=""):
    return SURROUNDINGS + textwrap.indent(properties, " " * 6) + "\n" + textwrap.indent(resources, "  ")


def with_variable(value):
    return template(f"Environment:\n  Variables:\n    VALUE: {value}")


@pytest.fixture
def load(tmp_path):
    def load(content, *args, name="template.yaml", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_template(tmp_path / name, *args, **options)

    return load


@pytest.fixture
def refusal(load):
    def refusal(*args, name="template.yaml"):
        with pytest.raises(ConfigError) as caught:
            load(*args, name=name)
        message = str(caught.value)
        assert name in message
        assert message.isprintable()
        assert len(message) < 600
        return message

    return refusal


@pytest.mark.parametrize("name", ["shop.yaml", "shop.json"])
def test_functions_are_merged_with_globals(name):
    assert load_template(TEMPLATES / name) == {
        "Checkout": Function(
            name="Checkout",
            handler="shop.checkout",
            code_dir=TEMPLATES / "src",
            environment={
                "STAGE": "dev",
                "GREETING": "Grüß dich",
                "TABLE": "Orders",
                "PAYMENTS": f"{ARN}payments-dev:$LATEST",
                "RATE": "1.10",
            },
            timeout=30,
            memory_mb=512,
            execution_timeout=3600,
            retention_days=7,
            aliases=("live",),
        ),
        "payments-dev": Function(
            name="payments-dev",
            handler="shop.pay",
            code_dir=TEMPLATES / "src",
            environment={"STAGE": "dev", "GREETING": "hello"},
            timeout=5,
            execution_timeout=3600,
        ),
    }


def test_a_given_parameter_replaces_its_default():
    functions = load_template(TEMPLATES / "shop.yaml", {"Stage": "prod"})

    assert functions["payments-prod"].timeout == 60
    assert functions["Checkout"].environment["PAYMENTS"] == f"{ARN}payments-prod:$LATEST"


def test_a_bare_function_has_lambdas_defaults(load, tmp_path):
    assert load(template(""))["Main"] == Function("Main", "app.handler", tmp_path.resolve(), timeout=3)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("0123", "0123"),
        ("12:30", "12:30"),
        ("2026-01-02", "2026-01-02"),
        ("True", "true"),
        ('""', ""),
        ("!Ref AWS::Region", REGION),
        ("!Ref AWS::NoValue", None),
        ("!Ref Target", "target"),
        ("{Ref: Stage}", "dev"),
        ("!GetAtt Target.Arn", f"{ARN}target"),
        ("!GetAtt [Target, Arn]", f"{ARN}target"),
        ("{'Fn::GetAtt': [Main, Arn]}", f"{ARN}Main"),
        ("!Ref Target.Alias", f"{ARN}target:live"),
        ("!Ref Target.Version", f"{ARN}target:1"),
        ("!Ref TargetAliaslive", f"{ARN}target:live"),
        ("!Sub '${TargetAliaslive.AliasArn}'", f"{ARN}target:live"),
        ("!Ref TargetVersion0a1b2c3d4e", f"{ARN}target:1"),
        ("!GetAtt TargetVersion0a1b2c3d4e.Version", "1"),
        ("!GetAtt TargetUrl.FunctionUrl", "TargetUrl"),
        ("!Ref TargetEventInvokeConfig", "TargetEventInvokeConfig"),
        ("!Ref Target.DestinationQueue", "TargetDestinationQueue"),
        ("!Select [5, !Split [':', !GetAtt Table.Arn]]", "Table"),
        ("!Select [1, !GetAZs '']", f"{REGION}b"),
        ("{'Fn::Length': !Ref Zones}", "2"),
        ("!Ref Blue", f"{ARN}target:blue"),
        ("!Ref Pinned", f"{ARN}target:1"),
        ("!GetAtt Pinned.Version", "1"),
        ("!GetAtt Table.Arn", "Table"),
        ("!GetAtt TargetRole.Arn", "TargetRole"),
        ("!ImportValue shared-bucket", "shared-bucket"),
        ("!Sub '${AWS::StackName}-${Stage}-${!Kept}-$5'", "local-dev-${Kept}-$5"),
        ("!Sub ['${Stage}/${Name}', {Stage: own, Name: !Ref Target}]", "own/target"),
        ("!Join ['+', !Ref Zones]", "a+b"),
        ("!Join ['', [a, !Ref 'AWS::NoValue', 1]]", "a1"),
        ("!Select [1, !Split [',', 'x,y']]", "y"),
        ("!FindInMap [Sizes, !Ref Stage, Queue]", "5"),
        ("!FindInMap [Sizes, prod, Queue, {DefaultValue: 9}]", "9"),
        ("!If [Either, taken, !Ref Secret]", "taken"),
        ("!Base64 hi", "aGk="),
    ],
)
def test_a_variable_is_evaluated(load, written, value):
    assert load(with_variable(written))["Main"].environment.get("VALUE") == value


def test_the_id_of_an_alias_spells_out_its_dashes_and_underscores(load):
    main = "AutoPublishAlias: !Sub '${Stage}-a_b'\nEnvironment: {Variables: {SELF: !Ref MainAliasdevDaUb}}"

    assert load(template(main))["Main"].environment == {"SELF": f"{ARN}Main:dev-a_b"}


def test_aliases_come_from_the_function_and_from_alias_resources(load):
    assert load(template())["target"].aliases == ("live", "blue")


def test_anchors_and_merge_keys_are_followed(load):
    copy = "Copy:\n  Type: AWS::Serverless::Function\n  Properties: {<<: *shared, Timeout: 8}"
    functions = load(template("&shared {Timeout: 7, MemorySize: 256}", copy))

    assert (functions["Copy"].timeout, functions["Copy"].memory_mb) == (8, 256)


def test_a_plain_lambda_function_ignores_globals(load):
    raw = "Raw:\n  Type: AWS::Lambda::Function\n  Properties: {Runtime: python3.14, Handler: jobs/raw.run, Code: .}"

    assert load(template("", raw).replace("Function: {", "Function: {Timeout: 9, "))["Raw"].timeout == 3
    assert load(template("", raw))["Raw"].handler == "jobs.raw.run"


def test_json_logging_reaches_the_environment(load):
    function = load(template("LoggingConfig: {LogFormat: JSON}"))["Main"]

    assert function.environment == {"AWS_LAMBDA_LOG_FORMAT": "JSON", "AWS_LAMBDA_LOG_LEVEL": "INFO"}


def test_what_is_not_read_cannot_fail(load):
    assert "Main" in load(template("Role: !Cidr [!Ref Nowhere]\nPolicies: [!Ref Secret]\nEvents: {A: {Type: Api}}"))


@pytest.mark.parametrize("name", ["shop.yaml", "shop.json"])
@pytest.mark.parametrize(("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")])
def test_a_file_saved_on_windows_is_read(load, tmp_path, name, mark, encoding):
    (tmp_path / "src").mkdir()
    text = (TEMPLATES / name).read_text(encoding="utf-8").replace("\n", "\r\n")

    assert load(mark + text.encode(encoding), name=name)["Checkout"].environment["GREETING"] == "Grüß dich"


@pytest.mark.parametrize(
    ("resource", "reason"),
    [
        ("Properties: {Runtime: nodejs22.x}", "nodejs22.x"),
        ("Properties: {PackageType: Image}", "container image"),
        ("Properties: {CodeUri: 's3://bucket/code.zip'}", "S3"),
        ("Properties: {CodeUri: {Bucket: b, Key: k}}", "S3"),
        ("Properties: {CodeUri: dist/other.zip}", "no file 'dist/other.zip'"),
        ("Properties: {CodeUri: template.yaml}", "not a usable zip"),
        ("Properties: {FunctionName: !Ref Secret}", "--parameter Secret=VALUE"),
        ("Condition: IsProd", "IsProd is false"),
    ],
)
def test_a_function_that_cannot_run_here_is_left_out_with_the_reason(load, resource, reason):
    skipped = {}
    other = f"Other:\n  Type: AWS::Serverless::Function\n  {resource}"

    assert list(load(template("", other), on_skip=skipped.__setitem__)) == ["target", "Main"]
    assert list(skipped) == ["Other"]
    assert reason in skipped["Other"]


FAULTS = {
    "has no Resources": "",
    "has no Python function": "Resources: {Table: {Type: AWS::DynamoDB::Table}}",
    "Resources must be a mapping": "Resources: [a]",
    "line 2": "Resources:\n\tMain: 1",
    "not text": b"Description: caf\xe9",
    "could not determine a constructor": "Resources: !!python/object/apply:os.getcwd []",
    "'Main' appears twice": template("", "Main: {Type: AWS::SQS::Queue}"),
    "limit of 1 MB": template() + "#" * 1024 * 1024,
    "nested more than 64 deep": "Resources: " + "{a: " * 100 + "}" * 100,
    "nested too deeply": "[" * 200_000,
    "inside its own anchor": "Resources: &a {Main: *a}",
    "once aliases are expanded": "a0: &a0 [x]\n"
    + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30)),
    "more than 10 MB": with_variable("!Sub ['${a}${a}${a}${a}${a}${a}${a}${a}', {a: " * 15 + "x" * 500 + "}]" * 15),
}

FUNCTION_FAULTS = {
    "'Timeout' appears twice": template("Timeout: 1\nTimeout: 2"),
    "Timeout is '901'": template("Timeout: 901"),
    "Timeout is '30s'": template("Timeout: 30s"),
    "Timeout is '030'": template("Timeout: 030"),
    "Timeout has no value": template("Timeout:"),
    "VALUE: has no value": with_variable(""),
    "Write Timeout": template("timeout: 30"),
    "Indent it under DurableConfig": template("DurableConfig:\nExecutionTimeout: 30"),
    "Indent it under Properties": template() + "    Environment: {}",
    "has no ExecutionTimeout": template("DurableConfig: {RetentionPeriodInDays: 1}"),
    "from 1 to 90": template("DurableConfig: {ExecutionTimeout: 1, RetentionPeriodInDays: 91}"),
    "Environment has no Variables": template("Environment: {A: b}"),
    "no folder 'missing'": template("CodeUri: missing"),
    "Handler is 'app:handler'": template("Handler: app:handler"),
    "also named target": template("FunctionName: target"),
    "cannot name a function": template('FunctionName: "two\\nlines"'),
    "cannot name an alias": template("AutoPublishAlias: 7"),
    "one of Text, JSON": template("LoggingConfig: {LogFormat: xml}"),
    "the name of Main needs the name of Main": template("FunctionName: !Ref Main"),
    "cannot name a variable": template('Environment: {Variables: {"\\e[2J": a}}'),
    "Main.Environment.Variables.VALUE: 'Tabel' is neither": with_variable("!Ref Tabel"),
    "Secret has no value": with_variable("!Ref Secret"),
    "has no attribute 'Name'": with_variable("!GetAtt Target.Name"),
    "'TargetAliasprod' is neither": with_variable("!Ref TargetAliasprod"),
    "Main has no alias": with_variable("!Ref Main.Alias"),
    "cannot evaluate": with_variable("!Join nothing"),
    "has no item '2'": with_variable("!Select [2, !Ref Zones]"),
    "Mappings has no entry": with_variable("!FindInMap [Sizes, prod, Queue]"),
    "Break the cycle": with_variable("!If [Circular, a, b]"),
    "expected text": with_variable("[a, b]"),
    "holds a NUL": with_variable('"a\\0b"'),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_gets_one_line_that_names_it(refusal, cause):
    assert cause in refusal(FAULTS[cause])


@pytest.mark.parametrize("cause", FUNCTION_FAULTS)
def test_a_fault_in_one_function_leaves_out_only_that_one(load, cause):
    reasons = []

    assert list(load(FUNCTION_FAULTS[cause], on_skip=lambda name, why: reasons.append(why))) == ["target"]
    (reason,) = reasons
    assert cause in reason
    assert "template.yaml: Main" in reason
    assert reason.isprintable()


def test_a_fault_in_every_function_stops_the_server(refusal):
    assert "Timeout is '30s'" in refusal(template("").replace("Function: {", "Function: {Timeout: 30s, "))


def test_a_repeated_key_in_a_resource_that_is_not_read_is_harmless(load):
    assert "Main" in load(template("", "Queue: {Type: AWS::SQS::Queue, Properties: {A: 1, A: 2}}"))


@pytest.mark.parametrize(("content", "cause"), [('{\n"a": [1 2]}', "line 2"), ('{"a": 1, "a": 2}', "appears twice")])
def test_a_fault_in_json_is_named(refusal, content, cause):
    assert cause in refusal(content, name="template.json")


@pytest.mark.parametrize(("given", "cause"), [({"Stag": "dev"}, "no parameter 'Stag'"), ({"Stage": "qa"}, "be 'qa'")])
def test_a_wrong_parameter_is_refused(refusal, given, cause):
    assert cause in refusal(template(), given)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"gone\.yaml: No such file"):
        load_template(tmp_path / "gone.yaml")


@pytest.mark.parametrize("spec", ["shop.orders:handler", "shop/orders.py:handler", "./shop/orders:handler"])
def test_a_handler_alone_is_a_durable_function_named_for_its_module(spec, tmp_path):
    function = function_from_spec(spec, tmp_path)

    assert (function.name, function.handler, function.execution_timeout) == ("orders", "shop.orders.handler", 900)


@pytest.mark.parametrize("spec", ["app", "app.handler", "app:", ":handler", "../app:handler"])
def test_a_misspelt_handler_is_refused(spec, tmp_path):
    with pytest.raises(ConfigError, match="Write module:attribute"):
        function_from_spec(spec, tmp_path)
