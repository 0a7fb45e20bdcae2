"""The README and the manual: examples run, commands parse, links lead somewhere, and nothing is left out."""

import asyncio
import inspect
import json
import re
import shlex
import sys
from itertools import takewhile
from pathlib import Path
from types import ModuleType

import pytest

import durable_execution
from durable_execution.cli.common import CliError
from durable_execution.cli.main import _parser
from durable_execution.client import DurableClient, ExecutionFailedError
from durable_execution.testing import LocalRunner

from .cli.command import cli
from .integrations.s3_bucket import bucket_fixture  # noqa: F401
from .serving.harness import Server

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
DOCS = ROOT / "docs"
MANUAL = sorted(DOCS.rglob("*.md"))
PAGES = [README, ROOT / "CONTRIBUTING.md", *MANUAL]
TUTORIAL = DOCS / "getting-started.md"
RECIPES = sorted(DOCS.glob("recipes/*.md"))

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)

SHOP = """
from durable_execution import durable_execution

@durable_execution(cancellable=True)
async def checkout(order, ctx):
    await ctx.wait_for_callback(lambda *_: None, name="approval")
    return {"number": order["id"]}

@durable_execution
async def booking(seat, ctx):
    answer = await ctx.wait_for_callback(lambda *_: None, name="confirm")
    ctx.logger.info("Confirmed")
    return answer

@durable_execution
async def basket(items, ctx):
    item = (await ctx.inbox(str).receive()).body
    return items if item == "done" else ctx.continue_as_new([*items, item])
"""


def read(page):
    return page.read_text(encoding="utf-8")


def sources(page):
    """Each Python example with its line. The padding makes a traceback show the page's own lines."""
    text = read(page)
    for fence in FENCE.finditer(text):
        if fence[2] == "python":
            line = text.count("\n", 0, fence.start(3))
            yield line, "\n" * line + re.sub(f"(?m)^{fence[1]}", "", fence[3])


def examples():
    """Those that stand alone. The tutorial's and the recipes' are parts of a project."""
    for page in PAGES:
        if page not in (TUTORIAL, *RECIPES):
            yield from (pytest.param(page, source, id=f"{page.name}:{line}") for line, source in sources(page))


def recipe_tests():
    for page in RECIPES:
        for name in re.findall(r"(?m)^(?:async )?def (test_\w+)", read(page)):
            yield pytest.param(page, name, id=f"recipes/{page.name}:{name}")


def blocks(page, language):
    return [fence[3] for fence in FENCE.finditer(read(page)) if fence[2] == language]


def commands(page):
    """The arguments of each `durable-execution` command in the page's shell examples."""
    script = "".join(blocks(page, "sh")).replace("\\\n", "")
    for line in re.findall(r"(?m)(?:^|\$\(|&& )durable-execution (.*)", script):
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        yield list(takewhile(lambda word: word not in {")", ">", "|", "&", "&&"}, words))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", read(page)))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def load(monkeypatch):
    def load(page, source, name="docs_example"):
        module = ModuleType(name)
        monkeypatch.setitem(sys.modules, module.__name__, module)  # stored values and errors find their classes there
        exec(compile(source, str(page), "exec", dont_inherit=True), vars(module))
        return module

    return load


@pytest.fixture
def example(load):
    """Loads the page's one example that defines this function."""

    def example(page, function):
        [source] = [source for source in blocks(DOCS / page, "python") if f"def {function}(" in source]
        return load(DOCS / page, source)

    return example


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Serves the functions that the manual's examples call."""
    folder = tmp_path_factory.mktemp("serve")
    (folder / "shop.py").write_text(SHOP, encoding="utf-8")
    settings = {"Runtime": "python3.13", "Timeout": 30, "AutoPublishAlias": "live"}
    settings |= {"DurableConfig": {"ExecutionTimeout": 600}, "RecursiveLoop": "Allow"}
    resources = {
        name: {"Type": "AWS::Serverless::Function", "Properties": {"Handler": f"shop.{name}", **settings}}
        for name in ("checkout", "booking", "basket")
    }
    (folder / "template.json").write_text(json.dumps({"Resources": resources}), encoding="utf-8")
    with Server("--template", "template.json", cwd=folder) as server:
        yield server


