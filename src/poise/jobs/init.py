"""`poise.init`: a task file and a plant to start from."""

import json
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from poise.errors import InputError

STARTER = resources.files("poise") / "task" / "starter"


class Starter(NamedTuple):
    """The files that were written."""

    task: Path
    plant: Path


def init(name: str | Path) -> Starter:
    """Write NAME.toml, which walks through the ten steps, and an example plant in NAME_plant.py.

    If either file exists, nothing is written.
    """
    folder, stem = Path(name).parent, Path(name).name.removesuffix(".toml")
    if not stem.strip(". "):
        raise InputError(f"'{name}' is no name for a task. Give one, as in: poise init oven")
    files = Starter(folder / f"{stem}.toml", folder / f"{stem}_plant.py")
    task, plant = ((STARTER / file).read_text("utf-8") for file in ("task.toml", "plant.py"))
    quoted = json.dumps(f"{files.plant.name}:Tank", ensure_ascii=False)  # a TOML string too
    texts = {files.task: task.replace('"plant.py:Tank"', quoted), files.plant: plant}

    made = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            with path.open("x", encoding="utf-8") as file:
                made.append(path)
                file.write(text)
    except OSError as error:
        for path in made:
            path.unlink()
        raise InputError(
            f"{error.filename or name}: {error.strerror}. Nothing was written: give another name "
            "or folder."
        ) from None
    return files
