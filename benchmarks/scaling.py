"""Whether memory stays flat over many runs, and what importing costs."""

import argparse
import gc
import random
import statistics
import string
import subprocess
import sys
import tempfile
from pathlib import Path

import riskwake


def resident_megabytes() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def memory(runs: int) -> None:
    from langgraph.func import entrypoint

    words = ["".join(random.choices(string.ascii_lowercase, k=4)) for _ in range(30_000)]
    with tempfile.TemporaryDirectory() as folder:
        app = riskwake.watch(entrypoint()(lambda text: text), store=f"{folder}/runs.db")
        for number in range(1, runs + 1):
            text = " ".join(random.choices(words, k=200))
            app.invoke(text, {"configurable": {"thread_id": str(number)}})
            if number % (runs // 5) == 0:
                riskwake.flush()
                print(f"after {number:,} runs: {resident_megabytes():.0f} MB resident", flush=True)


def seconds_to_run(code: str) -> float:
    timed = f"import time; t = time.process_time(); {code}; print(time.process_time() - t)"
    return statistics.median(
        float(subprocess.check_output([sys.executable, "-c", timed])) for _ in range(5)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    options = parser.parse_args()

    for code in ("import riskwake", "from riskwake import watch", "import langgraph.graph"):
        print(f"{code}: {seconds_to_run(code):.3f} s")
    memory(options.runs)


if __name__ == "__main__":
    main()
