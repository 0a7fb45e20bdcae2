"""What survives the death of the server or a worker, and which files the server will touch."""

import json
import os
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.local.driver import callback, invoke, retry, step, wait
from tests.serving.calls import Held, Puppet, call, describe, ended, event_types, history, refused, serving, start
from tests.serving.harness import Server, eventually

HERE = Path(__file__).parent


@pytest.fixture
def db(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture
def server(db):
    with serving(db=db) as server:
        yield server


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


def test_a_killed_server_keeps_every_acknowledged_checkpoint(server, tmp_path):
    run = Puppet(server, tmp_path, TenantId="acme")
    run.invoked()
    run.checkpoint(step("START"), step("SUCCEED", Payload='"é\ud800"'), step("START", "b"))
    before, old_token, worker = history(server, run.arn), run.token, run.call["pid"]
    server.kill()
    eventually(lambda: not alive(worker))
    server.restart()

    state = run.invoked()
    assert (state["a"]["StepDetails"]["Result"], state["b"]["Status"]) == ('"é\ud800"', "STARTED")
    assert run.call["tenant"] == "acme"
    *kept, cut_short = history(server, run.arn)
    assert kept == before
    assert cut_short["InvocationCompletedDetails"]["Error"]["Payload"]["ErrorType"] == "Runtime.ExitError"
    run.token = old_token
    with refused("InvalidParameterValueException", "Invalid checkpoint token"):
        run.checkpoint()
    assert run.finish()["Status"] == "SUCCEEDED"


def test_restarts_do_not_count_as_the_functions_failures(server, tmp_path):
    run = Puppet(server, tmp_path)
    for _ in range(5):
        run.invoked()
        assert server.stop() == 0
        server.restart()
    run.invoked()
    assert run.finish()["Status"] == "SUCCEEDED"


def test_a_killed_worker_is_replaced_even_across_a_restart(server, tmp_path):
    run = Puppet(server, tmp_path)
    run.invoked()
    run.checkpoint(step("START"), step("SUCCEED", Payload="1"))
    os.kill(run.call["pid"], signal.SIGKILL)
    eventually(lambda: "InvocationCompleted" in event_types(server, run.arn))
    server.restart()

    assert run.invoked()["a"]["Status"] == "SUCCEEDED"


def test_timers_and_callbacks_go_on_after_a_restart(server, tmp_path):
    run = Puppet(server, tmp_path)
    run.invoked()
    started = run.checkpoint(callback("c"), wait("w", 2), step("START", "s"), retry("s", 2))
    run.suspend()
    server.restart()

    state = run.invoked()
    assert (state["w"]["Status"], state["s"]["Status"]) == ("SUCCEEDED", "READY")
    server.client().send_durable_execution_callback_success(
        CallbackId=started[0]["CallbackDetails"]["CallbackId"], Result=b"yes"
    )
    server.restart()
    assert run.invoked()["c"]["CallbackDetails"]["Result"] == "yes"
    assert set(run.call["event"]["UpdatedOperationIds"]) == {"c", "w", "s"}


def test_chained_invokes_go_on_after_a_restart(server, tmp_path):
    run, durable, plain = Puppet(server, tmp_path), Held(tmp_path), Held(tmp_path)
    run.invoked()
    run.checkpoint(
        invoke("d", "Puppet:$LATEST", Payload=json.dumps(durable.folder)),
        invoke("p", "Plain", Payload=json.dumps({"hold": plain.folder})),
    )
    run.suspend()
    child = durable.arrival()["event"]["DurableExecutionArn"]
    plain.arrival()
    server.restart()

    assert durable.arrival()["event"]["DurableExecutionArn"] == child
    plain.arrival()
    plain.reply(1)
    assert run.invoked()["p"]["ChainedInvokeDetails"] == {"Result": "1"}
    durable.reply({"Status": "SUCCEEDED", "Result": "2"})
    assert eventually(run.checkpoint)[0]["ChainedInvokeDetails"] == {"Result": "2"}
    assert len(server.client().list_durable_executions_by_function(FunctionName="Puppet")["DurableExecutions"]) == 2


def test_queued_work_runs_after_a_restart_and_finished_work_does_not(db, tmp_path):
    held, done, queued = Held(tmp_path), tmp_path / "done", tmp_path / "queued"
    with serving("--max-workers", 1, db=db) as server:
        for event in ({"touch": str(done)}, {"hold": held.folder}, {"touch": str(queued)}):
            start(server, "Plain", event)
        held.arrival()
        arn = start(server, "Instant:live")
        done.unlink()
        server.restart()
        held.arrival()
        held.reply(None)

        eventually(queued.exists)
        assert ended(server, arn)["Status"] == "SUCCEEDED"
        assert not done.exists()


def test_a_failing_event_is_tried_three_times(db):
    def skip_the_delays():
        """Gives the attempts that each queued event has had."""
        call(server, "Plain", {})  # the one worker takes this once the attempt is over
        server.stop()
        with closing(sqlite3.connect(db)) as connection, connection:
            connection.execute("UPDATE queue SET json = json_set(json, '$.due_at', 0)")
            return [json.loads(text)["attempts"] for (text,) in connection.execute("SELECT json FROM queue")]

    with serving("--max-workers", 1, db=db) as server:
        start(server, "Plain", {"raise": "again"})
        for attempt, left in [(1, [1]), (2, [2]), (3, [])]:
            if attempt > 1:
                server.restart()
            eventually(lambda attempt=attempt: server.output().count("ValueError: again") == attempt)
            assert skip_the_delays() == left


def test_pauses_names_deletions_and_logs_are_kept(server, tmp_path):
    client, run = server.client(), Puppet(server, tmp_path)
    run.invoked()
    client.pause_durable_execution(**run.which, Reason="audit")
    named = call(server, "Instant:live", DurableExecutionName="kept")["DurableExecutionArn"]
    deleted = call(server, "Instant:live")["DurableExecutionArn"]
    client.delete_durable_execution(DurableExecutionArn=deleted)
    call(server, "Plain", {"print": ["kept"]})
    server.restart()

    assert describe(server, run.arn)["Status"] == "PAUSED"
    assert start(server, "Instant:live", DurableExecutionName="kept") == named
    with refused("ResourceNotFoundException"):
        describe(server, deleted)
    assert server.client("logs").filter_log_events(logGroupName="/aws/lambda/Plain")["events"][0]["message"] == "kept\n"
    client.resume_durable_execution(**run.which)
    run.invoked()


def test_work_waits_while_its_function_is_not_served(server, db, tmp_path):
    run = Puppet(server, tmp_path)
    run.invoked()
    server.kill()
    with Server("flows:handler", cwd=HERE / "app", db=db) as other:
        assert describe(other, run.arn)["Status"] == "RUNNING"
        assert "Puppet:$LATEST is not served" in other.output()
    server.restart()
    run.invoked()
    assert run.finish()["Status"] == "SUCCEEDED"


def test_without_a_database_nothing_is_kept(tmp_path):
    with serving(cwd=tmp_path) as server:
        arn = start(server, "Instant:live")
        server.restart()
        with refused("ResourceNotFoundException"):
            describe(server, arn)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_checkpoint_writes_no_more_as_history_grows(server, tmp_path):
    def bytes_written():
        return int(Path(f"/proc/{server.pid}/io").read_text().split()[3])

    def usual_cost(prefix):
        costs = []
        for n in range(21):
            before = bytes_written()
            run.checkpoint(step("START", f"{prefix}{n}"))
            costs.append(bytes_written() - before)
        return sorted(costs)[10]

    run = Puppet(server, tmp_path)
    run.invoked()
    early = usual_cost("early")
    for batch in range(20):  # these fail at once, so the execution also gathers changes made by the service
        run.checkpoint(*[invoke(f"operation-{batch}-{n}", "Nobody") for n in range(250)])
    assert 0 < usual_cost("late") <= 2 * early


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_change_that_cannot_be_saved_is_not_acknowledged(server, tmp_path):
    run = Puppet(server, tmp_path)
    run.invoked()
    run.checkpoint(step("START"))
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (300_000, 300_000))
    with refused("ServiceException"):
        run.checkpoint(step("SUCCEED", Payload="x" * 250_000))

    assert server.process.wait(60) == 2
    assert "cannot be written" in server.output()
    server.restart()
    assert run.invoked()["a"]["Status"] == "STARTED"


def test_a_database_of_schema_1_is_still_read(db):
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript((HERE / "schema-1.sql").read_text())
    with serving(db=db) as server:
        client = server.client()
        (saved,) = client.list_durable_executions_by_function(FunctionName="Flow")["DurableExecutions"]
        arn = saved["DurableExecutionArn"]
        assert json.loads(describe(server, arn)["Result"])["input"] == "saved"
        details = history(server, arn)[1]["ChainedInvokeStartedDetails"]
        assert describe(server, details["DurableExecutionArn"])["InputPayload"] == '"saved"'
        assert server.client("logs").filter_log_events(logGroupName="/aws/lambda/Plain")["events"]
