import ssl
from pathlib import Path

import grpc
import pytest
import trustme
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from services import free_port
from traffic import Client, Trace, serve_command, serving, team_run

from riskwake.server.access import Tokens

TOKEN = {right: f"{right}-0123456789abcdef" for right in ("ingest", "read", "admin")}
TOKENS = Tokens({right: [token] for right, token in TOKEN.items()})


def test_each_token_has_its_own_rights():
    trace = team_run()
    run = f"/api/v1/runs/{trace.id}"
    label = {"step_id": trace.spans[0].id, "says": "wrong"}

    def statuses(token):
        with Client(server.url, token, verify=False) as client:
            answers = (
                client.send_spans(trace.spans),
                client.post(f"{run}/feedback", json={"success": True}),
                client.get(run),
                client.get("/metrics"),
                client.post(f"{run}/labels", json=label),
                client.delete(run),
            )
        return [answer.status_code for answer in answers]

    with serving(tokens=TOKENS) as server:
        assert statuses(None) == statuses("x" * 20) == [401] * 6
        assert statuses(TOKEN["ingest"]) == [200, 200, 403, 403, 403, 403]
        assert statuses(TOKEN["read"]) == [403, 403, 200, 200, 403, 403]
        assert statuses(TOKEN["admin"]) == [200, 200, 200, 200, 201, 204]

        paths = server.get("/openapi.json").json()["paths"]
        for path in paths.keys() - {"/healthz"}:
            filled = path.replace("{label_id}", "1").replace("{", "").replace("}", "")
            assert {server.request(method, filled).status_code for method in paths[path]} == {401}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "rebound.example"}, 403),
        ({"host": "localhost.example:4318"}, 403),
        ({"origin": "https://elsewhere.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "localhost:9", "origin": "http://localhost:9"}, 200),
        ({"host": "[::1]:4318"}, 200),
    ],
)
def test_foreign_hosts_and_origins_are_refused(shared, headers, status):
    for path in ("/api/v1/runs/r/feedback", "/v1/traces"):
        assert shared.post(path, json={"success": True}, headers=headers).status_code == status


def test_behind_a_proxy_the_public_name_is_ours():
    with serving(TOKEN["admin"], tokens=TOKENS, public_url="https://runs.example") as server:
        headers = {"host": "runs.example", "origin": "https://runs.example"}
        assert server.post("/v1/traces", json={}, headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("arguments", "environment", "named"),
    [
        (["--host", "0.0.0.0"], {}, "needs tokens"),
        (["--public-url", "https://runs.example"], {}, "needs tokens"),
        ([], {"RISKWAKE_ADMIN_TOKEN": "hunter2"}, "RISKWAKE_ADMIN_TOKEN needs at least 16"),
        (["--tls-cert", "cert.pem"], {}, "both"),
        (["--tls-cert", "no.pem", "--tls-key", "no.pem"], {}, "PEM"),
        ([], {"RISKWAKE_WEBHOOK_URL": "http://127.0.0.1/hook"}, "RISKWAKE_WEBHOOK_SECRET"),
        (["--hook", "json:nothing"], {}, "--hook json:nothing"),
        (["--store", "postgresql://me:hunter2@127.0.0.1:{port}/db"], {}, "me:***@127.0.0.1"),
    ],
)
def test_a_setup_that_cannot_be_right_does_not_start(
    cli, monkeypatch, arguments, environment, named
):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    result = cli("serve", "--port", 0, *(each.format(port=free_port()) for each in arguments))
    assert (result.code, named in result.err, "hunter2" in result.err) == (1, True, False)


def test_a_port_in_use_is_named(shared, cli):
    result = cli("serve", "--port", shared.base_url.port)
    assert (result.code, f"cannot listen on 127.0.0.1:{shared.base_url.port}" in result.err) == (
        1,
        True,
    )


def test_tls_and_tokens_cover_both_transports():
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path("cert.pem")
    issued.private_key_pem.write_to_path("key.pem")
    span = TracerProvider().get_tracer("app").start_span("x", attributes={"gen_ai.tool.name": "t"})
    span.end()

    def export(token):
        exporter = OTLPSpanExporter(
            f"https://127.0.0.1:{server.grpc_port}",
            credentials=grpc.ssl_channel_credentials(authority.cert_pem.bytes()),
            headers={"authorization": f"Bearer {token}"},
        )
        result = exporter.export([span])
        exporter.shutdown()
        return result is SpanExportResult.SUCCESS

    tls = {"tls_cert": Path("cert.pem"), "tls_key": Path("key.pem")}
    with serving(TOKEN["read"], context, tokens=TOKENS, grpc_port=0, **tls) as server:
        assert (export(TOKEN["read"]), server.runs()) == (False, [])
        assert (export(TOKEN["ingest"]), len(server.runs())) == (True, 1)


def test_logs_and_metrics_hold_no_text_or_secret_and_few_labels():
    with serve_command(RISKWAKE_ADMIN_TOKEN=TOKEN["admin"]) as server:
        server.headers["authorization"] = f"Bearer {TOKEN['admin']}"
        crowd = [Trace(f"app-{n}" + "x" * 400, "private words") for n in range(80)]
        for n, trace in enumerate(crowd):
            for agent in range(45 if n < 11 else 1):
                trace.chat(f"agent-{agent}", "private words")
            trace.end("private words")
        server.export(*crowd)
        server.post("/v1/traces", json={"resourceSpans": "private words"})
        server.get("/api/v1/runs?q=private+words&limit=private")
        metrics = server.get("/metrics").text
        assert server.metric("riskwake_failures_total") == 80
        assert server.metric("riskwake_failures_total", app="other") == 30
        assert metrics.count("riskwake_step_risk_ratio_count") <= 400 + 51
        assert max(map(len, metrics.splitlines())) < 250
        for secret in ("private", TOKEN["admin"]):
            assert secret not in metrics + server.process.output()
