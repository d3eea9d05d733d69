"""Writes `sent/VERSION.json.gz`, once for each release: `python THIS_FILE`.

It holds the requests of a watching process to its server, and what the process knew of its runs.
"""

import base64
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from pathlib import Path

import riskwake

requests = []


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {k: v for k, v in self.headers.items() if k.lower().startswith("content-")}
        requests.append([self.command, self.path, headers, base64.b64encode(body).decode()])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"profile_id": null}' if self.command == "GET" else b"")

    do_GET = do_POST


def converse(endpoint, name, *, wrong, **options):
    """The solver's answer is paid for. Only a correction makes a wrong one right."""
    said = []

    def solve(run, task):
        errs = wrong and run.correction("solver") is None
        answer = run.step("solver", "48" if errs else "42 ✓", logprobs=[-3.0 if errs else -0.01])
        run.tool("pay", lambda amount: f"paid {amount} €", 5)
        run.step("writer", "It is done.", parents=[answer], confidence=0.9, tokens=7)
        return not errs

    def check(task, right):
        return right or riskwake.Failed("6 × 7 is not 48")

    agents = riskwake.Agents()
    agents = riskwake.watch(agents, app="shop", check=check, endpoint=endpoint, **options)
    with riskwake.identify(run_id=name, conversation_id="t1"), riskwake.capture() as reports:
        agents.run(solve, "What is 6 × 7?", save=said.copy, restore=said.extend)
    return name, [(step.agent, step.risk) for step in reports[0].steps], reports[0].risk


def main(endpoint):
    runs = [
        converse(endpoint, "passed", wrong=False),
        converse(endpoint, "failed", wrong=True),
        converse(
            endpoint, "recovered", wrong=True, recover=riskwake.Recovery(tools={"pay": "once"})
        ),
        converse(endpoint, "blocked", wrong=True, recover=riskwake.Recovery()),
        converse(endpoint, "overruled", wrong=False),
    ]
    riskwake.feedback("overruled", success=False, reason="the customer wrote again")
    assert riskwake.flush()
    return runs


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 0), Recorder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    runs = main(f"http://127.0.0.1:{server.server_port}")
    sent = json.dumps({"requests": requests, "runs": runs}).encode()
    file = Path(__file__).with_name("sent") / f"{version('riskwake')}.json.gz"
    file.write_bytes(gzip.compress(sent, mtime=0))
