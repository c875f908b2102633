"""Times every command and public call, for every learner, at several sizes, with peak memory.

Each row runs in a process of its own, with the kernels already compiled. Wall and CPU time run
from its start to the end of the work. "Again" is the CPU time of the same work once more in that
process, which is what the Python call costs after its imports. Rows that need a run make it first;
with --folder they share runs between invocations. `probe` takes one reading from `poise serve`.
"""

import contextlib
import json
import random
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = {  # rooms in a row, heaters, steps of an episode, episodes, rows of a log
    "small": (1, 1, 50, 3, 1_000),
    "large": (6, 2, 200, 20, 100_000),
    "tenfold": (6, 2, 2_000, 20, 1_000_000),
    "narrow": (6, 2, 200, 2, 5_000),
    "wide": (60, 12, 200, 2, 5_000),
    "short": (1, 1, 10_000, 2, 5_000),
    "long": (1, 1, 100_000, 2, 5_000),
}
STEPPED = "small", "large", "tenfold"  # their heaters have three levels; the others' have a range
LEARNERS = ["nfq-dyna", "nfq", "pid", "q", "ng-q", "gng-q", "adhdp", "random"]
FORMATS = "st", "arduino", "c", "onnx"
AGAIN_BELOW = 8  # CPU seconds; beyond this the start-up no longer matters


