"""What the overhead benchmark's models say, and a mock of OpenAI that says it."""

import json
import random
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path
from typing import Any

from riskwake.formats.files import read_recordings

LENGTH = 1024


def texts_from(path: Path) -> list[str]:
    """The messages of a run file in pieces of 1 KB, none twice, in a fixed random order."""
    messages = (step.content or "" for run in read_recordings(path) for step in run.steps)
    pieces = {m[at : at + LENGTH] for m in messages for at in range(0, len(m) - LENGTH, LENGTH)}
    return random.Random(0).sample(sorted(pieces), len(pieces))


def mock_server(texts: list[str]) -> ThreadingHTTPServer:
    """Each path gets the same replies in the same order."""
    replies = defaultdict[str, Any](lambda: cycle(reversed(texts)))

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
        wbufsize = -1  # so that a reply arrives whole, and takes one read

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(_completion(request["model"], next(replies[self.path]))).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args: Any) -> None:
            pass

    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)


def _completion(model: str, text: str) -> dict[str, Any]:
    message = {"role": "assistant", "content": text}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }
