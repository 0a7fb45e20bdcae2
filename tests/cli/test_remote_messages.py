"""send, ask, published and find, and the other commands on a chain."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from durable_execution.cli.main import main
from durable_execution.protocol.qualifiers import execution_name_of
from durable_execution.testing import LocalRunner

from ..serving.harness import Server
from . import club
from .command import refusal
from .test_remote import output


@pytest.fixture
def run(capsys):
    def run(*arguments):
        code = main(arguments)
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(returncode=code, stdout=stdout, stderr=stderr)

    return run


@pytest.fixture
def client(monkeypatch, caplog):
    """The commands reach a runner's service, on which waiting takes no time."""
    caplog.set_level("ERROR", "durable_execution")  # the workflows log to this process's stdout
    functions = {name: getattr(club, name) for name in ("subscription", "tally", "parrot", "sleeper", "restless")}
    client = LocalRunner(club.tally, functions).client
    monkeypatch.setattr("durable_execution.client.DurableClient", lambda **_: client)
    return client


@pytest.fixture
def chain(client):
    """The first ARN of a chain of three, and what a command says when it has followed it."""
    arn = client.start("tally", 0, name="sum")
    client.ask(arn, 1)
    client.ask(arn, 2)
    client.send(arn, "which is refused, but only once the last has begun")
    return arn, f"The execution sum has continued as {execution_name_of(client.find('tally', 'sum'))}.\n"


def test_the_commands_work_against_serve(run, tmp_path):
    shutil.copy(club.__file__, tmp_path)
    settings = {"Runtime": "python3.13", "Handler": "club.tally", "FunctionName": "tally", "RecursiveLoop": "Allow"}
    function = {
        "Type": "AWS::Serverless::Function",
        "Properties": {**settings, "DurableConfig": {"ExecutionTimeout": 600}},
    }
    Path(tmp_path, "template.json").write_text(json.dumps({"Resources": {"Tally": function}}))
    with Server("--template", "template.json", cwd=tmp_path) as server:
        where = ("--endpoint-url", server.url)
        arn = output(run("start", "tally", "--name", "sum", "--input", "10", *where))

        assert output(run("ask", arn, "--message", "5", *where)) == "15"
        assert output(run("send", arn, "--message", "0", "--id", "last", *where)) == "last"
        waited = run("start", "tally", "--name", "sum", "--input", "10", "--wait", *where)
        assert (output(waited), "sum has continued as sum-" in waited.stderr) == ("15", True)
        where += ("--directory", "names")  # `serve` has no tables, and needs none
        assert output(run("published", arn, *where)) == '{"total":15}'
        assert execution_name_of(output(run("find", "tally", "sum", *where))).startswith("sum-")


def test_a_type_picks_a_member_of_a_union(run, client):
    ask = ("ask", client.start("subscription", "basic"), "--message", '{"plan": "free"}')

    assert "Upgrade or Downgrade" in (line := refusal(run(*ask)))
    assert "--type" in line
    assert output(run(*ask, "--type", "Downgrade")) == '"Downgrade to free"'
    assert json.loads(output(run("published", ask[1], "--json"))) == {"published": {"plan": "free"}}


def test_a_repeated_id_is_delivered_once_and_gets_the_same_reply(run, client, tmp_path):
    arn = client.start("tally", 0)
    (body := tmp_path / "body.json").write_text("5\n")

    assert json.loads(output(run("send", arn, "--message-file", str(body), "--id", "a", "--json"))) == {"id": "a"}
    assert json.loads(output(run("ask", arn, "--message", "5", "--id", "a", "--json"))) == {"id": "a", "reply": 5}
    made_up = output(run("send", arn, "--message", "1"))
    assert client.ask(arn, 1, id=made_up) == 6


def test_a_reply_and_a_published_value_stay_text(run, client):
    arn, text = client.start("parrot", 1), "é\x1b[2J\x9b\u202e"

    printed = [output(run("ask", arn, "--message", json.dumps(text))), output(run("published", arn))]

    assert [(json.loads(each), each.isprintable()) for each in printed] == [(text, True)] * 2


