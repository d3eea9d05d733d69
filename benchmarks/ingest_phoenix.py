"""Arize Phoenix on the spans of ingest.py, beside the same floor. Linux only.

python -m venv .venv-phoenix
.venv-phoenix/bin/pip install arize-phoenix==20.26.1 "opentelemetry-sdk<1.46" \\
    "opentelemetry-exporter-otlp<1.46" "opentelemetry-instrumentation>=0.60b0"
python benchmarks/ingest_phoenix.py .venv-phoenix/bin/python
"""

import argparse
import os
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import httpx

from ingest import HEADERS, PER_RUN, batches, floor, foreign_runs, free_port

SPANS = 2000
# Its gRPC port cannot be kept to loopback, so it is not opened.
LAUNCH = """
from phoenix.server.grpc_server import GrpcServer
from phoenix.server.main import main
async def nothing(self): pass
GrpcServer.__aenter__ = nothing
main()
"""
OFFLINE = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
}


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def stored(folder: str) -> int:
    with closing(sqlite3.connect(f"{folder}/phoenix.db")) as store:
        return int(store.execute("SELECT count(*) FROM spans").fetchone()[0])


def wait_until(done: Callable[[], bool], process: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + 300
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if done():
                return
        time.sleep(0.2)
    raise SystemExit("Phoenix stopped, or took over five minutes")


def measure(process: "subprocess.Popen[bytes]", client: httpx.Client, folder: str) -> None:
    def send(bodies: list[bytes]) -> None:
        for body in bodies:
            client.post("/v1/traces", content=body, headers=HEADERS).raise_for_status()

    wait_until(lambda: client.get("/healthz").is_success, process)
    idle = Path(f"/proc/{process.pid}/status").read_text().partition("VmRSS:")[2].split()[0]
    bodies, before = batches(foreign_runs(SPANS // PER_RUN)), cpu_seconds(process.pid)
    send(bodies)
    wait_until(lambda: stored(folder) == SPANS, process)
    spent, least = cpu_seconds(process.pid) - before, floor(bodies, Path(folder, "floor.db"))
    print(
        f"Phoenix spans per CPU-second: {SPANS / spent:,.0f}; floor {SPANS / least:,.0f}; "
        f"ratio {least / spent:.3f}. Idle at {int(idle) / 1024:.0f} MiB."
    )
    send(batches(foreign_runs(SPANS // PER_RUN)))
    time.sleep(1)
    process.kill()
    process.wait()
    print(f"Killed a second after acknowledging {SPANS:,}, it lost {2 * SPANS - stored(folder):,}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="of an environment that has Phoenix")
    command, port = [parser.parse_args().python, "-I", "-c", LAUNCH, "serve"], free_port()
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | OFFLINE | {"PHOENIX_PORT": str(port), "PHOENIX_WORKING_DIR": folder}
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
        with client, subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL) as process:
            try:
                measure(process, client, folder)
            finally:
                process.kill()


if __name__ == "__main__":
    main()
