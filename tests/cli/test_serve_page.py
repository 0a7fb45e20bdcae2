"""The page of `serve`, in Chromium, and whom its routes answer."""

import http.client
import json
import re
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from playwright.async_api import expect
from pytest_asyncio import fixture

from durable_execution.cli.dashboard import timeline
from durable_execution.cli.dashboard.chains import Chains
from durable_execution.client import DurableClient
from durable_execution.local.service import LocalService
from tests.serving.harness import PATIENCE_SECONDS, Server

from .show_samples import MARKUP, names, row

in_browser = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=PATIENCE_SECONDS * 1000)

LIST = "/2025-12-01/functions/desk/durable-executions"
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def server():
    with Server("desk:handler", "club:approved", "--max-workers", 2, cwd=Path(__file__).parent) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    return DurableClient(server.client())


@fixture(loop_scope="module")
async def visit(browser, server):
    """Every test also checks that the page asks only its server, breaks no rule of its policy, and does not crash."""
    page, surprises = await browser.new_page(), []
    page.on("request", lambda request: request.url.startswith(f"{server.url}/") or surprises.append(request.url))
    page.on("console", lambda message: "Failed to load resource" in message.text or surprises.append(message.text))
    page.on("pageerror", lambda error: surprises.append(error))

    async def open_page(arn="", width=1200):
        await page.set_viewport_size({"width": width, "height": 500})
        await page.goto(f"{server.url}/#{quote(arn, safe='')}")
        await expect(page.locator(".row" if arn else "#start option").first).to_be_attached()
        return page

    yield open_page
    await page.close()
    assert surprises == []


def send(server, method, path, fields=None, **headers):
    with closing(http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=PATIENCE_SECONDS)) as connection:
        body = None if fields is None else json.dumps(fields)
        connection.request(method, path, body, {key.replace("_", "-"): value for key, value in headers.items()})
        reply = connection.getresponse()
        return reply.status, reply.headers, reply.read().decode()


def submit(server, form, **fields):
    status, _, body = send(server, "POST", f"/page/{form}", fields, **JSON)
    return status, json.loads(body)


@in_browser
async def test_the_keyboard_alone_starts_answers_sends_and_cancels(visit, client):
    page = await visit()

    async def keys(*steps):
        for step in steps:
            await (page.keyboard.type(step[0]) if isinstance(step, list) else page.keyboard.press(step))

    await keys("Tab", "Tab", ["by-keys"], "Tab", ["10"], "Tab", "Enter")
    await expect(page.get_by_role("heading", name="by-keys")).to_be_focused()
    await expect(page.locator("#waiting")).to_have_text("1 open")
    await keys("Tab", "Enter", "Tab", "Tab", ['"a/b"'], "Control+Enter")
    await expect(page.get_by_label("Callback", exact=True)).to_have_text("director")
    await keys("Tab", "Tab", "Tab", ["too dear"], "Enter")
    await expect(page.locator("#reject-said")).to_have_text("The callback was rejected.")
    await keys("Tab", "Tab", "Enter", "Tab", ["5"], "Control+Enter")
    await expect(page.locator("#send-said")).to_have_text('The workflow replied:{\n  "total": 15\n}')
    await keys(*["Tab"] * 4, "Enter", "Tab", ["enough"], "Enter")

    await expect(page.locator("#outcome")).to_have_text("cancelled")
    await expect(row(page, "cancel request")).to_contain_text("reason: enough")
    await expect(row(page, "director")).to_contain_text("too dear")
    assert (
        next(op for op in client.operations(client.find("desk", "by-keys")) if op.name == "manager").result == '"a/b"'
    )
    await page.go_back()
    await expect(page.get_by_role("link", name="by-keys")).to_contain_text("cancelled")


