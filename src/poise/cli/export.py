"""`poise export`."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

import poise
from poise.cli.options import Json, RunFolder
from poise.cli.output import show, working


def export(
    folder: RunFolder,
    to: Annotated[str, typer.Option("--to", metavar="c|onnx", help="C99 source, or ONNX.")],
    out: Annotated[Path, typer.Option("--out", metavar="FOLDER", help="Where the files go.")],
    force: Annotated[
        bool, typer.Option("--force", help="Also overwrite files that were edited or are foreign.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a run's controller as C or ONNX, with test vectors."""
    from poise.export.writer import UntrustedWarning

    with working(), warnings.catch_warnings(action="ignore", category=UntrustedWarning):
        result = poise.export_controller(folder, to, out, force=force)
    lines = [f"Wrote {', '.join(result.files)} to {result.folder}."]
    if result.replaced:
        lines.append(f"This replaced the earlier {', '.join(result.replaced)}.")
    show("\n".join([*lines, str(result.needs), result.verdict]), result.summary, as_json)
