"""`pytest tests/integration --stack NAME`, with stand-ins for AWS on loopback."""

import os
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import boto3
import pytest
from botocore.stub import Stubber

from tests.integration.stacks import TEMPLATE, Stack, deployed_names
from tests.serving.harness import Server

DEPLOYED = f"""
Resources:
  Renamed:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: mine-CancelStrayError-X1
      Runtime: python3.13
      CodeUri: {TEMPLATE.parent / "integration_functions"}
      Handler: workflows.cancellation.stray_cancel_error
      Timeout: 60
      DurableConfig: {{ExecutionTimeout: 60}}
"""
LISTING = b"""<ListStackResourcesResponse><ListStackResourcesResult><StackResourceSummaries><member>
<LogicalResourceId>CancelStrayError</LogicalResourceId><PhysicalResourceId>mine-CancelStrayError-X1</PhysicalResourceId>
<ResourceType>AWS::Lambda::Function</ResourceType>
</member></StackResourceSummaries></ListStackResourcesResult></ListStackResourcesResponse>"""
NO_STACK = b"<ErrorResponse><Error><Code>ValidationError</Code><Message>No such stack</Message></Error></ErrorResponse>"


class CloudFormation(BaseHTTPRequestHandler):
    def do_POST(self):
        request = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        found = request["StackName"] == ["mine"] and "Credential=my-key/" in self.headers["Authorization"]
        self.send_response(200 if found else 400)
        self.end_headers()
        self.wfile.write(LISTING if found else NO_STACK)

    def log_message(self, *_):
        pass


@pytest.fixture
def run_suite():
    with HTTPServer(("127.0.0.1", 0), CloudFormation) as cloudformation:
        threading.Thread(target=cloudformation.serve_forever, args=(0.02,)).start()

        def run(stack, **settings):
            url = f"http://127.0.0.1:{cloudformation.server_port}"
            return subprocess.run(
                [sys.executable, "-m", "pytest", "tests/integration", "--stack", stack, "-k", "stray_cancel"],
                cwd=TEMPLATE.parent,
                env={**os.environ, "AWS_ACCESS_KEY_ID": "my-key", "AWS_ENDPOINT_URL_CLOUDFORMATION": url, **settings},
                capture_output=True,
                text=True,
                timeout=120,
            )

        yield run
        cloudformation.shutdown()


def summary(logical_id, kind="AWS::Lambda::Function", **more):
    facts = {"LastUpdatedTimestamp": 0, "ResourceStatus": "CREATE_COMPLETE"}
    return {"LogicalResourceId": logical_id, "ResourceType": kind, **facts, **more}


def test_the_suite_runs_a_stacks_function_with_the_users_settings(run_suite, tmp_path):
    (tmp_path / "template.yaml").write_text(DEPLOYED)

    with Server("--template", tmp_path / "template.yaml") as server:
        done = run_suite("mine", AWS_ENDPOINT_URL=server.url)
        listed = server.client().list_durable_executions_by_function(FunctionName="mine-CancelStrayError-X1")

    assert done.returncode == 0, done.stdout
    assert [execution["Status"] for execution in listed["DurableExecutions"]] == ["SUCCEEDED"]


def test_an_unknown_stack_ends_the_run_with_one_message(run_suite):
    done = run_suite("other")

    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "Cannot read the stack 'other'" in done.stdout
    assert "No such stack" in done.stdout


def test_functions_are_found_on_every_page():
    first = [summary("A", PhysicalResourceId="mine-A-1"), summary("Role", "AWS::IAM::Role", PhysicalResourceId="r")]
    second = [summary("B", PhysicalResourceId="mine-B-2"), summary("NotYetCreated")]

    with closing(boto3.Session().client("cloudformation")) as client, Stubber(client) as stub:
        stub.add_response(
            "list_stack_resources", {"StackResourceSummaries": first, "NextToken": "2"}, {"StackName": "mine"}
        )
        stub.add_response(
            "list_stack_resources", {"StackResourceSummaries": second}, {"StackName": "mine", "NextToken": "2"}
        )

        assert deployed_names(client, "mine") == {"A": "mine-A-1", "B": "mine-B-2"}


def test_a_function_that_the_stack_lacks_names_the_fix():
    with pytest.raises(LookupError, match=r"no function StepMany\. Deploy"):
        Stack(None, None, {}).runner("StepMany")