class Rooms:
    """Rooms in a row that leak heat outside and to each other. Some have a heater."""

    def __init__(self, rooms, heaters):
        self.rooms, self.heated = rooms, range(0, rooms, rooms // heaters)

    def reset(self, seed=None):
        self.random = random.Random(seed)
        self.heat = [self.random.uniform(12, 24)] * self.rooms
        return self.step({f"q{k}": 0 for k in self.heated})

    def step(self, commands):
        walls = [self.heat[0], *self.heat, self.heat[-1]]
        for k, now in enumerate(walls[1:-1]):
            flow = 0.03 * (walls[k] + walls[k + 2] - 2 * now) + 0.03 * (10 - now)
            self.heat[k] += flow + 0.4 * commands.get(f"q{k}", 0)
        return {f"t{k}": t + self.random.gauss(0, 0.02) for k, t in enumerate(self.heat)}


def prepare(size):
    """Write the task, its log and a study into the present folder."""
    rooms, heaters, steps, episodes, rows = SIZES[size]
    plant = Rooms(rooms, heaters)
    lines = [f"interval = 1\nepisode_steps = {steps}\n[plant]\nkind = 'python'"]
    lines += [f"class = '{Path(__file__).resolve()}:Rooms'"]
    lines += [f"options = {{ rooms = {rooms}, heaters = {heaters} }}"]
    for k in range(rooms):
        lines += [f"[sensors.t{k}]\nworking_range = [10, 30]"]
        if k in plant.heated:
            lines += ["target = 20\ntolerance = 0.6\nlimits = [0, 45]"]
            commands = "levels = [0, 1, 2]" if size in STEPPED else "range = [0, 2]"
            lines += [f"[actuators.q{k}]\n{commands}\nsafe = 0"]
    Path("task.toml").write_text("\n".join(lines))
    Path("study.toml").write_text(f"task = 'task.toml'\nlearners = ['q']\nepisodes = {episodes}")
    readings, commands = plant.reset(0), {f"q{k}": 0 for k in plant.heated}
    with Path("log.csv").open("w") as log:
        print(*readings, *commands, sep=",", file=log)
        for _ in range(rows):
            for name in commands:
                if plant.random.random() < 0.15:
                    commands[name] = plant.random.randrange(3)
            print(*(f"{t:.3f}" for t in readings.values()), *commands.values(), sep=",", file=log)
            readings = plant.step(commands)


def rows_of(size):
    """Return the words of each row's command. `@NAME` is the run of that learner."""
    _, _, steps, episodes, _ = SIZES[size]
    rows = {"--help": "--help", "init": "init out/new"} if size == "small" else {}
    rows |= {"check": "check task.toml", "check, log": "check task.toml log.csv"}
    learners = LEARNERS if size in STEPPED else LEARNERS[:1]
    for name in learners:
        rows[f"learn, {name}"] = f"learn task.toml --learner {name} --episodes {episodes} --out out"
    for name in learners[:3]:
        rows[f"fit, {name}"] = f"fit task.toml log.csv --learner {name} --out out"
    for name in learners:
        rows[f"evaluate, {name}"] = f"evaluate @{name}"
        rows[f"act, {name}"] = f"act @{name}"
    return rows | {
        "load": "load @nfq-dyna",
        "make_env, step": "step task.toml",
        "report": "report @nfq-dyna",
        "run": f"run @nfq-dyna --steps {50 * steps} --log out/log.csv",
        **{f"export, {to}": f"export @nfq-dyna --to {to} --out out" for to in FORMATS},
        "allow": "allow @nfq-dyna",
        "serve": "serve task.toml --seconds 1 --out out/served.toml",
        "probe": "probe served.toml --steps 1",
        "study": "study study.toml --seeds 4 --jobs 1 --out out",
    }


def median_seconds(call):
    laps = [time.perf_counter()]
    for _ in range(2000):
        call()
        laps.append(time.perf_counter())
    return statistics.median(map(float.__sub__, laps[1:], laps))


def work(words):
    """Do what a row asks. A call that is too quick to time once returns its own time."""
    import poise

    if words[0] == "act":
        controller = poise.load(words[1])
        readings = dict.fromkeys(controller.task.sensors, 19.0)
        return median_seconds(lambda: controller.act(readings))
    if words[0] == "step":
        env = poise.make_env(words[1], overrides={"episode_steps": 10_000})
        env.reset(seed=0)
        action = env.action_space.sample()
        return median_seconds(lambda: env.step(action))
    if words[0] == "load":
        poise.load(words[1])
        return None
    from poise.cli import main

    try:
        main(words)
    except SystemExit as end:
        if end.code:
            raise
    return None


def child(words):
    """Print the figures of one row as the last line."""
    figures = {}
    for key in "cpu", "again":
        shutil.rmtree("out", ignore_errors=True)
        Path("out").mkdir()
        began = time.process_time() if figures else 0
        own = work(words)
        figures[key] = time.process_time() - began
        figures.setdefault("ended", time.time())
        figures.setdefault("megabytes", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
        if own or figures["cpu"] > AGAIN_BELOW:
            figures |= {"again": own}
            break
    print(json.dumps(figures))


@contextlib.contextmanager
def serving():
    """Keep the plant behind a Modbus server on 127.0.0.1, which served.toml reaches."""
    (served := Path("served.toml")).unlink(missing_ok=True)
    command = [sys.executable, "-m", "poise", "serve", "task.toml", "--out", served]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not served.exists():
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


def measure(size, name):
    words = rows_of(size)[name].split()
    for learner in (word[1:] for word in words if word.startswith("@")):
        if not Path(f"@{learner}").exists():
            measure(size, f"learn, {learner}")
    command = [sys.executable, Path(__file__).resolve(), *words]
    with serving() if name == "probe" else contextlib.nullcontext():
        began = time.time()
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        return f"failed: {done.stderr.strip().splitlines()[-1:]} | | | "
    if "Compiling" in done.stderr:
        return measure(size, name)
    if words[0] == "learn":
        shutil.rmtree(f"@{words[3]}", ignore_errors=True)
        Path("out").rename(f"@{words[3]}")
    figures = json.loads(done.stdout.splitlines()[-1])
    times = figures["ended"] - began, figures["cpu"], figures["again"]
    return " | ".join([*map(shown, times), f"{figures['megabytes']:.0f}"])


def shown(seconds):
    if seconds is None:
        return ""
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def speed(size: list[str] | None = None, rows: str = "", folder: Path | None = None):
    """Time the ROWS that match a pattern, at each SIZE.

    The sizes are small, large and tenfold; and only if asked for, narrow, wide, short and long.
    """
    print("| Size | Row | Wall time | CPU time | Again | Peak MB |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        for each in size or STEPPED:
            (place := Path(folder or temporary) / each).mkdir(parents=True, exist_ok=True)
            with contextlib.chdir(place):
                if not Path("log.csv").exists():
                    prepare(each)
                for name in filter(re.compile(rows).search, rows_of(each)):
                    print(f"| {each} | {name} | {measure(each, name)} |", flush=True)


if __name__ == "__main__":
    child(sys.argv[1:])