@in_browser
async def test_a_refused_start_names_its_field_and_keeps_what_was_typed(visit, client):
    client.start("club", name="taken")
    page = await visit()
    name, text, said = page.get_by_label("Name (optional)"), page.get_by_label("Input"), page.locator("#start-said")
    await page.get_by_label("Function", exact=True).select_option("club")

    for typed_name, typed_input, faulty, message in [
        ("new", "{id: 7}", text, r"The input is not JSON: .* line 1 column 2 .*Write one value"),
        ("taken", "null", name, r"already has an execution named taken\. Choose another name"),
        ("a b", "1", name, r"not an execution's name\. Use 1 to 64 of"),
    ]:
        await name.fill(typed_name)
        await text.fill(typed_input)
        await page.get_by_role("button", name="Start").click()

        await expect(said).to_have_text(re.compile(message))
        await expect(faulty).to_be_focused()
        await expect(page.locator("[aria-invalid]")).to_have_count(1)
        assert (await name.input_value(), await text.input_value()) == (typed_name, typed_input)
    assert [each.name for each in client.list("club", name="new")] == []


@in_browser
async def test_a_refresh_keeps_the_readers_place_and_an_answer_never_goes_to_another_callback(visit, client):
    arn = client.start("desk", 0)
    [manager] = client.callbacks(arn, timeout=PATIENCE_SECONDS)
    page = await visit(arn)
    await page.get_by_text("Answer a callback").click()
    await page.get_by_label("Answer (JSON)").fill('"mine"')
    await row(page, "manager").press("ArrowLeft")
    await row(page, "execution").click()
    await page.get_by_text("Event log").click()
    log = page.locator(".details details pre")
    await log.focus()
    scrolled = await page.evaluate("scrollY")

    client.succeed_callback(manager.id, "theirs")

    await expect(row(page, "director")).to_be_attached()
    await expect(log).to_contain_text("callback director: started")
    await expect(log).to_be_focused()
    assert (await names(page)).count("submitter") == 1
    assert await page.evaluate("scrollY") >= scrolled > 0
    await expect(log).to_be_in_viewport()

    await page.get_by_role("button", name="Answer", exact=True).click()
    await expect(page.locator("#answer-said")).to_contain_text("this callback is closed")
    await expect(page.get_by_label("Answer (JSON)")).to_have_value('"mine"')
    assert await page.locator("#callback option").all_text_contents() == ["manager (closed)", "director"]
    assert [callback.name for callback in client.callbacks(arn)] == ["director"]


@in_browser
async def test_on_a_phone_a_chain_is_one_and_refusals_and_markup_are_text(visit, client):
    arn = client.start("desk", 1, name="W" * 64)
    client.send(arn, 0)
    client.ask(arn, 1)
    page = await visit(client.describe(arn).arn, width=340)
    for panel in await page.locator("#actions summary").all():
        await panel.click()

    await page.get_by_label("Message (JSON)").fill(json.dumps(MARKUP))
    await page.get_by_role("button", name="Send").click()

    await expect(page.locator("#send-said")).to_have_text(re.compile("refused the message.*expected int.*Correct"))
    await expect(page.get_by_label("Message (JSON)")).to_have_value(json.dumps(MARKUP))
    await expect(page.locator(".remark", has_text="<img src=x")).to_have_count(1)
    assert {"chain", "execution 1", "execution 2"} <= set(await names(page))
    assert await page.evaluate("[document.documentElement.scrollWidth, document.images.length]") == [340, 0]
    unlabelled = "all => all.filter(field => !field.labels.length && !field.ariaLabel).length"
    assert await page.locator("input, textarea, select").evaluate_all(unlabelled) == 0

    await page.get_by_role("link", name="Executions").click()
    await page.get_by_label("Find by name").fill("www")
    await expect(page.locator("#executions a")).to_have_text([re.compile(f"{'W' * 64}running.*2 executions")])
    assert await page.evaluate("document.documentElement.scrollWidth") == 340


