"""The README and the manual: examples run, links lead somewhere, and no page is left out."""

import asyncio
import inspect
import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [README, *MANUAL]

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def examples():
    for page in PAGES:
        text = read(page)
        for fence in FENCE.finditer(text):
            if fence[2] == "python":
                line = text.count("\n", 0, fence.start(3))
                code = re.sub(f"(?m)^{fence[1]}", "", fence[3])
                # The padding makes a traceback show the page's own lines.
                yield pytest.param(page, "\n" * line + code, id=f"{page.name}:{line}")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", read(page)))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(("page", "source"), list(examples()))
def test_an_example_runs(page, source, monkeypatch):
    module = ModuleType("docs_example")
    monkeypatch.setitem(sys.modules, module.__name__, module)  # stored values and errors find their classes there

    exec(compile(source, str(page), "exec", dont_inherit=True), vars(module))

    for name, test in list(vars(module).items()):
        if name.startswith("test_") and inspect.iscoroutinefunction(test):
            asyncio.run(test())
        elif name.startswith("test_"):
            test()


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


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[[^]]+\]\(docs/([^)]+)\)", read(README))

    assert sorted(listed) == [page.name for page in MANUAL]
