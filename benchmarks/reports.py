"""Time and size of the whole command `poise report`: python benchmarks/reports.py DIR..."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 3


def measure(folder):
    """Return the wall seconds, the CPU seconds and the peak megabytes of one command."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "poise", "report", folder]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"poise report {folder} failed.")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    print("| Folder | Wall, s | CPU, s | Peak memory, MB | Page, MB |\n|---|---|---|---|---|")
    for folder in sys.argv[1:]:
        wall, cpu, memory = map(min, zip(*(measure(folder) for _ in range(ROUNDS)), strict=True))
        size = Path(folder, "report.html").stat().st_size / 1e6
        print(f"| {folder} | {wall:.1f} | {cpu:.1f} | {memory:.0f} | {size:.2f} |", flush=True)