def test_each_refusal_names_its_cause_and_its_fix(server, client):
    running, ended = client.start("club"), client.start("club")
    [boss] = client.callbacks(running, timeout=PATIENCE_SECONDS)
    client.stop(ended)

    for form, fields, field, message in [
        ("cancel", {"arn": running}, None, "not cancellable.*cancellable=True.*durable-execution stop 'arn:"),
        ("cancel", {"arn": ended}, None, r"already ended \(stopped\)"),
        ("send", {"arn": ended, "body": "1"}, None, "has ended.*Start another"),
        ("send", {"arn": running, "body": ""}, "body", "The message is not JSON"),
        ("send", {"arn": running, "body": json.dumps("x" * 70_000)}, "body", "limit of 64 KB"),
        ("send", {"arn": running, "body": "1", "type": "app.Up"}, "type", "with no module"),
        ("answer", {"callback": boss.id, "answer": "yes"}, "answer", 'not JSON.*Or tick "Plain text"'),
        ("answer", {"callback": boss.id, "answer": "\ud800", "plain": "on"}, "answer", "not valid Unicode"),
        ("reject", {}, "callback", "No callback is open"),
        ("start", {"function": "gone:$LATEST"}, "function", "not found.*Reload"),
        ("start", {"function": "club:$LATEST", "input": "NaN"}, "input", "not a finite number"),
        ("start", {"function": "club:$LATEST", "input": "[" * 100_000}, "input", "nested too deeply"),
        ("start", {"function": 7}, None, "must be text"),
    ]:
        status, reply = submit(server, form, **fields)
        assert (status, reply["field"]) == (400, field)
        assert re.search(message, reply["message"]), reply

    assert submit(server, "answer", callback=boss.id, answer="yes", plain="on")[0] == 200
    assert "was deleted" in send(server, "GET", "/page/execution?arn=nothing")[2]


def test_an_unchanged_execution_is_not_drawn_again(server, client):
    client.stop(arn := client.start("club"))
    path = f"/page/execution?arn={quote(arn)}"

    version = json.loads(send(server, "GET", path)[2])["version"]

    assert send(server, "GET", f"{path}&version={version}")[0] == 204


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "shop.example"},
        {"Host": "shop.example", "Origin": "http://shop.example", "Sec_Fetch_Site": "same-origin"},
        {"Origin": "https://shop.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ],
)
def test_other_sites_and_hosts_are_refused(server, client, headers):
    start = {"function": "desk:$LATEST", "name": "forged"}

    assert [send(server, "GET", path, **headers)[0] for path in ("/", "/page/executions", LIST)] == [403] * 3
    assert send(server, "POST", "/page/start", start, **JSON, **headers)[0] == 403
    assert list(client.list("desk", name="forged")) == []


def test_a_plain_form_cannot_post_and_not_even_the_page_can_call_the_lambda_api(server):
    start = {"function": "desk:$LATEST"}

    assert send(server, "POST", "/page/start", start, Content_Type="text/plain")[0] == 415
    for own in ({"Origin": server.url}, {"Sec_Fetch_Site": "same-origin"}):
        assert send(server, "GET", "/page/executions", **own)[0] == 200
        assert (send(server, "GET", LIST, **own)[0], send(server, "POST", "/", {}, **own)[0]) == (403, 403)


def test_the_policy_allows_only_the_servers_own_files(server):
    _, headers, _ = send(server, "GET", "/")
    policy = dict(part.split(" ", 1) for part in headers["Content-Security-Policy"].split("; "))

    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    assert {policy[key] for key in ("default-src", "frame-ancestors", "form-action", "base-uri")} == {"'none'"}
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_thousands_of_executions_come_a_page_at_a_time():
    service = LocalService(time.time)
    chains, arns = Chains(service), [service.start_execution("f:1", None, name=f"n{n}") for n in range(2001)]

    def listed(*query):
        return [each["name"] for each in chains.page(*query)["rows"]]

    assert listed("", "", 1) == [f"n{n}" for n in range(1950, 1900, -1)]
    assert (listed("", "", 99), listed(" N2000", "", 3)) == (["n0"], ["n2000"])
    service.stop(arns[7])
    assert listed("", "stopped", 0) == ["n7"]
    service.delete(arns[7])
    assert (listed("", "stopped", 0), chains.page("", "", 0)["total"]) == ([], 2000)


def test_a_long_chain_says_how_many_executions_it_leaves_out(monkeypatch):
    service = LocalService(time.time)
    executions = [service.execution(service.start_execution("f:1", None)) for _ in range(5)]
    monkeypatch.setattr(timeline, "_EXECUTIONS", 2)

    shown = json.loads(timeline.Snapshot(timeline.Chain(executions[0].arn, executions)).to_json(128))

    assert shown["drawing"]["figures"]["Executions"] == "2"
    assert "leaves out the chain's first 3 executions" in shown["notice"]
