"""riskwake as users get it: in new environments, outside the checkout. `make test-installs`."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from brokers import valkey
from doc_pages import ROOT
from made_up_runs import chain, many
from services import answers, eventually, free_port, postgresql, running
from traffic import Client, team_run

pytestmark = [pytest.mark.installs, pytest.mark.timeout(900)]

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = tuple(PROJECT["optional-dependencies"])
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
PINNED = ["--no-compile", "--constraint", ROOT / "constraints.txt"]


def run(*command, status=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that both are shown to be whole."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it would be committed."""
    folder = tmp_path_factory.mktemp("riskwake.git")
    run("git", "init", "--bare", folder)
    git = ["git", "--git-dir", folder, "--work-tree", ROOT, "-C", ROOT]
    run(*git, "add", "--all")
    run(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "--message", "The tree")
    return folder


class Installed:
    def __init__(self, *requirements, constraints=ROOT / "constraints.txt"):
        run(sys.executable, "-m", "venv", "--without-pip", "venv")
        self.python, self.riskwake = (
            Path(f"venv/bin/{n}").absolute() for n in ("python", "riskwake")
        )
        pinned = ["--no-compile", "--constraint", constraints]
        run(*PIP, "--python", self.python, "install", *pinned, "pip", *requirements)

    def follow(self, page):
        run(self.python, ROOT / "tests/support/doc_pages.py", ROOT / page)

    def serve(self, *options):
        url = f"http://127.0.0.1:{free_port()}"
        command = [self.riskwake, "serve", "--port", url.rpartition(":")[2], *options]
        return url, running(command, lambda: answers(f"{url}/healthz"))


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(wheel, repository):
    tracked = run(
        "git", "-C", repository, "ls-tree", "-r", "--name-only", "HEAD", "src", "adapters"
    )
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert held == {path.partition("/")[2] for path in tracked.splitlines()}


@pytest.mark.parametrize(
    "extras", [EXTRAS, (), *((extra,) for extra in EXTRAS)], ids=lambda e: "+".join(e) or "core"
)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_does_all_that_its_extras_offer_and_names_the_rest(
    source, extras, wheel, repository, run_file
):
    place = wheel.as_uri() if source == "wheel" else f"git+{repository.as_uri()}"
    installed = Installed(f"riskwake[{','.join(extras)}] @ {place}")
    riskwake = installed.riskwake

    def offers(extra, *command):
        if extra not in extras:
            assert f'-m pip install "riskwake[{extra}]"' in run(riskwake, *command, status=1)
        return extra in extras

    assert run(riskwake, "--version").split() == ["riskwake", PROJECT["version"]]
    installed.follow("docs/plain-python.md")
    if "autogen" in extras:
        installed.follow("docs/autogen.md")
    for extra in {"pydantic-ai", "agent-framework"}.intersection(extras):
        installed.follow(f"docs/{extra}.md")
    if "langgraph" in extras:
        installed.follow("README.md")
    run_id = json.loads(run(riskwake, "runs", "--json", "--limit", 1))["run_id"]
    assert "First execution" in run(riskwake, "show", run_id)

    runs = run_file(*many(chain, 120))
    fitted = run(riskwake, "fit", runs, "--out", "profile", "--trees", 5)
    assert ("Fitted IE-Prop" if "learn" in extras else '"riskwake[learn]"') in fitted
    assert "80% coverage" in run(riskwake, "locate", runs, "--profile", "profile")

    evaluate = ["evaluate", runs, "--profile", "profile", "--plots", "plots"]
    if offers("plots", *evaluate):
        run(riskwake, *evaluate)
        assert list(Path("plots").iterdir())
    if offers("server", "serve", "--port", 0):
        look_at_the_pages(installed, run_id)
    if offers("cluster", "runs", "--store", "postgresql://riskwake@127.0.0.1:0/none"):
        with postgresql() as url:
            run(riskwake, "move", "--to", url)
            assert run_id in run(riskwake, "runs", "--store", url)
            with valkey(Path("valkey").absolute()) as broker:
                run(riskwake, "dead-letters", "--broker", broker.url)


def look_at_the_pages(installed, run_id):
    url, server = installed.serve()
    with server, Client(url, follow_redirects=True) as client:
        trace = client.export(team_run())
        assert len(eventually(lambda: client.run(trace.id))["steps"]) >= 3
        seen, waiting = set(), {"/", f"/runs/{run_id}", "/metrics"}
        while waiting:
            path = waiting.pop()
            seen.add(path)
            page = client.get(path).raise_for_status().text
            waiting |= set(re.findall(r'(?:href|src)="(/[^"?#]*)', page)) - seen
        assert any(path.endswith(".js") for path in seen)


@pytest.mark.parametrize(
    "versions",
    [
        "langgraph==1.0.0 langgraph-prebuilt==1.0.0 langchain-core==1.0.0",
        "langgraph==1.2.25 langgraph-prebuilt==1.1.3 langchain-core==1.9.6",
    ],
    ids=["1.0", "1.2"],
)
def test_an_older_langgraph_is_observed(versions, wheel):
    pins = (ROOT / "constraints.txt").read_text().splitlines()
    others = Path("constraints.txt").absolute()
    others.write_text("\n".join(pin for pin in pins if not pin.startswith(("lang", "packaging"))))
    wanted = [f"riskwake[langgraph] @ {wheel.as_uri()}", "pytest", "pytest-timeout"]
    python = Installed(*wanted, *versions.split(), constraints=others).python
    tests = ROOT / "tests/adapters/langgraph_callbacks"
    run(python, "-m", "pytest", "--noconftest", "-p", "no:cacheprovider", tests)


def test_the_command_for_a_missing_extra_adds_it(wheel):
    installed = Installed(wheel)
    complaint = run(installed.riskwake, "serve", "--port", 0, status=1)
    run(*shlex.split(complaint.partition("Add it with: ")[2]), *PINNED)
    url, server = installed.serve()
    with server:
        assert answers(url + "/healthz")
