"""A scripted OpenAI-compatible endpoint, which tests mechanics and not judgement."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def verdict(failure, step=0, **more):
    suspects = [{"step": step, "probability": 0.9}]
    said = {"reason": "The total was made up.", "failure": failure, "kind": "invented_value"}
    return json.dumps({**said, "suspects": suspects, "advice": "Add up the items.", **more})


def log_of(messages):
    return [json.loads(line) for line in messages[1]["content"].split("\n\n")[0].split("\n")]


def blame_173(messages):
    """Fails a run at the first step that says 173."""
    wrong = [line["step"] for line in log_of(messages)[1:] if "173" in str(line.get("said"))]
    return verdict(0.95, wrong[0]) if wrong else verdict(0.05, kind="none", advice="")


class Endpoint(ThreadingHTTPServer):
    def __init__(self, reply):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.refusals, self.reply = [], [], reply
        self.finish_reason = "stop"

    def refuse(self, request):
        return self.refusals.pop(0) if self.refusals else None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        seen = {"path": self.path, "key": self.headers["Authorization"], "at": time.monotonic()}
        self.server.requests.append(request | seen | {"headers": str(self.headers)})
        status, headers, *error = self.server.refuse(request) or (200, {})
        if error:
            body = error[0] if isinstance(error[0], list) else {"error": error[0]}
        else:
            said = self.server.reply(request)
            message = said if isinstance(said, dict) else {"content": said}
            choice = {"message": {"role": "assistant", **message}}
            choice["finish_reason"] = self.server.finish_reason
            body = {"choices": [choice], "usage": {"total_tokens": 500}}
        with suppress(OSError):
            self.send_response(status)
            for header in {"Content-Type": "application/json", **headers}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(reply=lambda request: blame_173(request["messages"])):
    with Endpoint(reply) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
