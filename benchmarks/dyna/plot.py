"""Plot success on the cart-pole against plant time, for our learners and the peers.

python benchmarks/dyna/plot.py DYNA_FOLDER NFQ_FOLDER DQN.csv SAC.csv --out FILE.png

The inputs come from benchmarks/dyna/run.py, benchmarks/nfq_table.py and benchmarks/peers.py.
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from poise.plants import open_task


def dyna_curves(folder):
    runs = pd.read_json(folder / "runs.jsonl", lines=True).query("case == 'cartpole'")
    interval = open_task("cartpole").interval
    rows = [
        (run.seed, steps * interval, successes)
        for run in runs.itertuples()
        for steps, successes in run.curve
    ]
    return pd.DataFrame(rows, columns=["seed", "plant_seconds", "successes"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("dyna", "nfq", "dqn", "sac"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    curves = {
        "nfq-dyna": dyna_curves(options.dyna),
        "nfq": pd.concat(map(pd.read_csv, options.nfq.glob("curve-*.csv"))),
        "DQN": pd.read_csv(options.dqn),
        "SAC": pd.read_csv(options.sac),
    }
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.subplots()
    for number, (name, table) in enumerate(curves.items()):
        # The nth test of every seed, at their median plant time.
        tests = table.groupby(table.groupby("seed").cumcount())
        minutes, held = tests.plant_seconds.median() / 60, tests.successes
        label = f"{name} (seeds: {table.seed.nunique()})"
        axes.plot(minutes, held.median(), color=f"C{number}", label=label, linewidth=1.4)
        axes.fill_between(minutes, held.min(), held.max(), color=f"C{number}", alpha=0.15, lw=0)
    axes.set(xscale="log", xlabel="Plant time (minutes)", ylabel="Starts held, of 100")
    axes.set_title("The newest controller: median and range over the seeds", fontsize=10)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="upper left", fontsize=8)
    figure.savefig(options.out, dpi=100)


if __name__ == "__main__":
    main()
