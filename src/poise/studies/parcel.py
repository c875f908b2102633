"""Carries a user's plant to a worker that cannot see the user's disk."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from poise.task import Task, override, task_data


@dataclass(frozen=True)
class Parcel:
    files: dict[str, bytes]  # the plant's file first, by their paths from its folder
    digest: str  # of the task and the files, wherever they lie


def pack(task: Task, version: str) -> Parcel:
    """Collect the plant's Python file, and the modules and packages beside it that it imports."""
    data, files = task_data(task), {}
    where, _, name = str(task.plant.get("class", "")).rpartition(":")
    if where.endswith(".py"):
        data["plant"]["class"] = name
        folder, waiting = Path(where).parent, [Path(where)]
        while waiting:
            path = waiting.pop()
            if (key := path.relative_to(folder).as_posix()) not in files and path.is_file():
                files[key] = path.read_bytes()
                for module in _imports(files[key]):
                    waiting += [folder / f"{module}.py", *sorted((folder / module).rglob("*.py"))]
    hashes = {key: hashlib.sha256(text).hexdigest() for key, text in files.items()}
    if installed := getattr(sys.modules.get(where), "__file__", None):
        hashes[where] = hashlib.sha256(Path(installed).read_bytes()).hexdigest()
    facts = json.dumps([version, data, hashes], default=repr)
    return Parcel(files, hashlib.sha256(facts.encode()).hexdigest())


def _imports(text: bytes) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):  # then the plant, which did load, does not use this file
        return []
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return [name.partition(".")[0] for name in names]


@contextmanager
def unpacked(task: Task, parcel: Parcel) -> Iterator[Task]:
    """Yield the task with its plant in a temporary folder, and then forget that plant's code."""
    if not parcel.files:
        yield task
        return
    with TemporaryDirectory(prefix="poise-") as name:
        folder = Path(name).resolve()
        for key, text in parcel.files.items():
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(text)
        plant = f"{folder / next(iter(parcel.files))}:{task.plant['class'].rpartition(':')[2]}"
        before = set(sys.modules)
        try:
            yield override(task, {"plant.class": plant})
        finally:
            for key in set(sys.modules) - before:
                if str(folder) in repr(getattr(sys.modules[key], "__spec__", "")):
                    del sys.modules[key]
            sys.path[:] = [entry for entry in sys.path if entry != str(folder)]
