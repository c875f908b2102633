"""Writes an export's folder, without losing anything that somebody else put there."""

import hashlib
import json
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from poise.control.controller import Controller
from poise.control.heads import Dice
from poise.errors import InputError, suggest
from poise.export import facts
from poise.export.c import c_files
from poise.export.graph import onnx_files
from poise.export.step import Step
from poise.export.vectors import make_vectors
from poise.store import Run, load
from poise.store.files import replacing, writing

FORMATS = ("c", "onnx")


class UntrustedWarning(UserWarning):
    """A controller was exported although its verdict is against it."""


@dataclass(frozen=True)
class Export:
    """What was written, and what the controller needs."""

    folder: Path
    files: list[str]
    replaced: list[str]  # those that were there before, with other contents
    trusted: bool | None
    verdict: str
    needs: facts.Needs

    @property
    def summary(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        fields = asdict(self)
        return {**fields.pop("needs"), **fields, "folder": str(self.folder)}


def export_controller(
    controller: Controller | Run | str | Path, to: str, out: str | Path, *, force: bool = False
) -> Export:
    """Write a controller, or a run's, to the folder `out`. `to` is "c" or "onnx".

    An earlier export is replaced. Files that were edited, or that Poise did not write, are
    replaced only with `force`.
    """
    to, folder = str(to).lower(), Path(out)
    if to not in FORMATS:
        raise InputError(f"There is no export to '{to}'. {suggest(to, FORMATS)}")
    if not isinstance(controller, Controller):
        controller = controller.controller if isinstance(controller, Run) else load(controller)
    if isinstance(controller.head, Dice):
        raise InputError("A random controller cannot be exported. Learn one with another learner.")
    step, vectors = Step(controller, holds_targets=to == "c"), make_vectors(controller)
    files = c_files(step, vectors) if to == "c" else onnx_files(step)
    files[f"vectors-{to}.csv"] = vectors.to_csv(controller).encode()

    record = f"export-{to}.json"
    trusted, verdict, needs = controller.origin.trusted, facts.verdict(step), facts.needs(step)
    about = {"format": 1, "trusted": trusted, "verdict": verdict, **asdict(needs)}
    about["sha256"] = {name: _digest(data) for name, data in files.items()}
    replaced = _replaced(folder, files, record, force)
    files[record] = (json.dumps(about, indent=2) + "\n").encode()
    for name, data in files.items():
        with writing(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name, binary=True) as file:
            file.write(data)
    if trusted is False:
        warnings.warn(verdict, UntrustedWarning, stacklevel=2)
    return Export(folder, list(files), replaced, trusted, verdict, needs)


def _replaced(folder: Path, files: Mapping[str, bytes], record: str, force: bool) -> list[str]:
    """Return the files that will change, if the last export's record vouches for them."""
    for name in [*files, record]:
        for place in (folder / name).parents:
            if place.exists() and not place.is_dir():
                raise InputError(f"{place}: it is a file. Choose another folder with --out.")
    present = {name: folder / name for name in files if (folder / name).is_file()}
    found = {name: _digest(path.read_bytes()) for name, path in present.items()}
    changing = [name for name in found if found[name] != _digest(files[name])]
    try:
        written = dict(json.loads((folder / record).read_bytes())["sha256"])
        foreign = [name for name in changing if written.get(name) != found[name]]
    except FileNotFoundError:
        foreign = changing
    except (ValueError, TypeError, KeyError):
        foreign = [*changing, record]
    if foreign and not force:
        raise InputError(
            f"{folder}: this would overwrite {', '.join(foreign)}, which Poise did not write or "
            "somebody has edited since. Choose another folder with --out, or pass --force."
        )
    return changing


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
