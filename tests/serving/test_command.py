"""Starting the server, and whom it answers."""

import http.client
import json
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.serving.calls import TEMPLATE, call, serving
from tests.serving.harness import Server, command, environment

LIST = "/2025-12-01/functions/Instant/durable-executions"
CHECKPOINT = "/2025-12-01/durable-executions/x/checkpoint"


@pytest.fixture(scope="module")
def server():
    with serving("--parameter", "Stage=colour=blue") as server:
        yield server


def refusal(*args, program=None):
    """The one line with which the command gives up."""
    argv = program or command("--port", 0, *args)
    done = subprocess.run(argv, cwd=TEMPLATE.parent, env=environment(), capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    return line


def send(server, method, path, body=None, headers=None):
    with closing(http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=60)) as connection:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.getheader("x-amzn-ErrorType"), json.load(reply)


def test_a_handler_is_served_under_its_modules_name():
    with Server("plain:instant", cwd=TEMPLATE.parent) as server:
        assert call(server, "plain:$LATEST", 1)["Payload"]["input"] == 1


def test_a_parameter_replaces_the_templates_default(server):
    assert call(server, "Plain", {"variable": "STAGE"})["Payload"] == "colour=blue"


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "nothing to serve"),
        (["plain"], "does not name a handler"),
        (["missing:handler"], "no module missing"),
        (["plain:instant", "plain:puppet"], "named plain"),
        (["--template", "missing.yaml"], "missing.yaml"),
        (["--template", TEMPLATE, "--parameter", "Stage"], "NAME=VALUE"),
        (["plain:instant", "--max-workers", 0], "from 1 to"),
        (["plain:instant", "--db", "missing/state.db"], "cannot be opened"),
        (["plain:instant", "--db", "."], "not a durable-execution database"),
    ],
)
def test_bad_usage_gets_one_line(args, cause):
    assert cause in refusal(*args)


def test_a_busy_port_gets_one_line_and_makes_no_database(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in refusal("plain:instant", "--port", port, "--db", tmp_path / "state.db")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_gets_one_line():
    code = "import sys; sys.modules['aiohttp'] = None; import durable_execution.cli.__main__"
    assert "lambda-durable-asyncio[serve]" in refusal(program=[sys.executable, "-c", code, "serve", "plain:instant"])


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "not a durable-execution database"),
        ("PRAGMA journal_mode = WAL; CREATE TABLE orders (id);", "not a durable-execution database"),
        ("{ours} PRAGMA user_version = 2;", "schema version 2"),
        ("{ours} UPDATE events SET json = '[';", "is damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_untouched(tmp_path, script, cause):
    db = tmp_path / "state.db"
    if script is None:
        db.write_text("my notes")
    else:
        ours = (TEMPLATE.parent.parent / "schema-1.sql").read_text() + "PRAGMA journal_mode = WAL;"
        with closing(sqlite3.connect(db)) as connection:
            connection.executescript(script.format(ours=ours))
    before = db.read_bytes()

    assert cause in refusal("plain:instant", "--db", db)
    assert (db.read_bytes(), list(tmp_path.iterdir())) == (before, [db])


def test_a_database_serves_one_server(tmp_path):
    db = tmp_path / "state.db"
    with serving(db=db) as first:
        first.restart()  # the lock must not depend on having written
        assert "in use by another server" in refusal("plain:instant", "--db", db)
        assert call(first, "Instant:live", 1)["Payload"]["input"] == 1


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9014"}, 200),
        ({"Host": "shop.example"}, 403),
        ({"Host": "localhost.shop.example"}, 403),
        ({"Origin": "https://shop.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_web_pages_are_refused(server, headers, status):
    assert send(server, "GET", LIST, headers=headers)[0] == status


def test_a_large_request_is_refused_before_its_body_is_sent(server):
    status, code, body = send(server, "POST", CHECKPOINT, headers={"Content-Length": str(10**10)})
    assert (status, code) == (413, "RequestTooLargeException")
    assert str(20 * 1024 * 1024) in body["message"]


def test_a_large_request_of_unstated_length_is_refused(server):
    assert send(server, "POST", "/2025-12-01/durable-executions/x/stop", iter([b" " * 600_000] * 2))[0] == 413


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", CHECKPOINT, b"[]", 400),
        ("POST", CHECKPOINT, b"{", 400),
        ("POST", "/2025-12-01/durable-executions/x/pause", b'{"ClientToken": []}', 400),
        ("GET", f"{LIST}?MaxItems=many", None, 400),
        ("GET", f"{LIST}?ReverseOrder=maybe", None, 400),
        ("GET", f"{LIST}?StartedAfter=yesterday", None, 400),
        ("GET", "/2015-03-31/functions", None, 404),
        ("POST", "/", b"{}", 404),
    ],
)
def test_a_malformed_request_gets_an_error_in_awss_form(server, method, path, body, status):
    got, code, error = send(server, method, path, body)
    assert (got, error["Type"]) == (status, "User")
    assert code.endswith("Exception")
