"""The errors that users see. Each message names the place, the cause and the remedy."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class PoiseError(Exception):
    """Something failed while working. The command prints the message and exits with `status`."""

    status = 1


class InputError(PoiseError, ValueError):
    """A file, an option or an argument is wrong."""

    status = 2


class PlantError(PoiseError):
    """The plant raised, went silent or gave a reading that cannot be used."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that names the closest known word, or else all of them."""
    names = {name.lower(): name for name in known}
    close = difflib.get_close_matches(str(word).lower(), names, n=1)
    if close:
        return f"Did you mean '{names[close[0]]}'?"
    return f"Choose from: {', '.join(names.values())}." if names else "There is none."


def check_format(found: int, known: int, source: object) -> None:
    """Refuse a stored file that a later release wrote."""
    if found > known:
        raise InputError(f"{source}: its format, {found}, is from a later Poise. Upgrade.")


def need(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the package '{module}', which the extra '{extra}' brings. "
            f"In Poise's source folder, run: pip install '.[{extra}]'"
        ) from error