@pytest.mark.parametrize(("page", "source"), list(examples()))
def test_an_example_runs(page, source, load):
    module = load(page, source)

    for name, test in list(vars(module).items()):
        if name.startswith("test_") and inspect.iscoroutinefunction(test):
            asyncio.run(test())
        elif name.startswith("test_"):
            test()


@pytest.mark.parametrize(("page", "name"), list(recipe_tests()))
def test_a_recipe_passes_its_own_test(page, name, load, request):
    (_, program), (_, tests) = sources(page)
    load(page, program, "app")
    test = getattr(load(page, tests), name)

    assert test(*map(request.getfixturevalue, inspect.signature(test).parameters)) is None


@pytest.mark.parametrize("page", RECIPES, ids=lambda page: page.name)
def test_a_recipe_is_whole(page):
    program, tests = blocks(page, "python")
    [template] = blocks(page, "yaml")
    handlers = re.findall(r"Handler: app\.(\w+)", template)
    headings = re.findall(r"(?m)^## (.*)", read(page))

    assert headings[:4] == ["The program", "Its test", "The template", "What to watch for"]
    assert "def test_" in tests
    assert handlers and set(handlers) <= set(re.findall(r"(?m)^(?:async )?def (\w+)", program))
    assert set(re.findall(r"os\.environ\W+(?:get\W+)?(\w+)", program)) <= set(re.findall(r"(\w+):", template))


def test_the_tutorial_can_be_followed(tmp_path, load, sync_durable_runner):
    init, run, replay, *_ = commands(TUTORIAL)
    project = tmp_path / "expenses"
    app = project / "src" / "app.py"
    added = "\n\n".join(blocks(TUTORIAL, "python"))

    def passes(name):
        handler = load(app, read(app), "app").handler
        tests = load(TUTORIAL, read(project / "tests" / "test_app.py") + added)
        getattr(tests, name)(sync_durable_runner(handler, strict=True))

    assert cli(*init, cwd=tmp_path).returncode == 0
    ran = cli(*run, cwd=project)
    assert (json.loads(ran.stdout)["status"], "invocation 1 ended" in ran.stderr) == ("paid", True)
    with pytest.raises(AssertionError):
        passes("test_a_small_claim_needs_no_approval")

    [diff] = blocks(TUTORIAL, "diff")
    old, new = ("".join(re.findall(rf"(?m)^[{sign} ](.*\n)", diff)) for sign in "-+")
    app.write_text(read(app).replace(old, new), encoding="utf-8")

    for name in re.findall(r"(?m)^def (test_\w+)", read(project / "tests" / "test_app.py") + added):
        passes(name)
    assert cli(*replay, cwd=project).stdout.startswith("DIVERGED")


def test_the_clients_example_places_an_order(example, server):
    shown = example("client.md", "place")

    receipt = shown.place(DurableClient(server.client()), shown.Order(id="A-1", cents=500))

    assert receipt == shown.Receipt(number="A-1")


async def test_the_cloud_runners_example_passes(example, server):
    await example("testing.md", "confirm_a_booking").confirm_a_booking(server.url)


def test_the_cancel_that_needs_only_boto3_cancels_once(example, server):
    cancel = example("cancelling-executions.md", "cancel").cancel
    client = DurableClient(server.client())
    arn = client.start("checkout:live", {"id": "A-2"})
    client.callbacks(arn, "approval", timeout=60)

    assert [cancel(server.client(), arn, "withdrawn") for _ in range(2)] == [True, False]
    with pytest.raises(ExecutionFailedError) as failure:
        client.wait(arn, timeout=60)
    assert (failure.value.execution.cancelled, failure.value.execution.error.message) == (True, "withdrawn")


