"""Writes reference.md from the code's own docstrings and defaults. Run it with `make reference`."""

import ast
import importlib
import inspect
import json
import re
from itertools import pairwise
from pathlib import Path

import typer

import poise
from poise.cli import build
from poise.learners import LEARNERS, learner_class
from poise.live.links.kinds import KINDS
from poise.plants.effects import Effects
from poise.plants.fmu import FmuSettings
from poise.plants.gym import GymSettings
from poise.plants.opening import SIMULATORS
from poise.plants.python import PythonSettings
from poise.task import Config, Task
from poise.task.config import keys_of, tables_of

PAGE = Path(__file__).with_suffix(".md")
HEAD = """\
# Reference

[Task keys](#task-keys) · [Plants](#plants) · [Learner settings](#learner-settings) ·
[Commands](#commands) · [Python calls](#python-calls)

`make reference` writes this page from the code. `--set key=value` overrides any key, as in
`--set sensors.angle.tolerance=0.1`; the value `none` removes a key.
"""


def flat(text):
    return " ".join((text or "").split())


def grid(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)


def default(field):
    if field.is_required():
        return "required"
    value = field.default
    plain = isinstance(value, int | float | str | tuple) and value not in ("", ())
    return f"`{json.dumps(value)}`" if plain else ""


def meanings(table):
    """Return the docstring under each field, inherited ones too."""
    found = {}
    for kind in reversed(table.__mro__):
        if issubclass(kind, Config) and "[" not in kind.__name__:  # `Table[Tag]` has no source
            for field, below in pairwise(ast.parse(inspect.getsource(kind)).body[0].body):
                if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                    found[field.target.id] = below.value.value
    return {field.alias or name: found.get(name) for name, field in table.model_fields.items()}


def tables(model, path, shown, title=None):
    """Describe a table and those within it. What was `shown` before is only named."""
    for place, table in tables_of(model, path).items():
        heading = title if title and place == path else f"`[{place}]`"
        heading = "`[[schedule]]`" if place == "schedule" else heading
        if table in shown:
            if shown[table] != heading:
                yield f"{heading} has the keys of {shown[table]}."
            continue
        shown[table], rows, again = heading, [], {}
        meaning = meanings(table)
        for key, field in keys_of(table).items():
            row = (f"`{key}`", default(field), flat(meaning[key]))
            if key == "kind" and place == "plant":
                continue
            if row in shown and key not in inspect.get_annotations(table):
                again.setdefault(shown[row], []).append(row[0])
            else:
                assert row[2], f"{table.__name__}.{key} needs a docstring"
                shown[row] = heading
                rows.append(row)
        yield f"{'###' if place == path or not path else '####'} {heading}"
        about = flat(table.__doc__)
        about = re.sub(r"^`.*?`([:.] |$)", "", about)  # it repeats the heading
        if about:
            yield about[0].upper() + about[1:]
        if rows:
            yield grid(["Key", "Default", "Meaning"], rows)
        for where, keys in again.items():
            yield f"As under {where}: {', '.join(keys)}."
        if not (rows or again):
            yield "It has no keys."


def plant_kinds():
    kinds = {"python": PythonSettings, "gym": GymSettings, "fmu": FmuSettings}
    for kind, home in SIMULATORS.items():
        module = importlib.import_module(f"poise.plants.simulated.{home.partition(':')[0]}")
        own = [c for c in Config.__subclasses__() if c.__module__ == module.__name__]
        (kinds[kind],) = own
    return kinds | {kind: keys for kind, (keys, _) in KINDS.items()}


def commands():
    for name, command in typer.main.get_command(build()).commands.items():
        rows, words = [], [name]
        for given in command.params:
            assert given.help, f"{name}: {given.name} needs help"
            if given.param_type_name == "argument":
                words.append(label := given.metavar or given.name.upper())
            else:
                value = "" if given.is_flag else given.metavar or given.name.upper()
                label = f"{given.opts[0]} {value}".strip()
            usual = "" if given.default is None or given.default is False else f"`{given.default}`"
            rows.append([f"`{label}`", "required" if given.required else usual, flat(given.help)])
        yield from (f"### `poise {' '.join(words)}`", flat(command.help))
        yield grid(["Argument", "Default", "Meaning"], rows)


def calls():
    rows = []
    for name in poise.__all__:
        thing = getattr(poise, name)
        if inspect.isfunction(thing):
            signature = inspect.signature(thing)
            bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
            text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
            name += re.sub(r"<function .*? at 0x\w+>", "...", text)
        rows.append([f"`poise.{name}`", flat(inspect.getdoc(thing).split("\n\n")[0])])
    return grid(["Name", "Meaning"], rows)


def page():
    shown = {}
    parts = [HEAD.strip(), "## Task keys", *tables(Task, "", shown, "Top level"), "## Plants"]
    for kind, settings in plant_kinds().items():
        parts += tables(settings, "plant", shown, f'`kind = "{kind}"`')
    parts += [*tables(Effects, "plant.effects", shown), "## Learner settings"]
    for name in LEARNERS:
        parts += tables(learner_class(name).Settings, f"learner.{name}", shown)
    status = "Exit status: 0 done, 1 failed while working, 2 bad input, 130 interrupted."
    parts += ["## Commands", status, *commands()]
    parts += ["## Python calls", "`help(poise.NAME)` gives the details.", calls()]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
