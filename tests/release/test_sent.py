"""A watching process of each release works with this server. Nothing under `sent/` is changed."""

import base64
import gzip
import json
from pathlib import Path

import pytest
from traffic import serving

RELEASES = sorted(Path(__file__).with_name("sent").iterdir())


@pytest.mark.parametrize("file", RELEASES, ids=lambda file: file.name)
def test_what_a_release_sends_is_taken_whole(file):
    sent = json.loads(gzip.decompress(file.read_bytes()))
    with serving() as server:
        for method, path, headers, body in sent["requests"]:
            answer = server.request(method, path, headers=headers, content=base64.b64decode(body))
            assert answer.status_code == 200
            # An export's answer is empty unless spans were rejected.
            assert answer.json()["profile_id"] is None if method == "GET" else not answer.content
        outcomes = {}
        for run_id, steps, risk in sent["runs"]:
            run = server.run(run_id)
            assert [[step["agent"], step["risk"]] for step in run["steps"]] == steps
            assert (run["status"], run["risk"]) == ("ended", risk)
            outcomes[run_id] = run["outcome"]["success"], len(run["attempts"])
            server.get(f"/runs/{run_id}").raise_for_status()
    assert outcomes == {
        "passed": (True, 1),
        "failed": (False, 1),
        "recovered": (True, 2),
        "blocked": (False, 1),
        "overruled": (False, 1),
    }
