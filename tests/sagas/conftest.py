import pytest

from .shop import CANCELS, Ledger


@pytest.fixture
def ledger():
    return Ledger()


@pytest.fixture(params=CANCELS)
def cancel(request):
    return request.param
