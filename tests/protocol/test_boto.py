import boto3
import pytest
from botocore.loaders import Loader
from botocore.session import Session

from durable_execution.protocol.boto import BotoTransport
from durable_execution.protocol.transport import Reaction, ServiceError
from tests.protocol.server import ARN


def test_a_client_of_another_service_is_refused():
    with pytest.raises(TypeError, match=r"a client for 'sts'\. Pass boto3\.client\('lambda'\)"):
        BotoTransport(boto3.Session().client("sts"))


@pytest.mark.parametrize("value", ["lambda", boto3, Session()])
def test_something_that_is_no_client_is_refused(value):
    with pytest.raises(TypeError, match=f"of type {type(value).__name__}"):
        BotoTransport(value)


def test_a_client_without_the_durable_api_is_refused():
    session = Session()
    session.register_component("data_loader", Loader())
    model = session.get_component("data_loader").load_service_model("lambda", "service-2", api_version=None)
    del model["operations"]["CheckpointDurableExecution"]  # the session's loader keeps this very dict

    with pytest.raises(TypeError, match="Upgrade boto3"):
        BotoTransport(session.create_client("lambda"))


def test_a_request_that_the_client_rejects_is_not_retried(server):
    with pytest.raises(ServiceError, match="CheckpointToken") as raised:
        BotoTransport(boto3.Session().client("lambda")).checkpoint(ARN, b"{}")

    assert raised.value.reaction is Reaction.FAIL_EXECUTION
    assert server.requests == []
