"""Learn the cart-pole over Modbus TCP in real time: python benchmarks/live_cartpole.py

The plant runs in another process by its own clock, with a scan of 5 ms, and is never reset:
a homing controller brings the cart back, and calms the pole. Only `[plant]` differs from the
built-in task. The controller is then tested in simulation, and on the served plant.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import poise
from poise.control.clocks import GAP

BETWEEN = {
    "after_trip": "restart",
    "home": {
        "voltage": [
            {"sensor": "position", "target": 0, "kp": 100},
            {"sensor": "angle", "target": 3.1416, "kp": 50, "kd": 3},
        ]
    },
    "still": {"position": 0.1, "angle": 0.3},
}
# The scan and the link add about 5 ms to this delay, which makes the built-in plant's 10 ms.
SERVED = ["--substeps", "10", "--set", "plant.delay=0.005"]


def poise_command(*words):
    command = [sys.executable, "-m", "poise", *map(str, words), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="keep the run here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as place:
        folder, served = options.out or Path(place, "run"), Path(place, "served.toml")
        command = [sys.executable, "-m", "poise", "serve", "cartpole", "--out", served]
        server = subprocess.Popen([*command, *SERVED, "--seed", str(options.seed)])
        try:
            while server.poll() is None and not served.exists():
                time.sleep(0.1)
            began = time.monotonic()
            settings = {"episodes": 20, "seed": options.seed, "yes": True}
            learned = poise.learn(
                served, out=folder, overrides={"plant.between": BETWEEN}, **settings
            )
            minutes = (time.monotonic() - began) / 60
            live = poise_command("evaluate", folder, "--starts", 3, "--yes", "--allow-untrusted")
        finally:
            server.terminate()
        simulated = poise_command("evaluate", folder, "--task", "cartpole")
        run = poise.Run(folder)
        gaps = sum((np.diff(e.time) > GAP * run.task.interval).sum() for e in run.played)
    print(
        f"| {options.seed} | {learned.plant_steps:,} | {gaps} | {learned.limit_hits} "
        f"| {minutes:.1f} | {simulated['successes']} | {simulated['seconds_outside']:.2f} "
        f"| {live['successes']} |"
    )


if __name__ == "__main__":
    main()