def test_the_sender_that_needs_only_boto3_follows_a_chain(example, server):
    send = example("message-format.md", "send").send
    client = DurableClient(server.client())
    arn = client.start("basket:live", [])

    for item in ("mug", "mug", "hat", "done"):
        send(server.client(), arn, f"add-{item}", item)

    assert client.wait(arn, timeout=60) == ["mug", "hat"]
    with pytest.raises(LookupError):
        send(server.client(), arn, "late", "cap")


async def test_the_large_report_goes_through_s3(example, bucket):
    bucket.admin.create_bucket(Bucket="acme-workflows")

    execution = await LocalRunner(example("large-values.md", "build_report").handler).run()

    assert execution.result == 1_000_000
    assert bucket.admin.list_objects_v2(Bucket="acme-workflows", Prefix="reports/")["KeyCount"] == 1


def test_the_readmes_commands_work_on_its_example(tmp_path):
    [source] = blocks(README, "python")
    app = tmp_path / "app.py"
    app.write_text(source, encoding="utf-8")
    run, show, replay = commands(README)

    ran, shown, replayed = (cli(*arguments, cwd=tmp_path) for arguments in (run, show, replay))

    assert [done.returncode for done in (ran, shown, replayed)] == [0, 0, 0], (ran, shown, replayed)
    assert ran.stdout == '"receipt-A-1"\n'
    assert ran.stderr + ran.stdout in blocks(DOCS / "cli.md", "text")
    assert "receipt-A-1" in read(tmp_path / "order.html")
    assert replayed.stdout.startswith("ok ")

    app.write_text(source.replace("charge", "take_payment"), encoding="utf-8")
    edited = cli(*replay, cwd=tmp_path)

    assert (edited.returncode, edited.stdout.split()[0]) == (1, "DIVERGED")


def test_the_commands_in_shell_examples_are_accepted():
    shown = [(page.name, arguments) for page in PAGES for arguments in commands(page)]
    refused = []
    for page, arguments in shown:
        try:
            _parser(arguments).parse_args(arguments)
        except CliError as error:
            refused.append((page, arguments, str(error)))

    assert refused == []
    assert {"run", "serve", "start", "show", "replay"} <= {arguments[0] for _, arguments in shown}


def test_the_manual_names_every_public_class_function_and_option():
    surface = read(ROOT / "tests" / "compatibility" / "surface.txt")
    public = re.findall(r"(?m)(?:^class |\bdef )([A-Za-z]\w*)", surface) + re.findall(r"--[\w-]+", surface)
    named = set(re.findall(r"--[\w-]+|\w+", "\n".join(map(read, MANUAL))))

    assert set(public) - named == set()


def test_the_tree_of_errors_is_the_real_one():
    [tree] = blocks(DOCS / "values.md", "text")
    path, drawn = [], {}
    for indent, name in re.findall(r"(?m)^(\W*)(\w+)", tree):
        path[len(indent) // 4 :] = [getattr(durable_execution, name)]
        drawn[path[-1]] = path[-2] if indent else Exception

    exported = (getattr(durable_execution, name) for name in durable_execution.__all__)
    errors = [value for value in exported if isinstance(value, type) and issubclass(value, Exception)]
    errors.remove(durable_execution.DeterminismWarning)
    assert drawn == {error: next(b for b in error.__mro__[1:] if b in [*errors, Exception]) for error in errors}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", read(page)))
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)

    assert broken == []


def test_the_index_lists_the_pages_of_the_site_in_order():
    """`make docs` fails if a page is not in the site's navigation."""
    listed = re.findall(r"(?m)^\| \[[^]]+\]\(([^)]+)\)", read(DOCS / "index.md"))
    navigation = re.findall(r"(?m)^ +- (?:[^:\n]+: )?(?!api/)(\S+\.md)$", read(ROOT / "mkdocs.yml"))

    assert ["index.md", *listed] == navigation


def test_the_readme_has_the_five_commands_of_init():
    [five] = [block for block in blocks(README, "sh") if " init " in block]

    assert five in blocks(DOCS / "cli.md", "sh")
    assert len(five.splitlines()) == 5
