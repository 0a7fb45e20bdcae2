"""The directory, through boto3 on moto."""

import itertools
import json
from contextlib import closing
from functools import cache

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, EndpointConnectionError
from moto import mock_aws

from durable_execution import InboxClosedError, durable_execution
from durable_execution.client.client import client_over
from durable_execution.integrations.dynamodb import Directory, DirectoryError
from durable_execution.testing import LocalRunner
from durable_execution.testing.ports import LocalCalls
from tests.messages.support import Add, Calls, Leave, counter, log_lines

from .test_powertools_idempotency import ask_moto

TABLE = "executions"
HISTORY = "get_durable_execution_history"
_session = cache(boto3.Session)


class Table:
    """Can lose the writes to it, or refuse them."""

    def __init__(self, client):
        self.client, self.writes = client, "kept"
        self.get_item = client.get_item

    def put_item(self, **parameters):
        if self.writes == "denied":
            raise ClientError({"Error": {"Code": "AccessDeniedException", "Message": "No"}}, "PutItem")
        return self.client.put_item(**parameters) if self.writes == "kept" else {}

    def items(self):
        return self.client.scan(TableName=TABLE)["Items"]


@pytest.fixture(name="table")
def table_fixture():
    with mock_aws(config={"core": {"reset_boto3_session": False}}):
        config = Config(retries={"total_max_attempts": 1})
        with closing(_session().client("dynamodb", config=config)) as client:
            client.meta.events.register("before-send", ask_moto)
            client.create_table(
                TableName=TABLE,
                KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
                AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
                BillingMode="PAY_PER_REQUEST",
            )
            yield Table(client)


class Service:
    def __init__(self, table, each=3, name=TABLE):
        self.directory = Directory(name, client=table)
        self.runner = LocalRunner(counter(each=each), directory=self.directory)
        self.calls = Calls(self.runner)

    def client(self):
        """One that knows nothing yet, as in a new process."""
        return client_over(LocalCalls(self.runner._world, self.runner._call_from_outside), self.directory)

    def start(self, total=0):
        return self.client().start("workflow", total, name="sum")

    async def rest(self, arn, seconds=1):
        await self.runner._handle(arn).advance(seconds)


async def test_new_senders_read_no_history_even_across_hand_overs(table):
    service = Service(table)
    arn = service.start()
    for _ in range(7):
        await service.rest(arn)
        service.client().send(arn, Add(1))
    await service.rest(arn)

    assert (service.client().published(arn), service.calls.made.count(HISTORY)) == (7, 0)
    assert service.client().find("workflow", "sum") == service.runner._handle(arn).chain[2]


@pytest.mark.parametrize("writes", ["lost", "denied"])
async def test_a_stale_listing_costs_a_read_and_never_a_message(table, writes, capsys):
    service = Service(table)
    await service.rest(arn := service.start())
    table.writes = writes

    assert [service.client().ask(arn, Add(1)) for _ in range(10)] == list(range(1, 11))
    warnings = [line["message"] for line in log_lines(capsys) if line["level"] == "WARNING"]
    assert any("dynamodb:PutItem" in warning for warning in warnings) == (writes == "denied")


async def test_a_refused_write_is_made_again_without_a_new_message(table):
    service = Service(table, each=None)
    await service.rest(arn := service.start())
    table.writes = "denied"
    service.client().ask(arn, Add(5))
    await service.rest(arn)
    table.writes = "kept"
    await service.rest(arn, 120)

    assert service.client().published(arn) == 5


async def test_an_ended_chain_refuses_senders_and_keeps_its_value(table):
    service = Service(table)
    arn = service.start(4)
    service.client().send(arn, Leave())
    await service.rest(arn)

    with pytest.raises(InboxClosedError, match="has ended"):
        service.client().send(arn, Add(1))
    assert service.client().published(arn) == 4


async def test_a_name_outlives_its_first_execution(table):
    service = Service(table, each=1)
    service.client().ask(arn := service.start(), Add(1))
    await service.rest(arn)
    service.client().delete(arn, follow=False)  # as the end of its retention would

    successor = service.client().find("workflow", "sum")

    assert service.start() == successor != arn
    assert service.client().ask(arn, Add(1)) == 2
    with pytest.raises(Exception, match="another input"):
        service.start(99)


async def test_a_superseded_invocation_cannot_put_back_an_older_listing(table):
    service = Service(table)
    await service.rest(arn := service.start())
    older = service.directory._find("workflow", "sum")
    service.client().ask(arn, Add(1))
    await service.rest(arn)

    service.directory._store(older, is_new=False)

    assert service.client().published(arn) == 1


async def test_a_missing_table_fails_a_named_start_and_nothing_else(table, caplog):
    service = Service(table, name="absent")
    with pytest.raises(DirectoryError, match="Create the table"):
        service.start()

    assert service.client().ask(service.client().start("workflow", 1), Add(1)) == 2
    assert "Could not read the directory" in caplog.text


@pytest.mark.parametrize(("faults", "status"), [(2, "SUCCEEDED"), (99, "FAILED")])
async def test_a_workflow_that_starts_another_by_name_waits_for_the_table(table, faults, status):
    def get_item(**parameters):
        if next(reads) < faults:
            raise EndpointConnectionError(endpoint_url="the table")
        return table.client.get_item(**parameters)

    @durable_execution
    async def handler(event, ctx):
        await ctx.start("Counter", 0, execution_name="sum")

    table.get_item, reads = get_item, itertools.count()
    execution = await LocalRunner(handler, {"Counter": counter()}, directory=Directory(TABLE, client=table)).run()

    assert (execution.status, execution.error is None or execution.error.type == "InvokeError") == (status, True)


async def test_an_item_of_a_later_release_is_not_misread(table):
    table.put_item(TableName=TABLE, Item={"id": {"S": "name/workflow/sum"}, "version": {"N": "2"}})

    with pytest.raises(DirectoryError, match="Upgrade the SDK"):
        Service(table).start()


@pytest.mark.parametrize(
    ("make", "message"),
    [(lambda: Directory("a b"), "table's name or ARN"), (lambda: Directory("table", client=json), "boto3.client")],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
