"""deploy/ and dashboards/ against real Prometheus and Alertmanager, which scrape real traffic."""

import json
import math
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path
from uuid import uuid4

import httpx
import pytest
import yaml
from grafana_foundation_sdk.models.dashboard import Dashboard
from graphs import Nodes, chain, faulty, recovering, run
from prometheus_client import REGISTRY
from services import alertmanager, eventually, program, prometheus
from traffic import Trace, record_of, serve_command, serving, team_run, webhook

import riskwake
from riskwake.formats.span_file import recordings_of
from riskwake.learn.fit import fit
from riskwake.learn.fitting import FitLog
from riskwake.model.fit_report import FitReport
from riskwake.model.label import Label
from riskwake.model.recording import Recording
from riskwake.model.review import Review
from riskwake.model.risk_profile import RiskProfile
from riskwake.model.run import Attempt, Rollback, Run, Shadow
from riskwake.model.usage import Usage
from riskwake.store.store import Store

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy/prometheus"
DASHBOARDS = sorted((ROOT / "dashboards").glob("*.json"))
VARIABLES = {"$app": "shop", "$instance": ".+", "$__rate_interval": "1m", "$__range": "5m"}


def test_the_rules_pass_their_own_tests_and_each_has_one():
    subprocess.run([program("promtool"), "test", "rules", DEPLOY / "rules_test.yml"], check=True)
    subprocess.run([program("promtool"), "check", "config", DEPLOY / "prometheus.yml"], check=True)
    alerts = set(re.findall(r"alert: (\w+)", (DEPLOY / "rules.yml").read_text()))
    for other in (DEPLOY / "rules_test.yml", ROOT / "docs/alerts.md"):
        assert set(re.findall(r"Riskwake\w+", other.read_text())) == alerts


def test_the_dashboards_are_what_grafanas_sdk_builds_and_reads():
    subprocess.run([sys.executable, "-m", "dashboards.build", Path.cwd()], cwd=ROOT, check=True)
    assert [path.name for path in DASHBOARDS] == sorted(p.name for p in Path().glob("*.json"))
    for path in DASHBOARDS:
        assert path.read_text() == Path(path.name).read_text(), "run python -m dashboards.build"
        assert all(
            panel.description for panel in Dashboard.from_json(json.loads(path.read_text())).panels
        )


def test_every_metric_that_is_queried_exists():
    for module in ("app", "cluster.service"):
        import_module(f"riskwake.server.{module}")
    texts = (path.read_text() for path in (*DASHBOARDS, DEPLOY / "rules.yml"))
    queried = re.findall(r"riskwake_\w+?(?=(?:_total|_bucket|_sum|_count)?\b)", " ".join(texts))
    assert set(queried) <= {family.name for family in REGISTRY.collect()}


def calibrated_store(url):
    """An app with a profile, and failures since that were located and then labelled."""
    earlier, later = ([team_run(error="no", task=f"task {n}") for n in range(12)] for _ in "ab")
    recordings = recordings_of(span for trace in earlier for span in trace.spans)
    labelled = [
        Recording(r.run, r.steps, (Label(step_id=r.steps[1].id, says="decisive"),))
        for r in recordings
    ]
    profile = fit(labelled, RiskProfile(), 0, FitLog())
    with closing(Store(url)) as store:
        store.profiles.offer("shop", profile, FitReport(profile_id=profile.id))
        store.profiles.activate("shop", profile.id)
        usage = (Usage(model="gpt-4o", input_tokens=1000),)
        trial = Shadow(result="repaired", attempts=1, seconds=2, tokens=1000, usage=usage)
        planned = (Attempt(rollback=Rollback(decision="dry_run")),)
        store.write([Run(id="tried", app="shop", status="ended", attempts=planned, shadow=trial)])
    with serving(store=url) as server:
        trace = Trace()
        trace.tool("pay", "declined", error="Declined")
        trace.end("no")
        label = {"step_id": server.export(trace).spans[0].id, "says": "decisive", "origin": "model"}
        server.post(f"/api/v1/runs/{trace.id}/labels", json=label).raise_for_status()
        for trace in later:
            label = {"step_id": server.export(trace).spans[1].id, "says": "decisive"}
            server.post(f"/api/v1/runs/{trace.id}/labels", json=label).raise_for_status()


