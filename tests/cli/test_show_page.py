"""`show --html`, in Chromium."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.async_api import expect
from pytest_asyncio import fixture

from durable_execution.cli.main import main

from .show_samples import (
    MARKUP,
    event,
    history,
    history_full_of,
    large_history,
    names,
    order_history,
    row,
    save,
    subscription_history,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture(scope="module")
def order():
    with ThreadPoolExecutor(1) as thread:  # it runs a loop of its own
        return thread.submit(order_history).result()


@fixture(loop_scope="module")
async def visit(browser, tmp_path):
    """Opens a history's page. Every test also checks that it loads nothing else and logs no error."""
    file, pages, surprises = tmp_path / "page.html", [], []

    async def open_page(events, width=1200, **options):
        assert main(["show", save(events, tmp_path), "--html", str(file)]) == 0
        pages.append(page := await browser.new_page(viewport={"width": width, "height": 800}, **options))
        page.on("request", lambda request: request.url == file.as_uri() or surprises.append(request.url))
        page.on("console", lambda message: surprises.append(message.text))
        page.on("pageerror", lambda error: surprises.append(error))
        await page.goto(file.as_uri())
        return page

    open_page.surprises = surprises
    yield open_page
    for page in pages:
        await page.close()
    assert surprises == []


async def test_an_error_says_where_it_was_raised(visit, order):
    page = await visit(order)

    await row(page, "charge").click()

    await expect(page.locator(".origin")).to_contain_text("fakes.py:")


async def test_bars_stand_where_the_axis_says(visit, order):
    page = await visit(order)

    quote = await row(page, "freight_quote").locator(".bar.cancelled").bounding_box()
    callback = await row(page, "callback").locator(".bar").bounding_box()
    six, eight = [await page.locator("#axis").get_by_text(label, exact=True).bounding_box() for label in ("6s", "8s")]
    cut = await page.locator("#axis .cut", has_text="3d").bounding_box()

    second = (eight["x"] - six["x"]) / 2
    assert (quote["x"], quote["width"]) == pytest.approx((six["x"] + 0.325 * second, 1.975 * second), abs=2)
    assert (callback["x"], callback["width"]) == pytest.approx((cut["x"], cut["width"]), abs=2)
    await expect(row(page, "freight_quote").locator(".state")).to_have_text("left open")


async def test_details_come_on_demand(visit, order):
    page = await visit(order)
    trace = page.get_by_text('raise GatewayDown("503 Service Unavailable")')
    await expect(page.get_by_text("payment_id")).to_have_count(0)

    await row(page, "charge").click()
    await expect(page.get_by_text('"payment_id": "pay-')).to_be_visible()
    await expect(trace).to_be_hidden()
    await page.get_by_text("Stack trace").click()
    await expect(trace).to_be_visible()

    await row(page, "execution").click()
    await page.get_by_text("Event log").click()
    await expect(page.get_by_text("step charge: attempt 2 started")).to_be_visible()


async def test_a_payload_is_indented_but_not_altered(visit):
    payload = r'{"id":12345678901234567890,"price":1.10,"text":"a, \"b\": {c}","none":[]}'
    page = await visit(history(event("ExecutionSucceeded", 1, Result={"Payload": "x" * 20_500}), payload=payload))

    await row(page, "execution").click()

    shown, long, _ = await page.locator(".details pre").all_text_contents()
    assert shown == '{\n  "id": 12345678901234567890,\n  "price": 1.10,\n  "text": "a, \\"b\\": {c}",\n  "none": []\n}'
    assert long.endswith("x\n… and 500 more characters, which --json prints")


