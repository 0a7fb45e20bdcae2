"""Creating and deleting what a run needs in an account."""

import json
import shlex
import time
import uuid
from contextlib import suppress
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from .running import stop_open_executions
from .template import CODE_KEY, TEMPLATE

_POLL_SECONDS = 3
_PATIENCE_SECONDS = 900


class DeploymentError(Exception):
    pass


class Deployment:
    """Its name is drawn at random, so it never touches what another run, or anyone else, has made."""

    def __init__(self, session: Any, profile: str | None = None) -> None:
        self.name = f"durable-first-run-{uuid.uuid4().hex[:12]}"
        self.region: str = session.region_name
        self.functions = session.client("lambda")
        self._profile = profile
        self._s3 = session.client("s3")
        self._stacks = session.client("cloudformation")
        identity = session.client("sts").get_caller_identity()
        self.account: str = identity["Account"]
        self._caller: str = identity["Arn"]
        self._bucket = {"Bucket": self.name, "ExpectedBucketOwner": self.account}
        self._may_have_bucket = self._may_have_stack = False

    def plan(self) -> str:
        return (
            f"In account {self.account}, Region {self.region}, as {self._caller}, this will create:\n"
            f"  the S3 bucket {self.name}, for the function's code\n"
            f"  the CloudFormation stack {self.name}: a Lambda function, its IAM role and its log group"
        )

    def create(self, code: bytes) -> None:
        # Each flag is set before its call, which may take effect even if it is interrupted.
        self._may_have_bucket = True
        # S3 refuses to be told its default Region.
        place = {"CreateBucketConfiguration": {"LocationConstraint": self.region}} if self.region != "us-east-1" else {}
        try:
            self._s3.create_bucket(Bucket=self.name, **place)
        except ClientError as error:
            self._may_have_bucket = not _denied(error)
            raise
        self._s3.put_object(**self._bucket, Key=CODE_KEY, Body=code)
        self._may_have_stack = True
        try:
            self._stacks.create_stack(
                StackName=self.name,
                TemplateBody=json.dumps(TEMPLATE),
                Capabilities=["CAPABILITY_IAM"],
                OnFailure="DO_NOTHING",
            )
        except ClientError as error:
            self._may_have_stack = not _denied(error)
            raise
        self._settle("CREATE_COMPLETE", "CREATE_FAILED")

    def delete(self) -> list[str]:
        """Deletes all that it can, and returns the reasons for what it could not."""
        problems = []
        for delete in (self._delete_stack, self._delete_bucket):
            try:
                delete()
            except (BotoCoreError, ClientError, DeploymentError) as error:
                problems.append(str(error))
        return problems

    def by_hand(self) -> str:
        """The commands that delete what may be left."""
        where = shlex.join(["--region", self.region, *(["--profile", self._profile] if self._profile else [])])
        commands = {
            f"  aws cloudformation delete-stack --stack-name {self.name} {where}": self._may_have_stack,
            f"  aws s3 rb s3://{self.name} --force {where}": self._may_have_bucket,
        }
        return "\n".join(command for command, needed in commands.items() if needed)

    def _delete_stack(self) -> None:
        if self._may_have_stack:
            stop_open_executions(self.functions, self.name)  # so that none holds up the function's deletion
            self._stacks.delete_stack(StackName=self.name)
            self._settle("DELETE_COMPLETE", "DELETE_FAILED")
            self._may_have_stack = False

    def _delete_bucket(self) -> None:
        if self._may_have_bucket:
            try:
                self._s3.delete_object(**self._bucket, Key=CODE_KEY)
                self._s3.delete_bucket(**self._bucket)
            except ClientError as error:
                if error.response["Error"]["Code"] != "NoSuchBucket":
                    raise
            self._may_have_bucket = False

    def _settle(self, wanted: str, failed: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (status := self._status()) != wanted:
            if status in (failed, "DELETE_COMPLETE") or time.monotonic() > deadline:
                raise DeploymentError(f"The stack {self.name} is {status}.{self._reasons(failed)}")
            time.sleep(_POLL_SECONDS)

    def _status(self) -> str:
        try:
            return str(self._stacks.describe_stacks(StackName=self.name)["Stacks"][0]["StackStatus"])
        except ClientError as error:
            if "does not exist" not in error.response["Error"].get("Message", ""):
                raise
            return "DELETE_COMPLETE"

    def _reasons(self, failed: str) -> str:
        with suppress(ClientError):
            events = self._stacks.describe_stack_events(StackName=self.name)["StackEvents"]
            return "".join(
                f"\n  {event['LogicalResourceId']}: {event.get('ResourceStatusReason', failed)}"
                for event in reversed(events)
                if event["ResourceStatus"] == failed
            )
        return ""


def _denied(error: ClientError) -> bool:
    """Whether the call surely made nothing. A delete would then be denied too, and raise a false alarm."""
    return bool(error.response["ResponseMetadata"].get("HTTPStatusCode") == 403)
