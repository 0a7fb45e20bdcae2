import pytest

from tests.local.driver import Driver


@pytest.fixture
def run():
    return Driver()