async def test_the_keyboard_reaches_everything(visit, order):
    page = await visit(order)

    async def press(*keys):
        for key in keys:
            await page.keyboard.press(key)

    await press(*["Tab"] * 5, "ArrowDown", "ArrowDown", "Enter", "Tab", "Enter")
    await expect(page.get_by_text("raise GatewayDown")).to_be_visible()
    await press("Shift+Tab", "Enter", "ArrowDown", "ArrowLeft")
    assert "post_quote" not in await names(page)
    await press("ArrowRight", "ArrowDown")
    await expect(row(page, "post_quote")).to_be_focused()
    await press("ArrowLeft")
    await expect(row(page, "choose_carrier")).to_be_focused()
    await press("/", *"ship")
    assert await names(page) == ["execution", "ship"]


async def test_filters_keep_the_way_to_each_match(visit, order):
    page = await visit(order)
    await page.get_by_text("Collapse all").click()
    assert (await names(page))[2:] == ["charge", "choose_carrier", "ask_manager", "ship"]

    await page.get_by_label("Errors and cancellations").check()
    assert (await names(page))[2:] == ["charge", "choose_carrier", "freight_quote"]
    await page.get_by_label("Filter operations").fill("gatewaydown")
    assert await names(page) == ["execution", "charge"]
    await expect(page.get_by_role("status")).to_have_text("1 of 11 match")


async def test_the_filter_sees_every_row_and_a_match_can_be_unfolded(visit, order):
    page = await visit(order)
    field = page.get_by_label("Filter operations")

    for text, found in [
        ("runtime.exiterror", ["invocations"]),
        ("execution succeeded", ["execution"]),
        ("attempt 2 succeeded", ["execution", "charge"]),
        ("choose_carrier context", ["execution", "choose_carrier"]),
    ]:
        await field.fill(text)
        assert await names(page) == found
    await row(page, "choose_carrier").press("ArrowRight")
    assert (await names(page))[2:] == ["post_quote", "freight_quote", "timer"]

    await field.fill("ship")
    await page.goto("about:blank")
    await page.go_back()
    await expect(field).to_have_value("ship")
    await expect(page.locator(".row b")).to_have_text(["execution", "ship"])


async def test_no_fold_or_filter_hides_a_failure_or_a_cancel_request(visit):
    page = await visit(
        history(
            event("CallbackSucceeded", 0, "r", subtype="CancelRequest"),
            event("ContextStarted", 0, "m", name="send", subtype="Map"),
            event("ContextStarted", 0, "i", parent="m", name="careful", subtype="MapIteration"),
            event("StepFailed", 1, "s", parent="i", name="caught"),
            event("ContextSucceeded", 1, "i"),
            event("ContextSucceeded", 1, "m"),
        ),
        width=340,
    )
    await expect(page.locator(".inside")).to_have_count(0)

    await page.get_by_text("Collapse all").click()
    await expect(row(page, "send").get_by_text("1 failed inside")).to_be_visible()
    await expect(row(page, "send").locator(".ok")).to_have_count(0)
    await page.get_by_label("Filter operations").fill("careful")
    await expect(row(page, "careful").get_by_text("1 failed inside")).to_be_visible()
    await page.get_by_label("Filter operations").fill("")
    await page.get_by_label("Errors and cancellations").check()
    assert await names(page) == ["execution", "cancel request", "send", "careful", "caught"]


async def test_on_a_phone_the_details_have_the_whole_name_and_traces_wrap(visit):
    page = await visit(history_full_of("W" * 400), width=340)

    await page.locator(".row", has_text="step").click()
    await page.get_by_text("Stack trace").click()

    await expect(page.locator(".facts dd").first).to_have_text("W" * 400)
    assert await page.locator("details[open] pre").evaluate("e => e.scrollWidth <= e.clientWidth")


async def test_names_and_payloads_stay_text(visit):
    page = await visit(history_full_of(MARKUP))
    for button in await page.locator(".row").all():
        await button.click()

    assert await page.title() == await page.locator("h1").text_content() == MARKUP
    assert (await names(page)).count(MARKUP) == 4
    assert (await page.locator("pre").all_text_contents()).count(MARKUP) >= 7
    await expect(page.locator("img")).to_have_count(0)


