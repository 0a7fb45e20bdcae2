"""`init`. tests/test_packaging.py runs it from real installs, and `make package` gives its project to SAM."""

import errno
import json
import os
import re
import shlex
import tomllib
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest

from durable_execution.cli.main import _parser, main
from durable_execution.cli.scaffold import project, sdk
from durable_execution.client import DurableClient, ExecutionFailedError

from ..serving.harness import Server
from .command import refusal


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sdk, "pack", lambda _: ("sdk.whl", b"packed"))  # the slow part, which test_packaging.py covers

    def init(name):
        code = main(["init", "--", name])
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(returncode=code, stdout=stdout, stderr=stderr)

    return init


def everything():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_serve_runs_the_project_with_the_json_that_init_suggests(init):
    claim, answer = map(json.loads, re.findall(r"\{.*?}", init("expenses").stdout))

    with Server("--template", "expenses/template.yaml", cwd=Path.cwd()) as server:
        client = DurableClient(server.client())
        approved, withdrawn = (client.start("Claims:live", claim) for _ in range(2))
        client.succeed_callback(client.callbacks(approved, "approval", timeout=60)[0].id, answer)
        client.cancel(withdrawn)

        assert client.wait(approved, timeout=60)["status"] == "paid"
        with pytest.raises(ExecutionFailedError, match="was cancelled"):
            client.wait(withdrawn, timeout=60)
        assert "Warning" not in server.output()  # of a missing grant


def test_an_empty_folder_is_filled_in(init):
    Path("my_shop").mkdir()

    assert init("my_shop/").returncode == 0

    assert [name for name, data in everything().items() if data and b"{{" in data] == []
    settings = tomllib.loads(Path("my_shop/samconfig.toml").read_text())
    assert settings["default"]["deploy"]["parameters"]["stack_name"] == "my-shop"


def test_the_commands_in_the_projects_readme_are_accepted(init):
    init("shop")
    lines = re.findall(r"(?m)(?:^|\$\()durable-execution ([^)\n]*)", Path("shop/README.md").read_text())

    parsed = [_parser(words).parse_args(words) for words in map(shlex.split, lines)]

    assert len(parsed) == 5


@pytest.mark.parametrize("name", ["", ".", "..", "../up", "a/b", "/a", "my shop", "7up", "-a", "café", "a\n", "a" * 65])
def test_a_bad_name_is_refused(init, name):
    assert "cannot name a project" in refusal(init(name))
    assert everything() == {}


@pytest.mark.parametrize(("name", "cause"), [("full", "not empty"), ("file", "not a folder"), ("link", "not a folder")])
def test_what_is_there_is_left_alone(init, name, cause):
    Path("full").mkdir()
    Path("full/.env").write_text("mine")
    Path("file").write_text("mine")
    Path("link").symlink_to("nowhere")
    before = everything()

    assert cause in refusal(init(name))
    assert everything() == before


@pytest.mark.parametrize("existed", [False, True])
@pytest.mark.parametrize(
    ("fault", "code"), [(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), 2), (KeyboardInterrupt(), 130)]
)
def test_a_write_that_is_cut_short_leaves_nothing(init, monkeypatch, existed, fault, code):
    if existed:
        Path("shop").mkdir()
    before, real_open = everything(), Path.open

    def failing_open(path, mode="r", *args, **options):
        if mode == "xb" and path.suffix == ".whl":
            raise fault
        return real_open(path, mode, *args, **options)

    monkeypatch.setattr(Path, "open", failing_open)

    assert init("shop").returncode == code
    assert everything() == before


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    (tmp_path / "second").write_text("mine")

    with pytest.raises(FileExistsError):
        project.write(tmp_path, {"src/first": b"new", "second": b"new"})

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"second": "mine"}


def test_a_copy_that_is_not_installed_says_so(init, monkeypatch):
    real = metadata.distribution
    monkeypatch.setattr(metadata, "distribution", lambda name: real(f"{name}-absent"))

    assert "not installed" in refusal(init("shop"))
    assert everything() == {}


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (None, "version 1.0"),
        ({"url": "file:///home/ada/my%20sdk", "dir_info": {"editable": True}}, "version 1.0, from `my sdk`"),
        (
            {"url": "https://example.invalid/sdk.whl?token=secret"},
            "version 1.0, from `https://example.invalid/sdk.whl`",
        ),
        (
            {"url": "https://ada:secret@example.invalid/sdk.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "version 1.0, from `https://example.invalid/sdk.git`, at commit `abc`",
        ),
    ],
)
def test_the_origin_holds_no_secret_and_no_local_folder(source, said):
    assert sdk.origin(SimpleNamespace(version="1.0", read_text=lambda _: source and json.dumps(source))) == said
