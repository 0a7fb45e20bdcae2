"""What the command creates and deletes, against stubbed AWS clients."""

import io
import json
import re
import signal
from datetime import UTC, datetime
from functools import cache
from types import SimpleNamespace

import boto3
import pytest
from botocore.stub import ANY, Stubber

from first_run.command import interrupt_on_signals, main
from first_run.findings import Verdict
from first_run.running import run_checks
from first_run.template import TEMPLATE

NAME = "durable-first-run-000000000000"
ACCOUNT = "123456789012"
BUCKET = {"Bucket": NAME, "ExpectedBucketOwner": ACCOUNT}
STACK = {"StackName": NAME}
FUNCTION = f"arn:aws:lambda:eu-west-1:{ACCOUNT}:function:{NAME}:$LATEST"
NOW = datetime(2026, 1, 1, tzinfo=UTC)
EXECUTION = {
    "DurableExecutionArn": f"{FUNCTION}/durable-execution/name/1",
    "DurableExecutionName": "name",
    "FunctionArn": FUNCTION,
    "StartTimestamp": NOW,
}
ARN = {"DurableExecutionArn": EXECUTION["DurableExecutionArn"]}
HELD = json.dumps({"verdict": "held", "seen": "It came back"})
RUN = ["--yes", "--only", "timer-step"]


class Account:
    """Answers only the calls that a test has told it to expect."""

    def __init__(self, session, region):
        self.region_name = region
        services = ("sts", "s3", "cloudformation", "lambda")
        self.stubs = [Stubber(session.client(service, region)) for service in services]
        self.sts, self.s3, self.stacks, self.functions = self.stubs
        self.client = {service: stub.client for service, stub in zip(services, self.stubs, strict=True)}.get
        for stub in self.stubs:
            stub.activate()

    def signs_in(self):
        self.sts.add_response("get_caller_identity", {"Account": ACCOUNT, "Arn": f"arn:aws:iam::{ACCOUNT}:user/ada"})

    def takes_the_code(self):
        self.signs_in()
        place = {"CreateBucketConfiguration": {"LocationConstraint": self.region_name}}
        self.s3.add_response(
            "create_bucket", {}, {"Bucket": NAME, **({} if self.region_name == "us-east-1" else place)}
        )
        self.s3.add_response("put_object", {}, {**BUCKET, "Key": "function.zip", "Body": b"code"})

    def deploys(self, ending="CREATE_COMPLETE"):
        self.takes_the_code()
        request = {**STACK, "TemplateBody": json.dumps(TEMPLATE), "Capabilities": ["CAPABILITY_IAM"], "OnFailure": ANY}
        self.stacks.add_response("create_stack", {}, request)
        self.stack_is("CREATE_IN_PROGRESS", ending)

    def stack_is(self, *statuses):
        for status in statuses:
            stack = {**STACK, "CreationTime": NOW, "StackStatus": status}
            self.stacks.add_response("describe_stacks", {"Stacks": [stack]}, STACK)

    def explains(self, status, reason):
        event = {**STACK, "StackId": "1", "EventId": "1", "Timestamp": NOW, "LogicalResourceId": "Role"}
        event |= {"ResourceStatus": status, "ResourceStatusReason": reason}
        self.stacks.add_response("describe_stack_events", {"StackEvents": [event]}, STACK)

    def runs(self, **ending):
        self.functions.add_response("invoke", ARN)
        self.functions.add_client_error("get_durable_execution", "ResourceNotFoundException", http_status_code=404)
        for state in ({"Status": "RUNNING"}, ending or {"Status": "SUCCEEDED", "Result": HELD}):
            request = {**ARN, "IncludeExecutionData": True}
            self.functions.add_response("get_durable_execution", EXECUTION | state, request)

    def begins_deleting(self, running=False):
        for status in ("RUNNING", "PAUSING", "PAUSED"):
            found = [{**EXECUTION, "Status": status}] if running and status == "RUNNING" else []
            request = {"FunctionName": NAME, "Statuses": [status]}
            self.functions.add_response("list_durable_executions_by_function", {"DurableExecutions": found}, request)
            if found:
                self.functions.add_response("stop_durable_execution", {"StopTimestamp": NOW}, ARN)
        self.stacks.add_response("delete_stack", {}, STACK)
        self.stack_is("DELETE_IN_PROGRESS")

    def deletes(self, running=False):
        self.begins_deleting(running)
        self.stacks.add_client_error("describe_stacks", "ValidationError", f"Stack with id {NAME} does not exist")
        self.deletes_the_bucket()

    def deletes_the_bucket(self):
        self.s3.add_response("delete_object", {}, {**BUCKET, "Key": "function.zip"})
        self.s3.add_response("delete_bucket", {}, BUCKET)


@cache
def shared_session():
    """Loads each service's model once."""
    return boto3.Session()


def interrupt(stub, call):
    def ctrl_c(**_):
        raise KeyboardInterrupt

    stub.client.meta.events.register(f"provide-client-params.*.{call}", ctrl_c)


@pytest.fixture
def account(request, monkeypatch):
    account = Account(shared_session(), getattr(request, "param", "eu-west-1"))
    monkeypatch.setattr(boto3, "Session", lambda **_: account)
    monkeypatch.setattr("first_run.command.bundle", lambda: b"code")
    monkeypatch.setattr("first_run.deployment.uuid", SimpleNamespace(uuid4=lambda: SimpleNamespace(hex="0" * 32)))
    monkeypatch.setattr("first_run.deployment._POLL_SECONDS", 0)
    monkeypatch.setattr("first_run.running._POLL_SECONDS", 0)
    yield account
    for stub in account.stubs:
        stub.assert_no_pending_responses()


