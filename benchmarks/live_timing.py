"""How punctually `poise.run` steps a plant served over Modbus TCP: python benchmarks/live_timing.py

The server is another process. The run has its console and its log, as the command has.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import poise
from poise.cli.console import Console

INTERVAL = 0.01
TASK = {"interval": INTERVAL, "sensors.position.limits": [-1e6, 1e6]}  # so that it never trips


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--link", default="modbus")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as place:
        folder, served = Path(place, "run"), Path(place, "served.toml")
        poise.learn("cartpole", out=folder, overrides=TASK, learner="nfq", episodes=2, say=None)
        command = [sys.executable, "-m", "poise", "serve", folder / "task.toml", "--out", served]
        # The plant ticks faster than the loop, so that no step waits for its counter.
        command += ["--link", options.link, "--substeps", "2", "--set", "plant.delay=0.005"]
        server = subprocess.Popen(command)
        marks = {}

        def on_step(running):
            console(running)
            if running.status.step in (steps // 10, steps):
                marks[running.status.step] = time.process_time(), psutil.Process().memory_info().rss

        try:
            while server.poll() is None and not served.exists():
                time.sleep(0.1)
            steps = round(options.seconds / INTERVAL)
            with Console(None) as console:
                leave = {"yes": True, "allow_untrusted": True}
                done = poise.run(folder, task=served, steps=steps, on_step=on_step, **leave)
        finally:
            server.terminate()
    (cpu, memory), (cpu_end, memory_end) = marks.values()
    print("| Steps | Late: median | 99 % | worst | Gaps | Drift | CPU a step | Memory grew |")
    print(
        f"| {done.steps:,} | {' | '.join(f'{ms:.2f} ms' for ms in done.late_ms.values())} "
        f"| {done.gaps} | {1000 * (done.seconds - steps * INTERVAL):.0f} ms "
        f"| {1000 * (cpu_end - cpu) / (steps - steps // 10):.2f} ms "
        f"| {(memory_end - memory) / 1e6:.1f} MB |"
    )


if __name__ == "__main__":
    main()
