"""CPU time and peak memory of `riskwake import`, for an export and for ten times as much.

python benchmarks/ingest_files.py [--traces 500]
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

RECORDING = Path(__file__).parents[1] / "tests/formats/recordings/langsmith-export.jsonl.gz"


def write_export(path: Path, traces: int) -> None:
    """One JSON list, in which each trace's runs are as far apart as can be."""
    runs = gzip.decompress(RECORDING.read_bytes()).decode().splitlines()
    original = json.loads(runs[0])["trace_id"]
    ids = [str(uuid.uuid4()) for _ in range(traces)]
    copies = (run.replace(original, trace) for run in runs for trace in ids)
    with path.open("w") as file:
        file.writelines(("," if index else "[") + copy for index, copy in enumerate(copies))
        file.write("]")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=500)
    few = parser.parse_args().traces
    for traces in (1, few, 10 * few):
        with tempfile.TemporaryDirectory() as folder:
            export, out = Path(folder, "export.json"), Path(folder, "runs.jsonl")
            write_export(export, traces)
            command = [sys.executable, "-m", "riskwake", "import", str(export), "--out", str(out)]
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
                usage = os.wait4(process.pid, 0)[2]
            assert out.read_bytes().count(b"\n") == traces
            print(
                f"{traces:,} traces, {export.stat().st_size / 2**20:,.0f} MiB: "
                f"{usage.ru_utime + usage.ru_stime:.1f} CPU-seconds, {usage.ru_maxrss >> 10} MiB"
            )


if __name__ == "__main__":
    main()
