"""The package as a user gets it: installed by pip, with no extras, far from the checkout.

Only the build backend comes from pip's index. The declared dependencies, and no others, are linked from this
environment, since downloading them takes most of a minute.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import distribution, distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input", "--quiet"]
OFFLINE = ["--no-index", "--no-build-isolation"]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
APP = """
import sys
import durable_execution
from pydantic import BaseModel

class Order(BaseModel):
    id: str

@durable_execution.durable_execution
async def handler(order: Order, ctx):
    await ctx.wait(86_400)
    return {"id": order.id, "installed": durable_execution.__file__.startswith(sys.prefix)}
"""


def call(*command, cwd, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
    return subprocess.run(command, cwd=cwd, env=inherited | variables, capture_output=True, text=True, timeout=300)


def succeed(*command, **options):
    done = call(*command, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def link(requirements, site_packages):
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            installed = distribution(requirement.name)
            for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
                if not (site_packages / name).exists():
                    (site_packages / name).symlink_to(installed.locate_file(name))
            link(installed.requires or [], site_packages)


def install(requirement, folder, **variables):
    venv.create(folder, symlinks=True)
    link(PYPROJECT["project"]["dependencies"], Path(sysconfig.get_path("purelib", "venv", {"base": folder})))
    pip = [*PIP, "--python", folder / "bin/python"]
    succeed(*pip, "install", "--no-compile", *OFFLINE, requirement, cwd=folder, **variables)
    return folder / "bin/durable-execution"


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    """Fetched once, for both builds."""
    folder = tmp_path_factory.mktemp("backend")
    succeed(*PIP, "install", "--no-compile", "--target", folder, *PYPROJECT["build-system"]["requires"], cwd=folder)
    return str(folder)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "durable_execution", folder / "durable_execution", ignore=lambda *_: ["__pycache__"])
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def from_a_wheel(source, backend, tmp_path_factory):
    wheels = tmp_path_factory.mktemp("wheels")
    succeed(*PIP, "wheel", "--no-deps", *OFFLINE, source, cwd=wheels, PYTHONPATH=backend)
    [wheel] = wheels.iterdir()
    return install(wheel, tmp_path_factory.mktemp("venv"))


@pytest.fixture(scope="module")
def from_git(source, backend, tmp_path_factory):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--message", "Add the package"]):
        succeed("git", *settings, *command, cwd=source)
    return install(f"git+{source.as_uri()}", tmp_path_factory.mktemp("venv"), PYTHONPATH=backend)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    return tmp_path


@pytest.mark.parametrize("installed", ["from_a_wheel", "from_git"])
def test_the_command_runs_a_file_in_the_current_folder(installed, project, request):
    command = request.getfixturevalue(installed)

    result = succeed(command, "run", "app:handler", "--input", '{"id": "A-1"}', "--save-history", "h.json", cwd=project)

    assert json.loads(result) == {"id": "A-1", "installed": True}
    assert succeed(command, "replay", "app:handler", "h.json", cwd=project).startswith("ok")


def test_a_new_project_carries_the_installed_sdk_and_says_where_it_came_from(from_a_wheel, from_git, source, tmp_path):
    said = succeed(from_a_wheel, "init", "wheel", cwd=tmp_path)
    succeed(from_git, "init", "git", cwd=tmp_path)

    [wheel], [same] = ((tmp_path / name / "vendor").iterdir() for name in ("wheel", "git"))
    with zipfile.ZipFile(wheel) as packed:
        code = {name for name in packed.namelist() if ".dist-info/" not in name}
        [installed] = distributions(path=[str(wheel)])
        assert {point.group for point in installed.entry_points} == {"console_scripts", "pytest11"}
    requirements = (tmp_path / "wheel/src/requirements.txt").read_text().splitlines()
    assert [line for line in requirements if line[0] != "#"] == [f"./vendor/{wheel.name}"]
    assert code == set(succeed("git", "ls-files", "durable_execution", cwd=source).split())
    assert wheel.read_bytes() == same.read_bytes()
    assert f"from `{wheel.name}`" in (tmp_path / "wheel/README.md").read_text()
    assert succeed("git", "rev-parse", "HEAD", cwd=source).strip() in (tmp_path / "git/README.md").read_text()
    assert "lacks pytest, aiohttp, yaml" in said


def test_a_new_project_passes_its_tests_with_only_pytest_added(from_a_wheel, tmp_path):
    succeed(from_a_wheel, "init", "expenses", cwd=tmp_path)
    (added := tmp_path / "added").mkdir()
    link(["pytest"], added)

    ran = succeed(from_a_wheel.with_name("python"), "-m", "pytest", "expenses", cwd=tmp_path, PYTHONPATH=str(added))

    assert "6 passed" in ran


def test_the_help_needs_no_extra(from_a_wheel, project):
    listed = succeed(from_a_wheel, "--help", cwd=project).split()

    assert {"init", "run", "serve", "start", "list", "show", "replay", "cancel", "stop", "callback"} <= set(listed)


def test_serve_without_its_extra_names_the_fix_in_one_line(from_a_wheel, project):
    done = call(from_a_wheel, "serve", "app:handler", cwd=project)

    [line] = done.stderr.splitlines()
    assert done.returncode == 2
    assert "lambda-durable-asyncio[serve]" in line
