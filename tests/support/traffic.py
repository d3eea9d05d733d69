"""Spans for tests, and servers to send them to."""

import json
import os
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from services import answers, free_port, running

from riskwake.engine.graph import assess
from riskwake.formats.otlp import protobuf
from riskwake.formats.otlp.span import Span
from riskwake.formats.span_file import recordings_of
from riskwake.formats.spans import run_attributes
from riskwake.risk.scorer import RiskModel
from riskwake.store.location import store_url

PROTOBUF = {"content-type": "application/x-protobuf"}
MILLISECOND = 10**6


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


class Trace:
    """A trace in the GenAI conventions, whose steps follow one another."""

    def __init__(self, app="shop", task="What do three widgets cost?"):
        self.id, self.root_id = os.urandom(16).hex(), os.urandom(8).hex()
        self.app, self.spans, self.history = app, [], [said("user", task)]
        self.began = self.clock = time.time_ns()

    def span(self, attributes, **fields):
        self.clock += 2 * MILLISECOND
        timed = {"started_ns": self.clock - MILLISECOND, "ended_ns": self.clock}
        defaults = {"id": os.urandom(8).hex(), "parent_id": self.root_id, **timed}
        resource = {"service.name": self.app}
        span = Span(self.id, attributes=attributes, resource=resource, **defaults | fields)
        self.spans.append(span)
        return span

    def chat(self, agent, text, logprob=None, **fields):
        answer = said("assistant", text)
        if logprob is not None:
            answer["logprobs"] = {"content": [{"token": text, "logprob": logprob}]}
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.agent.name": agent,
            "gen_ai.input.messages": json.dumps([self.history[0], *self.history[1:][-1:]]),
            "gen_ai.output.messages": json.dumps([answer]),
            "gen_ai.usage.output_tokens": 10,
        }
        self.history.append(said("assistant", text))
        return self.span(attributes, **fields)

    def tool(self, name, result, **fields):
        attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.result": result}
        self.history.append(said("tool", result))
        return self.span({"gen_ai.operation.name": "execute_tool", **attributes}, **fields)

    def end(self, error=None):
        return self.span({}, id=self.root_id, parent_id="", started_ns=self.began, error=error)


def team_run(app="shop", error=None, unsure=1, **options):
    """Three agents, of which one is unsure."""
    trace = Trace(app, **options)
    for index, agent in enumerate(("planner", "researcher", "writer")):
        trace.chat(agent, f"the {agent}'s part", -2 if index == unsure else -0.001)
    trace.end(error)
    return trace


def risk_of(trace):
    """Its final risk, when it is scored whole and with no server."""
    (recording,) = recordings_of(trace.spans)
    return assess(RiskModel(), recording.run.task, recording.steps)[-1].run_risk


def record_of(run):
    """The span in which a watching process would report this run."""
    trace = Trace(run.app)
    trace.span(run_attributes(run))
    return trace


class Client(httpx.Client):
    def __init__(self, url, token=None, **options):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=url, headers=headers, timeout=60, trust_env=False, **options)
        self.url = url

    def send_spans(self, spans):
        return self.post("/v1/traces", content=protobuf.encode(spans), headers=PROTOBUF)

    def export(self, *traces):
        response = self.send_spans([span for trace in traces for span in trace.spans])
        assert (response.status_code, response.content) == (200, b"")
        return traces[0]

    def run(self, run_id, **parameters):
        response = self.get(f"/api/v1/runs/{run_id}", params=parameters)
        return None if response.status_code == 404 else response.raise_for_status().json()

    def runs(self, **parameters):
        return self.get("/api/v1/runs", params=parameters).raise_for_status().json()["runs"]

    def metric(self, name, **labels):
        from prometheus_client.parser import text_string_to_metric_families

        families = text_string_to_metric_families(self.get("/metrics").raise_for_status().text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )


@contextmanager
def serving(token=None, verify=False, **settings):
    """A server on a thread of this process, which is quick to start. Yields a client."""
    from riskwake.server.serving import Server
    from riskwake.server.settings import ServerSettings

    server = Server(ServerSettings(**{"store": store_url("server.db"), "port": 0} | settings))
    thread = threading.Thread(target=server.serve_forever)
    thread.start()
    scheme = "https" if "tls_cert" in settings else "http"
    url = f"{scheme}://127.0.0.1:{server.service.settings.port}"
    try:
        with Client(url, token, verify=verify) as client:
            client.service, client.grpc_port = server.service, server.grpc_port
            client.get("/healthz").raise_for_status()
            yield client
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def serve_command(*arguments, port=None, **environment):
    """`riskwake serve` as a process. Yields a client."""
    url = f"http://127.0.0.1:{port or free_port()}"
    command = [sys.executable, "-m", "riskwake", "serve", "--port", url.rpartition(":")[2]]
    with (
        running(
            [*command, *arguments], lambda: answers(f"{url}/healthz"), env=os.environ | environment
        ) as process,
        Client(url, verify=False) as client,
    ):
        client.process = process
        yield client


@contextmanager
def webhook(*statuses, body=b"", **headers):
    """A receiver that answers with these statuses in turn, and then with 200."""
    upcoming = list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers["content-length"]))
            server.received.append((dict(self.headers), sent))
            self.send_response(upcoming.pop(0) if upcoming else 200)
            for header in {"location": "/elsewhere", **headers}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
