"""Results go to standard output, and all else to standard error. Text is never markup."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any

import typer

from poise.words import tell


def show(text: str, data: Mapping[str, Any], as_json: bool) -> None:
    """Print a command's result: the words, or with `--json` one object."""
    if as_json:
        tell(text)
    typer.echo(json.dumps(data, indent=2, default=str) if as_json else text)


@contextmanager
def working() -> Iterator[None]:
    """Around a job: say when it has to compile, and keep a plant's prints out of the result."""
    from poise.compiling import announce_compiling, watch_compiling

    with redirect_stdout(sys.stderr), watch_compiling(announce_compiling):
        yield