async def test_the_policy_refuses_what_the_page_did_not_bring(visit, order):
    page = await visit(order)

    async with page.expect_console_message():
        directive = await page.evaluate(
            """() => new Promise((resolve) => {
                document.addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
                const image = new Image();
                image.onload = () => resolve("loaded");
                image.src = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg'/>";
            })"""
        )

    assert directive == "img-src"
    assert "Content Security Policy" in visit.surprises.pop()


async def test_it_fits_a_phone(visit, order):
    for events in (order, history_full_of("W" * 400)):
        page = await visit(events, width=340)
        for button in await page.locator(".row").all():
            await button.dispatch_event("click")

        assert await page.evaluate("document.documentElement.scrollWidth") == 340
        assert (await row(page, "execution").locator(".bar").first.bounding_box())["width"] > 280


async def test_text_is_legible_in_light_and_dark(visit, order):
    def luminance(colour):
        channels = [int(channel) / 255 for channel in colour.removeprefix("rgb(").removesuffix(")").split(",")]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    for scheme in ("light", "dark"):
        page = await visit(order, color_scheme=scheme)
        paper = luminance(await page.locator("#chart").evaluate("e => getComputedStyle(e).backgroundColor"))
        inks = await page.locator(".row span").evaluate_all("all => all.map(e => getComputedStyle(e).color)")

        assert min(paper / ink if scheme == "light" else ink / paper for ink in map(luminance, inks)) >= 4.5


async def test_thirty_thousand_operations_start_folded_and_can_be_searched(visit):
    page = await visit(large_history(15_000))
    assert await names(page) == ["invocations", "execution", "resize"]

    await page.get_by_text("Expand all").click()
    await expect(page.locator(".row")).to_have_count(500)
    await page.get_by_text("Show more (29,503 rows left)").click()
    await expect(page.locator(".row")).to_have_count(1000)
    await page.get_by_label("Filter operations").fill("scale-14999")
    assert await names(page) == ["execution", "resize", "photo-14999", "scale-14999"]


async def test_a_chain_folds_by_execution_and_its_messages_stay_text(visit):
    page = await visit(await subscription_history(plan=MARKUP))

    await row(page, "up").click()

    await expect(page.locator("#figures")).to_contain_text("Executions2")
    await expect(row(page, "up").locator(".remark")).to_contain_text('Upgrade {"plan":"</script>')
    assert await page.locator(".details h2").all_text_contents() == ["Message", "Reply"]
    assert json.loads(await page.locator(".details pre").first.text_content()) == {"plan": MARKUP}
    assert await page.locator("img, .bar.failed").count() == 0
    await page.locator("#collapse").click()
    assert await names(page) == ["invocations", "chain", "execution 1", "execution 2"]


async def test_a_map_steps_lists_its_failed_items_as_text_and_the_page_has_the_cost(visit):
    values = {"errors": [{"ErrorType": "Bad", "ErrorMessage": MARKUP, "StackTrace": 0}], "traces": [[]]}
    stored = {"Payload": json.dumps({"of": "job", "total": 3, "succeeded": [0, 2], "failed": [2], "values": values})}
    page = await visit(history(event("StepSucceeded", 1, "job", name="send", subtype="MapSteps", Result=stored)))

    await page.locator("#problems").check()
    await row(page, "send").click()
    await page.locator("#cost summary").click()

    await expect(row(page, "send").locator(".state.bad")).to_have_text("had failures")
    await expect(page.locator(".details")).to_contain_text("3 of 3, 1 failed")
    await expect(page.locator(".attempts .error")).to_have_text(f"Bad: {MARKUP}")
    await expect(page.locator("#figures")).to_contain_text("Failed items1Estimated cost$0.000016")
    await expect(page.locator("#cost pre")).to_contain_text("map steps send: 1 operation")
