"""What the console's requests cost over a log whose calls all fall in the last hour.

Usage: python -m bench.console [CALLS]
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil

from bench.audit import write

REQUESTS = [
    ("api/calls", "the first, which builds the index"),
    ("api/calls", ""),
    ("api/calls?search=absent", ""),
    ("api/overview", ""),
    ("api/audit", ""),
    ("metrics", "the first, which reads the log"),
    ("metrics", ""),
]


def measure(process, client):
    for path, note in REQUESTS:
        cpu, started = sum(process.cpu_times()[:4]), time.perf_counter()
        client.get(path).raise_for_status()
        cpu, wall = sum(process.cpu_times()[:4]) - cpu, time.perf_counter() - started
        print(f"/{path:24} {cpu:6.2f} s CPU {wall:6.2f} s wall  {note}", flush=True)
    print(f"{process.memory_info().rss / 1e6:.0f} MB resident")


def main(calls=100_000):
    with tempfile.TemporaryDirectory() as state:
        asyncio.run(write(Path(state), calls))
        env = os.environ | {"GATEPOST_STATE_DIR": state, "XDG_CONFIG_HOME": state}
        command = [sys.executable, "-m", "gatepost", "console", "--listen", "0"]
        with psutil.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
            try:
                url, token = process.stdout.readline().split()[1].split("#token=")
                headers = {"authorization": f"Bearer {token}"}
                with httpx.Client(base_url=url, headers=headers, timeout=None, trust_env=False) as client:
                    measure(process, client)
            finally:
                process.terminate()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
