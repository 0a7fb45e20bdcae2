import copy
from dataclasses import dataclass
from decimal import Decimal

import boto3
import pytest
from aws_lambda_powertools.utilities.idempotency import DynamoDBPersistenceLayer, IdempotencyConfig, idempotent_function
from moto import mock_aws
from moto.core.models import botocore_stubber
from pydantic import BaseModel, SecretStr

from durable_execution import durable_execution
from durable_execution.integrations.powertools import idempotent
from durable_execution.testing import LocalRunner

from ..plugins.stories import Declined, patient

ORDER = {"id": "order-7", "total": "9.50"}


@dataclass
class Receipt:
    total: Decimal


class Shop:
    def __init__(self, client):
        self.client = client
        self.store = DynamoDBPersistenceLayer("keys", boto3_client=client)
        self.charges = []

    def runner(self, **config):
        @durable_execution(cancellable=True)
        @idempotent(persistence_store=self.store, config=IdempotencyConfig(event_key_jmespath="id", **config))
        async def checkout(order, ctx) -> Receipt:
            await ctx.step(lambda step, token: self.charges.append(order), name="charge")
            await ctx.wait(60)
            if order.get("bad"):
                raise Declined("no funds")
            return Receipt(Decimal(order["total"]))

        return LocalRunner(checkout)

    def statuses(self):
        return [item["status"]["S"] for item in self.client.scan(TableName="keys")["Items"]]


def ask_moto(event_name, request, **_):
    """moto picks a service by its host name. The client keeps its closed loopback port, so nothing can be sent out."""
    disguised = copy.copy(request)
    disguised.url = "https://dynamodb.us-east-1.amazonaws.com/"
    return botocore_stubber(event_name, disguised)


@pytest.fixture
def shop():
    with mock_aws(config={"core": {"reset_boto3_session": False}}):
        client = boto3.client("dynamodb")
        client.meta.events.register("before-send", ask_moto)
        client.create_table(
            TableName="keys",
            KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        yield Shop(client)


async def test_a_duplicate_is_refused_while_the_first_is_suspended_and_later_gets_its_result(shop):
    first = await shop.runner().start(ORDER)
    assert (await shop.runner().run(ORDER)).error.type == "IdempotencyAlreadyInProgressError"
    assert shop.statuses() == ["INPROGRESS"]

    await first.wait()
    later = await shop.runner().run(ORDER)

    assert first.result == later.result == Receipt(Decimal("9.50"))
    assert (shop.charges, shop.statuses()) == ([ORDER], ["COMPLETED"])


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("step", ["idempotency-claim", "idempotency-save"])
async def test_an_execution_is_not_refused_by_its_own_record_after_a_crash(shop, when, step):
    execution = await shop.runner().crash(**{when: step}).run(ORDER)

    assert (execution.status, shop.charges, shop.statuses()) == ("SUCCEEDED", [ORDER], ["COMPLETED"])


async def test_a_crash_does_not_let_a_duplicate_in(shop):
    await shop.runner().start(ORDER)

    duplicate = await shop.runner().crash(before="idempotency-claim").run(ORDER)

    assert (duplicate.error.type, shop.charges) == ("IdempotencyAlreadyInProgressError", [ORDER])


async def test_a_failure_frees_the_key(shop):
    execution = await shop.runner().crash(before="idempotency-release").run(ORDER | {"bad": True})

    assert (execution.error.type, shop.statuses()) == ("Declined", [])


async def test_a_cancel_frees_the_key_and_stores_no_result(shop):
    execution = await shop.runner().start(ORDER)
    await execution.cancel()
    await execution.wait()

    assert (execution.error.type, shop.statuses()) == ("ExecutionCanceled", [])


async def test_a_lapsed_claim_does_not_free_its_successors(shop):
    first = await shop.runner(expires_after_seconds=-5).start(ORDER)
    shop.store.expires_after_seconds = 3600
    await shop.runner(expires_after_seconds=-5).start(ORDER)
    await first.cancel()
    await first.wait()

    assert (len(shop.charges), shop.statuses()) == (2, ["INPROGRESS"])


async def test_the_config_validates_payloads_and_hooks_responses(shop):
    runner = shop.runner(payload_validation_jmespath="total", response_hook=lambda response, record: {"total": "0"})
    await runner.run(ORDER)

    assert (await runner.run(ORDER | {"total": "1"})).error.type == "IdempotencyValidationError"
    assert (await runner.run(ORDER)).result == Receipt(Decimal(0))


async def test_a_missing_key_can_be_refused(shop):
    execution = await shop.runner(raise_on_no_idempotency_key=True).run({})

    assert (execution.error.type, execution.invocations, shop.charges) == ("IdempotencyKeyError", 1, [])


async def test_a_store_that_is_down_is_retried_and_then_named(shop):
    shop.client.delete_table(TableName="keys")

    execution = await shop.runner().run(ORDER)

    assert (execution.error.type, execution.invocations, shop.charges) == ("IdempotencyPersistenceLayerError", 6, [])
    assert "ResourceNotFoundException" in execution.error.message


async def test_it_can_be_switched_off(shop, monkeypatch):
    monkeypatch.setenv("POWERTOOLS_IDEMPOTENCY_DISABLED", "true")

    assert ((await shop.runner().run(ORDER)).status, shop.statuses()) == ("SUCCEEDED", [])


async def test_idempotent_function_spares_a_repeated_step_its_effect(shop):
    config = IdempotencyConfig()

    @idempotent_function(data_keyword_argument="key", persistence_store=shop.store, config=config)
    def charge(key):
        shop.charges.append(key)
        return "paid"

    @durable_execution
    async def checkout(order, ctx):
        config.register_lambda_context(ctx.lambda_context)
        return await ctx.step(lambda step, token: charge(key=step.idempotency_key), name="charge")

    execution = await LocalRunner(checkout).crash(before="charge").run()

    assert (execution.result, len(shop.charges)) == ("paid", 1)


def test_the_wrong_order_of_decorators_is_refused(shop):
    with pytest.raises(TypeError, match="below @durable_execution"):
        idempotent(persistence_store=shop.store)(durable_execution(patient))


class Signed(BaseModel):
    id: str
    token: SecretStr


async def test_an_event_may_hold_a_secret(shop):
    @durable_execution
    @idempotent(persistence_store=shop.store, config=IdempotencyConfig(event_key_jmespath="id"))
    async def checkout(order: Signed, ctx) -> int:
        return len(order.token.get_secret_value())

    execution = await LocalRunner(checkout).run({"id": "order-7", "token": "hunter2"})

    assert (execution.result, shop.statuses()) == (7, ["COMPLETED"])