@pytest.mark.parametrize("account", ["eu-west-1", "us-east-1"], indirect=True)
def test_a_run_says_what_it_will_create_and_deletes_it(account, capsys):
    account.deploys()
    account.runs()
    account.deletes()

    status = main([*RUN, "--json"])

    printed = capsys.readouterr()
    assert (status, json.loads(printed.out)["checks"][0]["seen"]) == (0, "It came back")
    assert re.match(f"(?s)In account {ACCOUNT}, Region {account.region_name}.*bucket {NAME}.*Deploying", printed.err)
    assert printed.err.endswith("Deleted.\n")


@pytest.mark.parametrize(("answer", "terminal"), [("n\n", True), ("", True), ("y\n", False)])
def test_nothing_is_created_without_consent(account, monkeypatch, capsys, answer, terminal):
    account.signs_in()
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: terminal, readline=io.StringIO(answer).readline))

    assert main([]) == 2
    assert "Nothing was created" in capsys.readouterr().err


def test_keep_leaves_everything_and_says_how_to_delete_it(account, monkeypatch, capsys):
    account.deploys()
    account.runs()
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True, readline=lambda: "y\n"))

    assert main(["--only", "timer-step", "--keep", "--profile", "my sandbox"]) == 0
    assert capsys.readouterr().err.splitlines()[-2:] == [
        f"  aws cloudformation delete-stack --stack-name {NAME} --region eu-west-1 --profile 'my sandbox'",
        f"  aws s3 rb s3://{NAME} --force --region eu-west-1 --profile 'my sandbox'",
    ]


def test_a_stack_that_fails_is_explained_and_deleted(account, capsys):
    account.deploys("CREATE_FAILED")
    account.explains("CREATE_FAILED", "not authorized to perform iam:CreateRole")
    account.deletes()

    assert main(RUN) == 2
    assert "Role: not authorized to perform iam:CreateRole" in capsys.readouterr().err


def test_only_the_bucket_is_deleted_if_the_stack_is_denied(account, capsys):
    account.takes_the_code()
    account.stacks.add_client_error("create_stack", "AccessDenied", "no CreateStack", 403)
    account.deletes_the_bucket()

    assert main(RUN) == 2
    assert "no CreateStack" in capsys.readouterr().err


def test_ctrl_c_stops_the_executions_and_deletes_the_stack(account):
    account.deploys()
    account.functions.add_response("invoke", ARN)
    interrupt(account.functions, "GetDurableExecution")
    account.deletes(running=True)

    assert main(RUN) == 130


def test_sigterm_cleans_up_too(account):
    account.deploys()
    account.functions.client.meta.events.register(
        "provide-client-params.*.Invoke", lambda **_: signal.raise_signal(signal.SIGTERM)
    )
    account.deletes()
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    interrupt_on_signals()
    try:
        assert main(RUN) == 130
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def test_an_interrupted_run_reports_what_it_had_found(account, monkeypatch, capsys):
    def interrupted(client, function, names, at_once):
        yield from run_checks(client, function, names[:1])
        raise KeyboardInterrupt

    monkeypatch.setattr("first_run.command.run_checks", interrupted)
    account.deploys()
    account.runs()
    account.deletes()

    assert main([*RUN, "timer-wait"]) == 130
    assert "1 held, 0 did not hold, 1 could not be checked" in capsys.readouterr().out


def test_a_failed_deletion_names_only_what_is_left(account, capsys):
    account.deploys()
    account.runs()
    account.begins_deleting()
    account.stack_is("DELETE_FAILED")
    account.explains("DELETE_FAILED", "not authorized to perform iam:DeleteRole")
    account.deletes_the_bucket()

    assert main(RUN) == 3
    said = capsys.readouterr().err
    assert "iam:DeleteRole" in said
    assert said.endswith(f"left:\n  aws cloudformation delete-stack --stack-name {NAME} --region eu-west-1\n")


def test_ctrl_c_during_the_deletion_says_how_to_finish_it(account, capsys):
    account.deploys()
    account.runs()
    interrupt(account.functions, "ListDurableExecutionsByFunction")

    assert main(RUN) == 3
    assert re.search("delete-stack .*\n  aws s3 rb", capsys.readouterr().err)


def test_an_execution_that_fails_is_not_counted_as_held(account, capsys):
    account.deploys()
    account.runs(Status="FAILED", Error={"ErrorType": "Runtime.ImportModuleError"})
    account.deletes()

    assert main([*RUN, "--json"]) == 1
    [check] = json.loads(capsys.readouterr().out)["checks"]
    assert check["verdict"] == "could not be checked"
    assert "Runtime.ImportModuleError" in check["seen"]


def test_an_execution_that_never_ends_is_given_up(account):
    account.functions.add_response("invoke", ARN)
    account.functions.add_response("get_durable_execution", {**EXECUTION, "Status": "PAUSED"})

    [(_, finding)] = run_checks(account.functions.client, NAME, ["pause"], seconds=0)

    assert (finding.verdict, finding.seen) == (Verdict.UNCHECKED, "No finding after 0 s: the execution is PAUSED")


def test_a_missing_region_names_the_option(account, capsys):
    account.region_name = None

    assert main(RUN) == 2
    assert "--region" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (["--endpoint-url", "127.0.0.1:9"], "such as http://"),
        (["--endpoint-url", ""], "such as http://"),
        (["--endpoint-url", "http://127.0.0.1:9", "--keep"], "leave out --keep"),
        (["--only", "timer"], "timer-step"),
    ],
)
def test_bad_options_name_the_fix(capsys, arguments, fix):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)

    assert fix in capsys.readouterr().err