def test_nothing_published_is_null(run, client):
    done = run("published", client.start("sleeper"))

    assert (output(done), done.stderr) == ("null", "The workflow has published no value.\n")


def test_no_reply_and_an_ended_workflow_exit_with_1(run, client):
    arn = client.start("tally", 0)

    assert "without replying" in refusal(run("ask", arn, "--message", "0"), 1)
    assert "has ended (succeeded)" in refusal(run("send", arn, "--message", "1"), 1)


def test_a_timeout_exits_with_3_and_names_options(run, client):
    asked = run("ask", client.start("sleeper"), "--message", "1", "--id", "my id", "--timeout", "5")

    assert "Ask again with --id 'my id'," in refusal(asked, 3)
    arn = client.start("sleeper")
    for _ in range(11):  # which fills the inbox
        if (sent := run("send", arn, "--message", json.dumps("x" * 65_000), "--timeout", "1")).returncode:
            break
    assert refusal(sent, 3).endswith("no room in its inbox. Send it again later, or pass a longer --timeout.")


def test_find_gives_the_last_of_a_chain(run, client, chain):
    found = run("find", "tally", "sum", "--json")

    last = client.describe(chain[0])
    assert (json.loads(output(found)), found.stderr) == ({"arn": last.arn, "name": last.name}, chain[1])
    assert "no execution named other" in (line := refusal(run("find", "tally", "other"), 3))
    assert "--directory keeps it" in line


@pytest.mark.parametrize(
    ("command", "status"), [(("cancel", "--wait"), "FAILED"), (("stop",), "STOPPED"), (("pause",), "PAUS")]
)
def test_a_command_acts_on_the_last_of_a_chain_and_says_so(run, client, chain, command, status):
    arn, said = chain
    done = run(*command, arn)

    last = client.describe(arn)
    assert (done.stderr, last.name in output(done)) == (said, True)
    assert last.status.startswith(status)


def test_a_delete_says_that_it_takes_the_successors_too(run, client, chain):
    client.stop(arn := chain[0])

    assert "the execution sum, its successors up to the STOPPED sum-" in run("delete", arn).stderr
    assert output(run("delete", arn, "--yes")) == "The execution sum and its successors are being deleted."
    assert list(client.list("tally")) == []


def test_show_follows_a_chain_unless_told_not_to(run, client, chain):
    client.send(arn := chain[0], 0)
    client.wait(arn)

    assert "3 executions" in output(run("show", arn))
    assert "3 executions" in run("show", arn, "--json").stderr
    assert output(run("show", arn, "--no-follow")).splitlines()[1].startswith("continued after")


def test_a_missing_table_is_named(run, monkeypatch):
    def get_item(**_):
        raise ClientError({"Error": {"Code": "ResourceNotFoundException", "Message": "No table"}}, "GetItem")

    table = SimpleNamespace(get_item=get_item, put_item=None)
    monkeypatch.setattr("durable_execution.client.calls.boto_client", lambda *_, **__: table)
    monkeypatch.setattr(
        "durable_execution.client.DurableClient",
        lambda directory, **_: LocalRunner(club.tally, directory=directory).client,
    )

    line = refusal(run("start", "workflow", "--name", "sum", "--directory", "names"), 3)

    assert "The table names" in line
    assert "check --directory" in line


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ((), "--message --message-file is required"),
        (("--message", "plain"), "--message is not JSON"),
        (("--message-file", "missing.json"), "missing.json cannot be read"),
        (("--message", f'"{"x" * 70_000}"'), "limit of 64 KB"),
        (("--message", "1", "--id", ""), "id takes 1 to 128 bytes"),
        (("--message", "1", "--type", "app.Leave"), "with no module"),
        (("--message", "1", "--timeout", "soon"), "not a number of seconds"),
        (("--message", "1", "--directory", "a b"), "Check --directory"),
    ],
)
def test_a_bad_message_is_refused_and_not_sent(run, client, options, said):
    arn = client.start("parrot", 1)

    assert said in refusal(run("send", arn, *options))
    assert client.ask(arn, "first") == "first"
