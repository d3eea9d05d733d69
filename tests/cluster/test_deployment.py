"""Docker itself is not needed: Compose resolves the files, and their commands run as processes."""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml
from brokers import DEPLOY, valkey
from services import eventually, free_port, program, prometheus
from traffic import Client, serve_command, team_run

SECRETS = {
    name: os.urandom(24).hex()
    for name in (
        "RISKWAKE_INGEST_TOKEN",
        "RISKWAKE_READ_TOKEN",
        "RISKWAKE_ADMIN_TOKEN",
        "GRAFANA_PASSWORD",
        "POSTGRES_PASSWORD",
        "VALKEY_PASSWORD",
    )
}


def resolve(name, secrets=SECRETS):
    command = [program("docker-compose"), "-f", DEPLOY / name, "config", "--format", "json"]
    return subprocess.run(
        command, env={"PATH": os.environ["PATH"], **secrets}, capture_output=True, text=True
    )


def services_of(name):
    result = resolve(name)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


def start(service, **addresses):
    """On loopback, and with this machine's addresses for the other containers."""
    command, *arguments = [part.replace("0.0.0.0", "127.0.0.1") for part in service["command"]]
    assert command == "serve"
    return serve_command(*arguments, **service["environment"] | addresses)


@pytest.mark.parametrize("missing", SECRETS)
def test_no_password_has_a_default(missing):
    result = resolve("compose.scaled.yml", {k: v for k, v in SECRETS.items() if k != missing})
    assert (result.returncode != 0, missing in result.stderr) == (True, True)


@pytest.mark.parametrize("name", ["compose.yml", "compose.scaled.yml"])
def test_what_is_mounted_or_built_exists_and_only_loopback_is_published(name):
    for service in services_of(name).values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        for volume in service.get("volumes", ()):
            assert volume["type"] == "volume" or Path(volume["source"]).exists()
        if build := service.get("build"):
            for line in Path(build["context"], build["dockerfile"]).read_text().splitlines():
                copied = (
                    line.split()[1:-1] if line.startswith("COPY") and "--from" not in line else ()
                )
                assert all(Path(build["context"], source).exists() for source in copied)


def test_no_two_services_build_one_tag():
    built = {
        name: each for name, each in services_of("compose.scaled.yml").items() if "build" in each
    }
    assert len({each.get("image", name) for name, each in built.items()}) == len(built) == 2


def test_one_node_serves_and_prometheus_scrapes_it_with_its_token():
    with start(services_of("compose.yml")["riskwake"]) as server:
        assert server.send_spans(team_run().spans).status_code == 401
        Client(server.url, SECRETS["RISKWAKE_INGEST_TOKEN"]).export(team_run())

        shipped = DEPLOY / "compose/prometheus.yml"
        subprocess.run(
            [program("promtool"), "check", "config", "--syntax-only", shipped], check=True
        )
        config = yaml.safe_load(shipped.read_text())
        (job,) = config["scrape_configs"]
        del config["alerting"], job["dns_sd_configs"]
        Path("token").write_text(SECRETS["RISKWAKE_READ_TOKEN"])
        job["authorization"]["credentials_file"] = "token"
        job.update(
            static_configs=[{"targets": [server.url.removeprefix("http://")]}], scrape_interval="1s"
        )
        config["rule_files"] = [str(DEPLOY / "prometheus/rules.yml")]
        Path("prometheus.yml").write_text(yaml.dump(config))
        with prometheus(Path("prometheus.yml").absolute()) as url:
            query = f"{url}/api/v1/query?query=riskwake_runs_total>0"
            assert eventually(lambda: httpx.get(query, trust_env=False).json()["data"]["result"])


def test_the_scaled_form_scores_a_run(tmp_path, store):
    services, port = services_of("compose.scaled.yml"), free_port()
    with ExitStack() as stack:
        stack.enter_context(valkey(tmp_path, *services["valkey"]["command"][2:], port=port))
        broker = services["worker"]["environment"]["RISKWAKE_BROKER"]
        addresses = {
            "RISKWAKE_BROKER": broker.replace("valkey:6379", f"127.0.0.1:{port}"),
            "RISKWAKE_STORE": store,
        }
        receiver, worker = (
            stack.enter_context(start(services[role], **addresses))
            for role in ("receiver", "worker")
        )
        trace = Client(receiver.url, SECRETS["RISKWAKE_INGEST_TOKEN"]).export(team_run())
        reader = Client(worker.url, SECRETS["RISKWAKE_READ_TOKEN"])
        assert len(eventually(lambda: reader.run(trace.id))["steps"]) == 3
