"""Settings as people, .env files and Windows write them."""

import mimetypes
import os
from pathlib import Path

import pytest
from traffic import serving

from riskwake.formats.profile_file import save_profile
from riskwake.model.errors import InputError
from riskwake.model.profile import Profile
from riskwake.monitor.endpoint import Endpoint, endpoint_url
from riskwake.pipeline.alerts.destinations import destinations_from_environment
from riskwake.server import serving as serving_module
from riskwake.store.location import max_bytes, store_url

TOKEN = "admin-0123456789abcdef"
CLEAN = {
    "RISKWAKE_STORE": "postgresql://me@127.0.0.1/runs",
    "RISKWAKE_STORE_MAX_MB": "7",
    "RISKWAKE_BROKER": "redis://127.0.0.1:1",
    "RISKWAKE_PUBLIC_URL": "https://runs.example",
    "RISKWAKE_ADMIN_TOKEN": TOKEN,
    "RISKWAKE_WEBHOOK_URL": "http://127.0.0.1:1/hook",
    "RISKWAKE_WEBHOOK_SECRET": "whsec_" + "A" * 32,
    "RISKWAKE_ENDPOINT": "http://127.0.0.1:1",
    "RISKWAKE_TOKEN": TOKEN,
}


@pytest.fixture
def settings_of(cli, monkeypatch):
    """What `riskwake serve` would start with."""

    def read(*arguments):
        found = []
        monkeypatch.setattr(serving_module, "serve", found.append)
        result = cli("serve", *arguments)
        assert result.code == 0, result.err
        return found[0]

    return read


@pytest.mark.parametrize("line", ["{}={}\r", "{}= {} ", '{}="{}"\r', "{}='{}'", "{}={}\r\n"])
def test_an_untidy_environment_reads_like_a_clean_one(monkeypatch, settings_of, line):
    def read(line):
        with monkeypatch.context() as environment:
            for pair in CLEAN.items():
                environment.setenv(*line.format(*pair).split("=", 1))
            settings = settings_of("--role", "worker")
            return (
                {**vars(settings), "tokens": settings.tokens.rights(f"Bearer {TOKEN}")}
                | {"destinations": [vars(each) for each in settings.destinations]}
                | vars(Endpoint(endpoint_url()))
            )

    assert read(line) == read("{}={}")


@pytest.mark.parametrize("nothing", ["", " ", "\r", '""'])
def test_an_empty_variable_is_unset(monkeypatch, settings_of, nothing):
    for name in CLEAN:
        monkeypatch.setenv(name, nothing)
    settings = settings_of()
    assert settings.store == f"sqlite:///{Path('.riskwake/runs.db').absolute()}"
    assert (settings.max_store_bytes, settings.tokens.required) == (2**30, False)
    assert (settings.broker, settings.public_url, endpoint_url()) == (None, None, None)


def test_flags_overrule_the_environment(monkeypatch, settings_of):
    monkeypatch.setenv("RISKWAKE_STORE_MAX_MB", "7")
    assert settings_of("--store-max-mb", 9).max_store_bytes == 9 * 2**20
    assert settings_of("--idle-seconds", 3).idle_seconds == 3


@pytest.mark.parametrize("start", ["", "sqlite:///", "SQLite:///", "sqlite+aiosqlite:///"])
def test_every_way_to_name_a_file(start):
    assert store_url(f"{start}~/runs.db") == f"sqlite:///{Path.home() / 'runs.db'}"
    assert store_url(f"{start}~no one.db") == f"sqlite:///{Path.cwd() / '~no one.db'}"


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg", "postgresql+asyncpg"])
def test_every_way_to_name_a_database(scheme):
    assert store_url(f"{scheme}://me@db/runs") == "postgresql://me@db/runs"


@pytest.mark.parametrize(
    ("store", "cause"),
    [
        ("sqlite://runs.db", "three slashes"),
        (Path("sqlite:///runs.db"), "three slashes"),
        ("mysql://me:hunter2@db/runs", "not mysql://"),
        ('"postgresql://me:hunter2@db/runs', 'not "postgresql://'),
        ("host=db user=me password=hunter2", "not host="),
        ("data\runs.db", "control character"),
        (".", "is a folder"),
        *([("C:\\data\\runs.db", "is for Windows")] if os.name != "nt" else []),
    ],
)
def test_what_cannot_be_a_store_is_named_and_creates_nothing(cli, store, cause):
    result = cli("serve", "--port", 0, "--store", store)
    assert (result.code, cause in result.err, "hunter2" in result.err) == (1, True, False)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("name", "value", "read"),
    [
        *(("RISKWAKE_STORE_MAX_MB", each, max_bytes) for each in ("1,024", "1e3", "2GB", "0")),
        ("RISKWAKE_ENDPOINT", "localhost:4318", endpoint_url),
        ("RISKWAKE_ENDPOINT", "http://localhost:4318 # ours", endpoint_url),
        (
            "RISKWAKE_WEBHOOK_URL",
            "http://127.0.0.1/a,http://127.0.0.1/b",
            destinations_from_environment,
        ),
    ],
)
def test_a_value_that_cannot_be_read_names_its_variable(monkeypatch, name, value, read):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=f"{name} must be"):
        read()


@pytest.mark.parametrize("ending", ["/", "/v1/traces", "/v1/traces/"])
def test_an_endpoint_may_be_written_as_an_exporters(ending):
    assert endpoint_url(f"https://runs.example/ours{ending}") == "https://runs.example/ours"


def test_a_profile_can_be_added_before_the_first_run(cli):
    profile = Profile().sealed()
    save_profile(profile, Path("profile"))
    assert "active" in cli("profiles", "--add", "profile", "--activate", profile.id).out


def test_scripts_are_served_as_such_whatever_the_registry_says():
    mimetypes.add_type("text/plain", ".js")
    with serving() as server:
        assert "javascript" in server.get("/static/live.js").headers["content-type"]