def hurried(name, folder, **replacements):
    """A shipped file, with this test's ports and shorter waits."""
    text = (DEPLOY / name).read_text()
    for pattern, replacement in replacements.items():
        text, count = re.subn(pattern, replacement, text)
        assert count, pattern
    (folder / name).write_text(text)
    return folder / name


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    store = f"sqlite:///{folder}/runs.db"
    calibrated_store(store)
    with ExitStack() as started:
        pager = started.enter_context(webhook())
        server = started.enter_context(serve_command("--store", store))
        routes = {"http://127.0.0.1:5001/": pager.url, "30s": "0s"}
        manager = started.enter_context(alertmanager(hurried("alertmanager.yml", folder, **routes)))
        hurried("rules.yml", folder, **{r"for: \d+m": "for: 0s"})
        ports = {"127.0.0.1:9093": manager[7:], "127.0.0.1:4318": server.url[7:], "15s": "250ms"}
        url = started.enter_context(prometheus(hurried("prometheus.yml", folder, **ports)))
        client = started.enter_context(httpx.Client(base_url=url, trust_env=False))

        stop = threading.Event()
        traffic = threading.Thread(target=keep_busy, args=(server, folder, stop))
        traffic.start()
        started.callback(traffic.join)
        started.callback(stop.set)
        yield server, client, pager


def keep_busy(server, folder, stop):
    from langchain_core.tools import tool

    @tool
    def pay(amount: int) -> str:
        """Pays."""
        return "paid"

    def paying(state, update):
        pay.invoke({"amount": 5})
        return update

    node = Nodes()
    where = {"app": "shop", "endpoint": server.url, "store": folder / "local.db"}
    app = recovering(
        chain(node("a", faulty(), paying), node("b")), watching=where, tools={"pay": "once"}
    )
    deadline = time.monotonic() + 120
    while not stop.wait(0.3) and time.monotonic() < deadline:
        run(app)
        server.export(*(team_run(error="no") for _ in range(5)))
        risky = {"app": "shop", "status": "ended", "risk": 0.9}
        server.export(*(record_of(Run(id=uuid4().hex, **risky)) for _ in range(12)))
        silent, reviewed = Trace(), (Attempt(review=Review(failure=0.1)),)
        silent.chat("writer", "")
        silent.end()
        server.export(
            silent,
            record_of(Run(id=f"{silent.id}r", app="shop", status="ended", attempts=reviewed)),
        )
    riskwake.flush()


def test_risky_runs_reach_a_webhook_through_prometheus_and_alertmanager(stack):
    _, _, pager = stack

    def firing():
        alerts = [alert for _, body in pager.received for alert in json.loads(body)["alerts"]]
        return [a for a in alerts if a["labels"]["alertname"] == "RiskwakeRiskyRuns"]

    alert = eventually(firing)[0]
    assert (alert["status"], alert["labels"]["app"]) == ("firing", "shop")
    assert alert["annotations"]["summary"].endswith("runs of shop end with a risk above 0.7")


@pytest.mark.parametrize("path", DASHBOARDS, ids=lambda path: path.stem)
def test_every_query_returns_data_and_every_link_leads_to_runs(stack, path):
    server, client, _ = stack
    dashboard = json.loads(path.read_text())

    def has_data(query):
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        answer = client.get("/api/v1/query", params={"query": query}).raise_for_status().json()
        return any(math.isfinite(float(each["value"][1])) for each in answer["data"]["result"])

    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"]:
        queries += re.findall(r"label_values\((.*), \w+\)", variable["query"])
    for query in queries:
        eventually(lambda query=query: has_data(query), saying=query)

    for link in re.findall(r'"\${inspector:raw}(.*)"', path.read_text()):
        link = re.sub(r"agent=\${.*?}", "agent=a", link).replace("${__from}", "0")
        for by, key in {"agent": "researcher", "tool": "pay", "kind": "exception"}.items():
            link = re.sub(rf"{by}%3D\${{.*?}}", f"{by}%3D{key}", link)
        assert server.get("/api/v1" + re.sub(r"\${.*?}", "shop", link)).json()["runs"]


def test_coverage_and_drift_are_measured_from_the_store(stack):
    server, _, _ = stack
    eventually(lambda: server.metric("riskwake_drift_p_value", app="shop") > 0.01)
    assert server.metric("riskwake_coverage_runs", app="shop") == 12
    assert server.metric("riskwake_coverage_ratio", app="shop") == 1
    assert server.metric("riskwake_coverage_promised_ratio", app="shop") == pytest.approx(0.8)


def test_the_metrics_follow_prometheus_conventions_and_are_documented(stack):
    text = stack[0].get("/metrics").text
    subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, check=True)
    documented = (ROOT / "docs/alerts.md").read_text()
    assert [n for n in re.findall(r"TYPE riskwake_(\w+)", text) if f"`{n}`" not in documented] == []


def test_grafanas_provisioning_files_are_yaml_of_its_version():
    files = list((ROOT / "deploy/grafana").glob("*/*.yml"))
    assert [yaml.safe_load(path.read_text())["apiVersion"] for path in files] == [1, 1]
