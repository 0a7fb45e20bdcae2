"""pydantic-ai's own `DurableEngineSuite`. Its tests are called from here, as a subclass would load it at collection."""

import pytest

CASES = (
    *("HandleDeferredToolCalls", "IncludeToolReturnSchemas", "Instrumentation", "MCP", "ModelFallback"),
    *("PrefixTools", "SetToolMetadata", "Toolset"),
)
SCENARIOS = tuple(
    f"RunContext.{name}"
    for name in ("emit_from_tool", "enqueue_from_tool", "emit_in_unit", "enqueue_in_unit", "emit_enqueue_from_hook")
)


@pytest.fixture
def suite(kit, monkeypatch):
    from .engine import Suite

    monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
    return Suite()


@pytest.fixture
def engine(kit):
    from .engine import Engine

    return Engine()


def test_no_cell_is_left_out_or_excused(suite):
    tests = {name for name in dir(suite) if name.startswith("test_")}

    assert tests == {"test_case", "test_scenario", "test_concurrent_units_keep_their_results"}
    assert (set(suite.cases), set(suite.scenarios)) == (set(CASES), set(SCENARIOS))
    assert (suite.support, suite.unlisted, suite.recovery.mode) == ({}, "supported", "replay")


@pytest.mark.parametrize("name", CASES)
async def test_a_case(name, suite, engine, tmp_path):
    await suite.test_case(name, engine, can_fork_mid_run=True, count_requests=dict, tmp_path=tmp_path)


@pytest.mark.parametrize("name", SCENARIOS)
async def test_a_scenario(name, suite, engine, tmp_path):
    await suite.test_scenario(name, engine, can_fork_mid_run=True, count_requests=dict, tmp_path=tmp_path)


async def test_concurrent_units_keep_their_results(suite, engine):
    await suite.test_concurrent_units_keep_their_results(engine)
