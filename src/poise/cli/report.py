"""`poise report`."""

from pathlib import Path
from typing import Annotated

import typer

import poise
from poise.cli.options import Json
from poise.cli.output import show, working


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The directory of a run or of a study.")
    ],
    as_json: Json = False,
) -> None:
    """Write the HTML report again, also while a run is going."""
    with working():
        path = poise.write_report(folder)
    show(f"Report: {path}", {"report": str(path)}, as_json)
